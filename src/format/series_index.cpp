#include "format/series_index.hpp"

#include "core/text.hpp"
#include "io/url.hpp"

namespace wds {

SeriesIndex::SeriesIndex(const std::string& first_shard, IoOptions io)
    : name_(printable(file_name(first_shard))), first_index_(index_beside(first_shard)), io_(std::move(io)) {}

bool SeriesIndex::is_kept_for(const std::string& shard_url) {
  return has_siblings(shard_url) && (local_path(shard_url) || scheme_of(shard_url) == "s3");
}

IndexContent SeriesIndex::read() const { return IndexWriter(first_index_, io_).read(); }

std::optional<std::string> SeriesIndex::unfinished_run(const IndexContent& content) const {
  const auto mark = content.notes.unfinished.find(name_);
  return mark == content.notes.unfinished.end() ? std::nullopt : std::optional(mark->second);
}

void SeriesIndex::begin(const std::string& run, const std::function<bool(const Shard&)>& is_outdated) {
  commit(first_index_, [&](IndexContent& content) {
    content.notes.unfinished[name_] = run;
    if (is_outdated) std::erase_if(content.shards, is_outdated);
  });
}

void SeriesIndex::add(const std::string& url, const SampleStarts& starts, std::uint64_t bytes) {
  const std::string index = index_beside(url);
  Shard entry = IndexWriter(index, io_).store(url, starts, bytes);
  const std::scoped_lock lock(mutex_);
  Listing& listing = listings_[index];
  listing.added.push_back(std::move(entry));
  if (8 * (listing.added.size() - listing.committed) > listing.size) commit(index);
}

void SeriesIndex::flush() {
  for (const auto& [index, listing] : listings_) {
    if (listing.committed < listing.added.size()) commit(index);
  }
}

void SeriesIndex::finish(const std::set<std::string>& optional_fields) {
  listings_.try_emplace(first_index_);
  for (const auto& [index, listing] : listings_) {
    IndexWriter(index, io_).remove_leftovers(listing.added);
    if (index != first_index_ && listing.committed < listing.added.size()) commit(index);
  }
  commit(first_index_, [&](IndexContent& content) {
    content.notes.unfinished.erase(name_);
    content.notes.optional_fields.insert(optional_fields.begin(), optional_fields.end());
  });
}

// All entries are passed each time, since keys that may only write cannot read the earlier ones back.
void SeriesIndex::commit(const std::string& index, const IndexWriter::Edit& edit) {
  Listing& listing = listings_[index];
  listing.size = IndexWriter(index, io_).commit(listing.added, true, edit);
  listing.committed = listing.added.size();
}

}  // namespace wds
