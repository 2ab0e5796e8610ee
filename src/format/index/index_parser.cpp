#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "format/index/list_file.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

/// Streams through an index, since a tree of half a million entries would take several hundred megabytes.
class IndexEvents final : public nlohmann::json::json_sax_t {
 public:
  /// An element of "datasets", or the top level.
  struct Part {
    std::size_t first = 0;
    std::size_t end = 0;
    std::string base{};
    std::string source_url{};
  };

  IndexEvents(std::string place, ShardList& shards) : place_(std::move(place)), shards_(shards) {}

  std::vector<Part> parts;
  std::string offsets_folder;
  std::string base;
  IndexNotes notes;
  bool has_version = false;

  [[noreturn]] void fail(const std::string& cause) const {
    throw DataError(cat(place_, ": ", cause, "; correct it, or write it anew with 'wds index'"));
  }

  bool null() override { return key_ == "nsamples" ? other() : true; }
  bool boolean(bool /*value*/) override { return other(); }
  bool number_integer(number_integer_t /*value*/) override { return other(); }
  bool binary(binary_t& /*value*/) override { return other(); }

  bool number_float(number_float_t value, const string_t& /*text*/) override {
    const bool whole =
        value >= 0 && value < 0x1p53 && value == static_cast<double>(static_cast<std::uint64_t>(value));
    return whole ? number_unsigned(static_cast<std::uint64_t>(value)) : other();
  }

  bool number_unsigned(number_unsigned_t value) override {
    if (in() == In::shard && key_ == "nsamples" && value < most_samples) {
      shards_.back().count = value;
    } else if (in() == In::shard && key_ == "filesize") {
      shards_.back().bytes = value;
    } else if (in() == In::series) {
      notes.series[key_] = value;
    } else if (in() == In::top && (key_ == "wids_version" || key_ == "wds_index_version")) {
      if (value != 1)
        throw DataError(cat(place_, ": ", key_, " is ", value, ", and this release reads 1; upgrade libwds"));
      has_version = true;
    } else {
      other();
    }
    return true;
  }

  bool string(string_t& value) override {
    if (in() == In::shard && key_ == "url") {
      shards_.back().url = value;
    } else if (in() == In::shard && key_ == "wds_offsets") {
      shards_.back().offsets_id = parse_number<std::uint64_t>(value, 16).value_or(0);
    } else if (in() == In::top && key_ == "wds_offsets_folder") {
      offsets_folder = value;
    } else if (in() == In::top && key_ == "base") {
      base = value;
    } else if (in() == In::unfinished) {
      notes.unfinished[key_] = value;
    } else if (in() == In::optional_fields) {
      notes.optional_fields.insert(value);
    } else if (in() == In::dataset && (key_ == "base" || key_ == "source_url")) {
      (key_ == "base" ? part_.base : part_.source_url) = value;
    } else {
      other();
    }
    return true;
  }

  bool key(string_t& name) override {
    key_.swap(name);
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    other(in() == In::shard_list);
    if (in() == In::shard_list) shards_.emplace_back();
    if (in() == In::datasets) part_ = {.first = shards_.size()};
    if (in() == In::top && key_ == "wds_unfinished") return enter(In::unfinished);
    if (in() == In::top && key_ == "wds_series") return enter(In::series);
    return enter(nesting_.empty()         ? In::top
                 : in() == In::shard_list ? In::shard
                 : in() == In::datasets   ? In::dataset
                                          : In::ignored);
  }

  bool end_object() override {
    if (in() == In::shard && (shards_.back().url.empty() || !shards_.back().count)) {
      fail(cat("entry ", shards_.size(), R"( needs both a "url" and "nsamples")"));
    }
    if (in() == In::dataset) end_part();
    nesting_.pop_back();
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    other();
    if (in() == In::top && key_ == "shardlist") part_ = {.first = shards_.size()};
    if ((in() == In::top || in() == In::dataset) && key_ == "shardlist") return enter(In::shard_list);
    if (in() == In::top && key_ == "wds_optional_fields") return enter(In::optional_fields);
    return enter(in() == In::top && key_ == "datasets" ? In::datasets : In::ignored);
  }

  bool end_array() override {
    const In left = in();
    nesting_.pop_back();
    if (left == In::shard_list && in() == In::top) {
      end_part();
      std::rotate(parts.begin(), parts.end() - 1, parts.end());  // wids reads the top level's list first
    }
    return true;
  }

  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view cause = error.what();  // What it last read may be a signed URL.
    fail("not valid JSON: " +
         printable(cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 300))));
  }

 private:
  enum class In { ignored, top, shard_list, shard, datasets, dataset, unfinished, series, optional_fields };
  static constexpr std::uint64_t most_samples = std::uint64_t{1} << 40U;  // keeps sums from overflowing

  In in() const { return nesting_.empty() ? In::ignored : nesting_.back(); }

  bool enter(In level) {
    nesting_.push_back(level);
    return true;
  }

  void end_part() {
    part_.end = shards_.size();
    parts.push_back(part_);
  }

  /// A value that nothing above has a use for.
  bool other(bool expected = false) const {
    if (in() == In::shard_list && !expected)
      fail(R"("shardlist" must hold objects with a "url" and "nsamples")");
    if (in() == In::shard && (key_ == "nsamples" || key_ == "filesize")) {
      fail(cat("\"", key_, "\" of entry ", shards_.size(), " is not a whole number in range"));
    }
    return true;
  }

  std::string place_;
  ShardList& shards_;
  std::vector<In> nesting_;
  std::string key_;
  Part part_;
};

std::string resolve_entry(const IndexEvents& events, const std::string& base, bool remote,
                          const std::string& entry) {
  return resolve_listed(base, remote, entry, [&](const std::string& cause) { events.fail(cause); });
}

IndexNotes parse_index_at(Opener& opener, const std::string& url, std::string_view text, ShardList& shards,
                          bool nested) {
  ShardList listed;
  IndexEvents events(shown(url), listed);
  nlohmann::json::sax_parse(text, &events);
  if (!events.has_version || events.parts.empty()) {
    events.fail(R"(not an index, which has "wids_version": 1 and a "shardlist")");
  }
  using Offsets = detail::Sidecar::Offsets;
  const bool remote = !local_path(url);
  const bool with_offsets = !events.offsets_folder.empty();
  if (with_offsets && !scheme_of(events.offsets_folder).empty())
    events.fail("its offsets folder must be a relative path");
  const auto sidecar = std::make_shared<const detail::Sidecar>(
      detail::Sidecar{url, with_offsets ? Offsets::folder : Offsets::none, events.offsets_folder + "/"});

  const bool in_place = shards.empty() && events.parts.size() == 1 && events.parts[0].source_url.empty();
  for (const IndexEvents::Part& part : events.parts) {
    // wids heeds an index's own "base" only where another index includes it.
    const std::string& folder = part.base.empty() && nested ? events.base : part.base;
    const std::string base =
        folder.empty() ? url
                       : resolve_entry(events, url, remote, folder.ends_with('/') ? folder : folder + "/");
    for (std::size_t i = part.first; i < part.end; ++i) {
      listed[i].url = resolve_entry(events, base, remote, listed[i].url);
      listed[i].sidecar = sidecar;
      if (!in_place) shards.push_back(std::move(listed[i]));
    }
    if (part.source_url.empty()) continue;
    if (nested) events.fail("an index that another one includes cannot have a \"source_url\" itself");
    const std::string source = resolve_entry(events, url, remote, part.source_url);
    events.notes.unfinished.merge(
        parse_index_at(opener, source, opener.read_whole(source), shards, true).unfinished);
  }
  if (in_place) shards = std::move(listed);
  return std::move(events.notes);
}

}  // namespace

IndexNotes parse_index(Opener& opener, const std::string& url, std::string_view text, ShardList& shards) {
  return parse_index_at(opener, url, text, shards, false);
}

std::string describe_unfinished(const std::string& url, const IndexNotes& notes) {
  if (notes.unfinished.empty()) return {};
  return cat(shown(url), ": the dataset is unfinished, since the writer that began with ",
             quote(notes.unfinished.begin()->first),
             " is still running, was interrupted or was never closed");
}

void require_finished(const Shards& shards, const NotesByIndex& indexes) {
  for (const auto& [url, notes] : indexes) {
    if (notes.unfinished.empty() || shards.allows_unfinished()) continue;
    throw DataError(describe_unfinished(url, notes) +
                    ", so samples may be missing; let it finish, or run it again to its end, which for a "
                    "writer is close(). To read what "
                    "is there, name the shards as Shards(...).allow_unfinished(), or give the wds command "
                    "--allow-unfinished");
  }
}

std::string index_beside(const std::string& shard_url) {
  return sibling(shard_url, index_name_for(shard_url));
}

std::string index_name_for(const std::string& shard_url) {
  std::string family = file_name(shard_url);
  family = family.substr(0, std::min(lower_case(family).rfind(".tar"), family.rfind('.')));
  const auto drop_number = [&] { family.erase(family.find_last_not_of("0123456789-_.") + 1); };
  drop_number();
  if (family.ends_with("-of")) {  // train-00003-of-00016
    family.resize(family.size() - 3);
    drop_number();
  }
  return family.empty() ? "index.json" : family + ".index.json";
}

}  // namespace wds
