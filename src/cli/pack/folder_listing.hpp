#pragma once

#include "cli/pack/output.hpp"
#include "cli/pack/sorter.hpp"

namespace wds::cli {

/// The files below a folder that can be part of samples. It warns of the others, except for hidden ones.
class FolderListing {
 public:
  FolderListing(const std::filesystem::path& folder, Output& output);

  /// Calls `use` for the sorted paths, relative to the folder, of each set of files whose names are equal up
  /// to the first dot.
  void each_group(const std::function<void(const std::vector<std::string>&)>& use);

 private:
  void walk(const std::filesystem::path& folder, Output& output);
  void each_group_with_strays(const std::function<void(const std::vector<std::string>&)>& use);
  bool is_stray(const std::vector<std::string>& group) const;

  Sorter files_;
  std::uint64_t groups_ = 0;
  std::uint64_t document_groups_ = 0;
  std::uint64_t table_groups_ = 0;
};

/// Counts the files that are left out for one reason, and names the first few.
class LeftOut {
 public:
  explicit LeftOut(std::string reason) : reason_(std::move(reason)) {}

  void add(const std::string& file);
  void warn_if_any(const std::string& advice = {}) const;

 private:
  std::string reason_;
  std::uint64_t count_ = 0;
  std::set<std::string> first_;
};

}  // namespace wds::cli
