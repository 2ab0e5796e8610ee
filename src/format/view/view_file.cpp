#include "format/view/view_file.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "format/index/list_file.hpp"
#include "format/view/view_reader.hpp"
#include "io/stores/stored_files.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/random.hpp"

namespace wds {
namespace {

using Entry = nlohmann::ordered_json;

constexpr std::uint64_t view_version = 1;

class ViewFileParser {
 public:
  ViewFileParser(std::string url, std::string_view text) : url_(std::move(url)), text_(text) {}

  /// The members beside "shards".
  Entry header() const {
    const auto outside_shards = [](int depth, Entry::parse_event_t, Entry&) { return depth < 2; };
    Entry header = Entry::parse(text_, outside_shards);
    if (header.at("wds_view_version") != view_version) {
      throw DataError(cat(shown(url_), ": wds_view_version is ",
                          printable(header.at("wds_view_version").dump()), ", and this release reads ",
                          view_version, "; upgrade libwds"));
    }
    return header;
  }

  /// Each entry is dropped once it is used, since a tree of half a million would take a gigabyte.
  void append_shards(ShardList& shards) {
    const Entry top = header();
    data_ = std::make_shared<ViewData>(shown(url_), resolved(top.at("data")));
    const std::size_t before = shards.size();
    std::ignore = Entry::parse(text_, [&](int depth, Entry::parse_event_t event, Entry& entry) {
      if (depth != 2 || event != Entry::parse_event_t::object_end) return true;
      shards.push_back(shard_in(entry));
      own_ties(shards.back()).view = std::make_shared<const ViewPart>(part_in(entry));
      return false;
    });
    if (shards.size() == before) fail("it lists no shard");
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw DataError(cat(shown(url_), ": the view is damaged: ", cause, "; copy it again, or save it anew"));
  }

 private:
  std::string resolved(const Entry& reference) const {
    return resolve_listed(url_, !local_path(url_), reference, [&](const std::string& cause) { fail(cause); });
  }

  std::uint64_t digest_in(const Entry& text) const {
    const auto digest = parse_number<std::uint64_t>(text.get<std::string>(), 16);
    if (!digest) fail(quote(text.get<std::string>()) + " is no digest");
    return *digest;
  }

  ViewBlock block_in(const Entry& block) const {
    return {data_, block.at(0), block.at(1), digest_in(block.at(2))};
  }

  Shard shard_in(const Entry& entry) {
    Shard shard{.url = resolved(entry.at("url"))};
    if (entry.contains("index")) {
      auto& index = indexes_[resolved(entry.at("index"))];
      if (!index)
        index = std::make_shared<const detail::Sidecar>(detail::Sidecar{resolved(entry.at("index"))});
      shard.sidecar = index;
    }
    for (const Entry& joined : entry.value("joined", Entry::array())) {
      Shard companion = shard_in(joined);
      own_ties(companion).join = {joined.value("keeps_missing", false) ? Missing::keep : Missing::error,
                                  joined.value("replace", std::vector<std::string>())};
      own_ties(shard).companions.push_back(std::move(companion));
    }
    return shard;
  }

  ViewPart part_in(const Entry& entry) const {
    ViewPart part{.stored = entry.at("nsamples"),
                  .contents = digest_in(entry.at("contents")),
                  .members = entry.at("members")};
    part.length = entry.value("length", part.members);
    part.sweeps = entry.value("sweeps", std::uint64_t{1});
    part.weights = block_in(entry.at("weights"));
    if (entry.contains("fields")) part.fields.push_back({block_in(entry.at("fields"))});
    if (part.stored > UINT32_MAX || part.members > part.stored || part.sweeps == 0 ||
        std::max(part.length, part.sweeps) > longest_view_part)
      fail(cat("the numbers of ", quote(entry.at("url").get<std::string>()), " are out of range"));
    return part;
  }

  std::string url_;
  std::string_view text_;
  std::shared_ptr<ViewData> data_;
  std::map<std::string, std::shared_ptr<const detail::Sidecar>> indexes_;
};

class ViewFileWriter {
 public:
  ViewFileWriter(std::string url, Opener& opener) : url_(std::move(url)), opener_(opener) {}

  void add(const Shard& shard) {
    const ViewPart& part = *view_of(shard);
    Entry entry = entry_of(shard);
    entry.update({{"nsamples", part.stored}, {"contents", hex(part.contents)}, {"members", part.members}});
    if (part.length != part.members) entry["length"] = part.length;
    if (part.sweeps != 1) entry["sweeps"] = part.sweeps;
    entry["weights"] = store(BlockReader(opener_, part.weights).whole());
    if (!part.fields.empty() && part.members > 0) entry["fields"] = store(fields_of_members(shard));
    entries_ += cat(entries_.empty() ? "" : ",", "\n  ", entry.dump());
    length_ += part.length;
  }

  /// The data file is named by its content, and an old one stays, so that readers of the old view go on.
  void commit() {
    constexpr std::uint64_t step = std::uint64_t{4} << 20U;
    const std::string data_url = cat(url_.substr(0, url_.rfind('.')), ".", hex(digest_), ".bin");
    const auto data = opener_.create(data_url, true);
    for (std::uint64_t at = 0; at < data_->spool.size(); at += step)
      data->write(data_->spool.read(at, std::min(step, data_->spool.size() - at)));
    data->commit();
    const auto file = opener_.create(url_, true);
    file->write(cat("{\"wds_view_version\": ", view_version, ", \"length\": ", length_, ", \"data\": ",
                    Entry(reference_to(url_, data_url)).dump(), ", \"shards\": [", entries_, "\n]}\n"));
    file->commit();
  }

 private:
  std::string reference(const std::string& url) const {
    if (!has_siblings(url) || (local_path(url) && !local_path(url_))) {
      throw UsageError(cat(shown(url_), ": it cannot name ", shown(url),
                           ", which its readers could not reach; save the view where its shards and their "
                           "index are"));
    }
    return reference_to(url_, url);
  }

  Entry entry_of(const Shard& shard) const {
    Entry entry{{"url", reference(shard.url)}};
    if (has_own_index(shard) && reference(shard.sidecar->url) != reference(index_beside(shard.url)))
      entry["index"] = reference(shard.sidecar->url);
    for (const Shard& companion : companions_of(shard)) {
      Entry joined = entry_of(companion);
      const JoinOptions& options = companion.ties->join;
      if (options.missing == Missing::keep) joined["keeps_missing"] = true;
      if (!options.replace.empty()) joined["replace"] = options.replace;
      entry["joined"].push_back(std::move(joined));
    }
    return entry;
  }

  std::string fields_of_members(const Shard& shard) const {
    ViewReader view(opener_, shard, 0);
    OffsetTable offsets(opener_, shard);
    const Weights weights = view.weights(offsets);
    std::vector<std::string> records(weights.size());
    for (std::size_t number = 0; number < weights.size(); ++number) {
      Record record;
      for (const Field& field : weights[number] > 0 ? view.fields_of(number) : Fields())
        record.add(field.name).add(field.value.bytes().view());
      records[number] = record.bytes();
    }
    return encode_added_fields(records);
  }

  Entry store(std::string_view bytes) {
    const ViewBlock block = append_block(data_, bytes);
    digest_ = Random::key(digest_, block.hash);
    return {block.offset, block.size, hex(block.hash)};
  }

  std::string url_;
  Opener& opener_;
  std::shared_ptr<ViewData> data_ = std::make_shared<ViewData>("");
  std::string entries_;
  std::uint64_t length_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace

bool is_view_file(std::string_view text) {
  return text.find("\"wds_view_version\"") != std::string_view::npos;
}

void parse_view_file(const std::string& url, std::string_view text, ShardList& shards) {
  ViewFileParser parser(url, text);
  try {
    parser.append_shards(shards);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    parser.fail(printable(cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 300))));
  }
}

void write_view_file(const std::string& url, const ShardList& shards, Opener& opener) try {
  const auto path = local_path(url);
  const std::string place = path ? std::filesystem::absolute(*path).lexically_normal().string() : url;
  const std::optional<std::string> old = read_stored(place, opener.options());
  if (old && !is_view_file(*old))
    throw UsageError(shown(url) + ": it exists and is no view; choose another name, such as top.view.json");
  std::error_code reported_by_the_write;
  if (path)
    std::filesystem::create_directories(std::filesystem::path(place).parent_path(), reported_by_the_write);
  ViewFileWriter writer(place, opener);
  for (const Shard& shard : shards) writer.add(shard);
  writer.commit();
} catch (const nlohmann::json::type_error&) {
  throw UsageError(shown(url) + ": a view cannot hold a file name that is not UTF-8; rename that file");
}

}  // namespace wds
