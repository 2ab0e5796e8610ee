#include "pipeline/resume/shard_identity.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "format/catalog/sidecars.hpp"
#include "format/shard_relations.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/random.hpp"

namespace wds::detail {
namespace {

/// Folds numbers into a digest, which one unknown number voids.
class Digest {
 public:
  void add(std::optional<std::uint64_t> number) {
    known_ = known_ && number;
    hash_ = Random::key(hash_, number.value_or(0));
    total_ += number.value_or(0);
  }
  bool known() const { return known_; }
  std::string text() const { return known_ ? hex(hash_) : ""; }
  std::string text(const char* unit) const {
    return known_ ? cat(total_, " ", unit, ", digest ", hex(hash_)) : "";
  }

 private:
  bool known_ = true;
  std::uint64_t hash_ = 0;
  std::uint64_t total_ = 0;
};

std::optional<std::uint64_t> size_of_file(const Shard& shard) {
  if (shard.bytes) return shard.bytes;
  const auto path = local_path(shard.url);
  struct stat status {};
  if (!path || ::stat(path->c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

std::uint64_t name_hash(const Shard& shard) {
  return has_siblings(shard.url) ? hash_of(file_name(shard.url)) : 0;
}

/// Shards with one file name differ in a folder, a query or a command. What they all share, such as a host or
/// a token, is cut off both ends, and a query counts only where nothing else differs.
std::string digest_of_places(const ShardLists& lists) {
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
  return digest.text();
}

}  // namespace

ShardIdentity identify(const ShardLists& lists) {
  constexpr std::uint64_t most_listed = 1024;
  std::uint64_t shards = 0;
  for (const auto& list : lists) shards += list->size();
  ShardIdentity identity;
  Digest names;
  Digest counts;
  Digest sizes;
  Digest contents;
  for (const auto& list : lists) {
    Digest own_names;
    for (const Shard& shard : *list) {
      const bool indexed =
          shard.offsets_id != 0 && shard.bytes;  // The ids of a scan's cache name no content.
      const auto size = sizes.known() || shards <= most_listed ? size_of_file(shard) : std::nullopt;
      names.add(name_hash(shard));
      own_names.add(name_hash(shard));
      for (const Shard& other : companions_of(shard)) names.add(name_hash(other));
      if (const Draw* draw = draw_of(shard)) names.add(Random::key(draw->count, draw->with_replacement));
      counts.add(shard.count);
      sizes.add(size);
      contents.add(indexed ? std::optional(shard.offsets_id) : std::nullopt);
      if (shards > most_listed) continue;
      if (scan_failure_of(shard)) identity.damaged.push_back(identity.each_size.size());
      identity.each_size.push_back(size.value_or(0));
      identity.each_count.push_back(shard.count.value_or(0));
    }
    identity.sources.push_back(cat(list->size(), " shards, digest ", own_names.text()));
  }
  const auto is_zero = [](std::uint64_t number) { return number == 0; };
  if (contents.known() || std::ranges::all_of(identity.each_count, is_zero)) identity.each_count.clear();
  if (contents.known() || std::ranges::all_of(identity.each_size, is_zero)) identity.each_size.clear();

  const auto name_of = [](const Shard& shard) {
    return has_siblings(shard.url) ? quote(file_name(shard.url)) : "a stream";
  };
  identity.names = cat(shards, " from ", name_of(lists.front()->front()), " to ",
                       name_of(lists.back()->back()), ", digest ", names.text());
  identity.places = digest_of_places(lists);
  identity.counts = counts.text("samples");
  identity.sizes = sizes.text("bytes");
  identity.contents = contents.text();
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
  std::size_t number = 0;
  for (std::shared_ptr<const ShardList>& list : lists) {
    if (list->size() > saved.each_count.size() + saved.damaged.size()) break;
    ShardList changed = *list;
    for (Shard& shard : changed) {
      const std::uint64_t count = number < saved.each_count.size() ? saved.each_count[number] : 0;
      std::exception_ptr damage = scan_failure_of(shard);
      if (!damage && std::ranges::count(saved.damaged, number) > 0) {
        damage = std::make_exception_ptr(
            DataError(shown(shard.url) +
                      ": the shard was damaged when the saved run counted it; it comes back with a new run"));
      }
      ++number;
      if (!damage || !shard.count || shard.count == count) continue;
      shard.count = count;
      shard.offsets_id = 0;
      shard.sidecar =
          std::make_shared<const Sidecar>(Sidecar{.url = "the saved run's count", .scan_failure = damage});
    }
    list = std::make_shared<const ShardList>(std::move(changed));
  }
  return lists;
}

}  // namespace wds::detail
