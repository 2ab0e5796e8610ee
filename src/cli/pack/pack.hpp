#pragma once

#include "cli/pack/classes.hpp"
#include "cli/pack/output.hpp"

/// The two kinds of input of `wds pack`. Each adds its samples to the store, in their order before any
/// shuffle.
namespace wds::cli {

/// Files that are grouped by base name, or lie in one folder for each class.
Output::Description add_folder(const PackFlags& flags, Output& output, SampleStore& store);

/// The rows of a table, with the files that they name.
Output::Description add_manifest(const PackFlags& flags, Output& output, SampleStore& store);

/// A file's path, cut before its extension.
struct FileName {
  explicit FileName(std::string_view path);

  std::string stem;
  std::string extension;  ///< In lower case, with "jpg" for "jpeg". It includes a further ".gz".

  /// The stem with underscores for the dots in its last component, so that it reads back as a key.
  static std::string key_of(std::string stem);
};

class Sorter;

/// Calls `use(key, record)` in the order of the keys. A key that is taken gets a suffix from `renamed(key,
/// n)`, for the n-th that wants it. The result must sort after `key`.
void each_with_unique_key(Sorter& by_key,
                          const std::function<std::string(const std::string&, std::size_t)>& renamed,
                          const std::function<void(const std::string&, Record)>& use);

}  // namespace wds::cli
