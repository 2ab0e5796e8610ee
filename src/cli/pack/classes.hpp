#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/index/index_file.hpp"

namespace wds::cli {

/// The numbers of classes: their places in the sorted names, or in the list that `file` holds, if one is
/// named. Names that differ only in their Unicode form are one class.
class ClassNumbers {
 public:
  ClassNumbers() = default;
  ClassNumbers(const std::vector<std::string>& found, const std::string& file);

  const std::vector<std::string>& names() const { return names_; }
  std::size_t of(const std::string& name) const;

 private:
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> numbers_;
};

/// The URL of the list of classes that belongs to one of our indexes.
std::string classes_beside(const std::string& index);

/// Fails if another list in the folder of `url` gives one of these classes another number, as that of the
/// training set would where the validation set lacks a class.
void require_same_numbers_as_neighbours(const std::vector<std::string>& classes, const std::string& url,
                                        const IoOptions& io);

/// The classes that are listed beside these indexes. It fails if the lists number a class differently.
std::vector<std::string> classes_of(const NotesByIndex& indexes, const IoOptions& io);

}  // namespace wds::cli
