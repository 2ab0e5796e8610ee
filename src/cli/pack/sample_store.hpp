#pragma once

#include <map>
#include <vector>

#include "io/local/spool.hpp"
#include "wds/core/sample.hpp"

namespace wds::cli {

/// A field that is yet to be written: its bytes, or the file that holds them.
struct StoredField {
  std::string name;
  std::string data{};
  std::string path{};
  std::uint64_t size = 0;      ///< Of the file.
  std::uint64_t modified = 0;  ///< Of the file, in nanoseconds.

  /// Describes a file, or gives nothing if there is no regular file at that path.
  static std::optional<StoredField> of_file(std::string name, std::string path);

  void add_to(Record& record) const;
  static StoredField taken_from(Record& record);
};

/// All samples that are to be written, by number. They are kept on disk, so that memory does not grow with
/// them.
class SampleStore {
 public:
  /// What planning the shards needs to know of a sample, and where its last piece is.
  struct Entry {
    std::uint64_t at = 0;
    std::uint64_t stored_size = 0;  ///< 0 while it has no piece.
    std::uint64_t tar_bytes = 0;
    std::uint64_t key_hash = 0;
    std::uint64_t content_hash = 0;
  };

  explicit SampleStore(const std::string& temp_folder) : spool_(temp_folder) {}

  /// Gives a sample further fields. Safe from many threads.
  void add_piece(Entry& sample, const std::string& key, const std::vector<StoredField>& fields);

  /// Stores consecutive samples. Parts follow each other by their numbers. Safe from many threads.
  void add_part(std::size_t number, const std::vector<Entry>& samples);

  /// Adds a sample after the earlier ones. It is the way for one thread, in place of the two calls above.
  void add(const std::string& key, const std::vector<StoredField>& fields);

  /// Ends the adding. All that follows needs this, and is safe from many threads.
  void seal();

  Entry entry(std::uint64_t index) const;
  Sample sample(std::uint64_t index) const;

  struct Totals {
    std::uint64_t samples = 0;
    std::uint64_t tar_bytes = 0;
    std::uint64_t largest = 0;
    std::uint64_t digest = 0;  ///< It changes with any key, data, or file's size or time.
    std::map<std::string, std::uint64_t> holders{};  ///< For each field, the samples that have it.
  };
  const Totals& totals() const { return totals_; }

 private:
  struct Part {
    std::uint64_t at = 0;
    std::uint64_t samples = 0;
    std::uint64_t digest = 0;
    std::uint64_t first = 0;
  };

  Spool spool_;
  std::mutex mutex_;
  std::vector<Part> parts_;
  std::vector<Entry> open_part_;
  Totals totals_;
};

}  // namespace wds::cli
