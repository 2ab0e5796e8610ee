#include "format/index/series_index.hpp"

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

std::uint64_t SeriesIndex::claimed(const IndexContent& content) const {
  const auto found = content.notes.series.find(name_);
  return found == content.notes.series.end() ? 0 : found->second;
}

void SeriesIndex::forget(IndexContent& content, const Outdated& is_outdated) const {
  if (!is_outdated) return;
  const auto is_of_outdated = [&](const auto& note) {
    return is_outdated(sibling(first_index_, note.first));
  };
  std::erase_if(content.shards, [&](const Shard& entry) { return is_outdated(entry.url); });
  std::erase_if(content.notes.unfinished, is_of_outdated);
  std::erase_if(content.notes.series, is_of_outdated);
  if (content.shards.empty()) content.notes.optional_fields.clear();
}

void SeriesIndex::begin(const std::string& run, const Outdated& is_outdated) {
  commit(first_index_, [&](IndexContent& content) {
    follows_interruption_ = follows_interruption_ || content.notes.unfinished.contains(name_);
    forget(content, is_outdated);
    content.notes.unfinished[name_] = run;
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

void SeriesIndex::finish(const std::set<std::string>& optional_fields, const Outdated& is_outdated) {
  listings_.try_emplace(first_index_);
  for (const auto& [index, listing] : listings_) {
    if (follows_interruption_) IndexWriter(index, io_).remove_unnamed_offsets(listing.added, name_);
    IndexWriter(index, io_).remove_leftovers(listing.added);
    if (index != first_index_ && listing.committed < listing.added.size()) commit(index);
  }
  commit(first_index_, [&](IndexContent& content) {
    forget(content, is_outdated);
    content.notes.unfinished.erase(name_);
    content.notes.optional_fields.insert(optional_fields.begin(), optional_fields.end());
  });
}

void SeriesIndex::finish_with(const std::string& url, const SampleStarts& starts, std::uint64_t bytes) {
  listings_[first_index_].added.push_back(IndexWriter(first_index_, io_).store(url, starts, bytes));
  finish();
}

// All entries are passed each time, since keys that may only write cannot read the earlier ones back.
void SeriesIndex::commit(const std::string& index, const IndexWriter::Edit& edit) {
  Listing& listing = listings_[index];
  const IndexWriter::Edit with_claim = [&](IndexContent& content) {
    if (edit) edit(content);
    content.notes.series[name_] = claim_.value_or(0);
  };
  listing.size = IndexWriter(index, io_)
                     .commit(listing.added, true, claim_ && index == first_index_ ? with_claim : edit);
  listing.committed = listing.added.size();
}

}  // namespace wds
