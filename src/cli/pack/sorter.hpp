#pragma once

#include <functional>
#include <vector>

#include "io/local/spool.hpp"

namespace wds::cli {

/// Sorts any number of records by their keys, in a few megabytes of memory. Equal keys keep their order.
class Sorter {
 public:
  explicit Sorter(const std::string& temp_folder) : runs_(temp_folder) {}

  void add(std::string key, const Record& record);

  /// Calls `use(key, record)` in the order of the keys' bytes. It can be called several times.
  void each(const std::function<void(const std::string&, Record)>& use);

  /// A key that sorts as the number does.
  static std::string key_of(std::uint64_t number);

 private:
  void end_run();

  std::vector<std::pair<std::string, std::string>> unsorted_;
  std::size_t unsorted_bytes_ = 0;
  Spool runs_;
  std::vector<std::uint64_t> run_ends_;
};

}  // namespace wds::cli
