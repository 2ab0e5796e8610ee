#include "pipeline/resume/shard_identity.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "format/catalog/sidecars.hpp"
#include "format/view/view_part.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/random.hpp"

namespace wds::detail {
namespace {

constexpr std::uint64_t most_buckets = 1024;

/// Sums up one number of each shard. One unknown number voids the digest, and its entry.
struct Digest {
  void add(std::optional<std::uint64_t> number) {
    if (added < most_buckets) entries.emplace_back(0);
    std::optional<std::uint64_t>& entry = entries[added++ % most_buckets];
    entry = entry && number ? std::optional(*entry + *number) : std::nullopt;
    is_known = is_known && number;
    hash = Random::key(hash, number.value_or(0));
    total += number.value_or(0);
  }

  std::vector<std::uint64_t> known_entries() const {
    std::vector<std::uint64_t> known;
    known.reserve(entries.size());
    for (const auto& entry : entries) known.push_back(entry.value_or(0));
    return total > 0 ? known : std::vector<std::uint64_t>();
  }

  bool is_known = true;
  std::uint64_t added = 0;
  std::uint64_t hash = 0;
  std::uint64_t total = 0;
  std::vector<std::optional<std::uint64_t>> entries;
};

std::optional<std::uint64_t> size_of_file(const Shard& shard) {
  if (shard.bytes) return shard.bytes;
  const auto path = local_path(shard.url);
  struct stat status {};
  if (!path || ::stat(path->c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

std::string shown_name_of(const Shard& shard) {
  return has_siblings(shard.url) ? printable(file_name(shard.url)) : "";
}

std::uint64_t name_hash(const Shard& shard) {
  return has_siblings(shard.url) ? hash_of(file_name(shard.url)) : 0;
}

/// Shards with one file name differ in a folder, a query or a command. What they all share, such as a host or
/// a token, is cut off both ends, and a query counts only where nothing else differs.
Digest digest_of_places(const ShardLists& lists) {
  std::map<std::uint64_t, std::vector<const std::string*>> by_name;
  for (const auto& list : lists) {
    for (const Shard& shard : *list) by_name[name_hash(shard)].push_back(&shard.url);
  }
  Digest digest;
  for (const auto& [name, urls] : by_name) {
    if (urls.size() == 1) continue;
    std::vector<std::string> texts;
    for (const std::string* url : urls) texts.push_back(redacted(*url));
    const bool only_secrets_differ = std::ranges::count(texts, texts[0]) == std::ssize(texts);
    for (std::size_t i = 0; only_secrets_differ && i < urls.size(); ++i) texts[i] = *urls[i];
    std::ptrdiff_t head = std::ssize(texts[0]);
    std::ptrdiff_t tail = head;
    for (const std::string& text : texts) {
      head = std::min(head, std::ranges::mismatch(text, texts[0]).in1 - text.begin());
      tail =
          std::min(tail, std::mismatch(text.rbegin(), text.rend(), texts[0].rbegin(), texts[0].rend()).first -
                             text.rbegin());
    }
    for (const std::string& text : texts)
      digest.add(hash_of(text.substr(head, std::max<std::ptrdiff_t>(0, std::ssize(text) - head - tail))));
  }
  return digest;
}

}  // namespace

bool ShardIdentity::agrees_on(const std::string& digest, const ShardIdentity& other) const {
  return !digests.contains(digest) || !other.digests.contains(digest) ||
         digests.at(digest) == other.digests.at(digest);
}

bool ShardIdentity::agrees_with(const ShardIdentity& other) const {
  return std::ranges::all_of(digests, [&](const auto& digest) { return agrees_on(digest.first, other); });
}

std::string ShardIdentity::describe(const std::string& digest) const {
  if (!digests.contains(digest)) return "";
  const auto file = [](const std::string& name) { return name.empty() ? "a stream" : quote(name); };
  return cat(digest == "names"    ? cat(shards, " from ", file(first), " to ", file(last), ", ")
             : digest == "counts" ? cat(samples, " samples, ")
             : digest == "sizes"  ? cat(bytes, " bytes, ")
                                  : "",
             "digest ", printable(digests.at(digest)));
}

void to_json(nlohmann::json& saved, const ShardIdentity& identity) {
  saved = {{"digests", identity.digests}, {"shards", identity.shards},   {"first", identity.first},
           {"last", identity.last},       {"samples", identity.samples}, {"bytes", identity.bytes}};
  if (!identity.each_count.empty()) saved["each_count"] = identity.each_count;
  if (!identity.each_size.empty()) saved["each_size"] = identity.each_size;
  if (!identity.damaged.empty()) saved["damaged"] = identity.damaged;
  if (!identity.listing.empty()) saved["listing"] = identity.listing;
}

void from_json(const nlohmann::json& saved, ShardIdentity& identity) {
  identity = {saved.at("digests"),
              saved.at("shards"),
              saved.at("first"),
              saved.at("last"),
              saved.at("samples"),
              saved.at("bytes"),
              saved.value("each_count", std::vector<std::uint64_t>()),
              saved.value("each_size", std::vector<std::uint64_t>()),
              saved.value("damaged", std::set<std::uint64_t>()),
              saved.value("listing", "")};
}

ShardIdentity identify(const ShardLists& lists) {
  ShardIdentity identity{.first = shown_name_of(lists.front()->front()),
                         .last = shown_name_of(lists.back()->back())};
  std::map<std::string, Digest> digests{{"places", digest_of_places(lists)}};
  Digest& names = digests["names"];
  Digest& ranges = digests["ranges"];
  Digest& counts = digests["counts"];
  Digest& sizes = digests["sizes"];
  Digest& contents = digests["contents"];
  for (const auto& list : lists) {
    for (const Shard& shard : *list) {
      names.add(name_hash(shard));
      for (const Shard& other : companions_of(shard)) names.add(name_hash(other));
      if (const Draw* draw = draw_of(shard)) names.add(Random::key(draw->count, draw->with_replacement));
      ranges.add(Random::key(shard.begin, shard.end.value_or(UINT64_MAX)));
      if (const ViewPart* view = view_of(shard)) ranges.add(Random::key(view->contents, view->weights.hash));
      counts.add(shard.count);
      sizes.add(size_of_file(shard));
      // The ids of a scan's cache name no content.
      contents.add(shard.offsets_id != 0 && shard.bytes ? std::optional(shard.offsets_id) : std::nullopt);
      if (scan_failure_of(shard)) identity.damaged.insert(identity.shards);
      ++identity.shards;
    }
  }
  for (const auto& [name, digest] : digests) {
    if (digest.is_known) identity.digests[name] = hex(digest.hash);
  }
  identity.samples = counts.total;
  identity.bytes = sizes.total;
  if (contents.is_known) return identity;
  identity.each_count = counts.known_entries();
  identity.each_size = sizes.known_entries();
  return identity;
}

ShardLists with_remote_indexes(ShardLists lists, IoOptions io) {
  io.retries = 0;
  io.timeout = std::min<std::chrono::duration<double>>(io.timeout, std::chrono::seconds(3));
  const auto is_unknown = [](const Shard& shard) { return !shard.count && !local_path(shard.url); };
  for (std::shared_ptr<const ShardList>& list : lists) {
    if (std::ranges::none_of(*list, is_unknown)) continue;
    ShardList described = *list;
    try {
      apply_indexes(described, true, io);
    } catch (const Error&) {  // Reading these shards needs no index, so saving and resuming must not either.
      continue;
    }
    list = std::make_shared<const ShardList>(std::move(described));
  }
  return lists;
}

ShardLists with_saved_counts(ShardLists lists, const ShardIdentity& saved) {
  if (saved.each_count.empty() && saved.damaged.size() < saved.shards) return lists;
  std::vector<std::int64_t> missing(saved.each_count.begin(), saved.each_count.end());
  missing.resize(most_buckets);
  std::size_t number = 0;
  for (const auto& list : lists) {
    for (const Shard& shard : *list)
      missing[number++ % most_buckets] -= static_cast<std::int64_t>(shard.count.value_or(0));
  }
  number = 0;
  for (std::shared_ptr<const ShardList>& list : lists) {
    ShardList changed = *list;
    for (Shard& shard : changed) {
      std::exception_ptr damage = scan_failure_of(shard);
      if (!damage && saved.damaged.contains(number)) {
        damage = std::make_exception_ptr(
            DataError(shown(shard.url) +
                      ": the shard was damaged when the saved run counted it; it comes back with a new run"));
      }
      std::int64_t& own = missing[number++ % most_buckets];
      if (!damage || !shard.count || own == 0 || own < -static_cast<std::int64_t>(*shard.count)) continue;
      *shard.count += std::exchange(own, 0);
      shard.offsets_id = 0;
      shard.sidecar =
          std::make_shared<const Sidecar>(Sidecar{.url = "the saved run's count", .scan_failure = damage});
    }
    list = std::make_shared<const ShardList>(std::move(changed));
  }
  return lists;
}

}  // namespace wds::detail
