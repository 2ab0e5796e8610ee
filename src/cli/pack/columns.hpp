#pragma once

#include <map>

#include "cli/pack/cell_types.hpp"
#include "cli/pack/pack.hpp"
#include "cli/pack/table.hpp"

namespace wds::cli {

/// What each column of a manifest is for. It learns that from all rows, before any of them is used.
class Columns {
 public:
  explicit Columns(const ManifestFlags& flags) : flags_(flags) {}

  /// Whether these words name the columns that the flags ask for, and a column of paths.
  bool is_header(const std::vector<std::string>& words) const;

  void learn(std::uint64_t line, const Row& row);

  /// Ends the learning.
  void settle(TableKind kind, const std::string& classes_file);

  struct PathColumn {
    std::string name;
    std::string
        prefix;  ///< Of its field: "" for the first column, and "mask." for a further one named "mask_path".
  };
  const std::vector<PathColumn>& paths() const { return paths_; }

  /// The names of the classes in the order of their numbers. There are none if the table gives numbers.
  const std::vector<std::string>& classes() const { return classes_.names(); }

  /// The columns that go to the field "json".
  const std::vector<std::string>& others() const { return others_; }

  /// The row's value in that column as a text, which is empty if it has none.
  std::string text_in(std::uint64_t line, const Row& row, const std::string& column) const;

  /// The contents of the row's fields "txt", "cls" and "json", as far as it has them.
  std::map<std::string, std::string> fields_of(std::uint64_t line, const Row& row) const;

 private:
  struct Column {
    std::string name;
    bool has_values = false;
    bool goes_to_json = false;
    bool looks_like_files = false;
    CellTypes types{};
  };

  const Column& named(const std::string& name, const char* flag) const;
  void learn_class(std::uint64_t line, const std::string& label);
  void choose_paths();
  void settle_types(TableKind kind);
  void settle_classes(const std::string& classes_file);
  std::string label_in(std::uint64_t line, const Row& row, const std::string& column) const;
  std::string json_of(const Row& row) const;

  const ManifestFlags& flags_;
  std::vector<Column> columns_;
  std::map<std::string, std::size_t> by_name_;
  std::uint64_t first_line_ = 0;
  bool has_named_classes_ = false;
  std::map<std::string, std::pair<std::string, std::uint64_t>>
      labels_;  // Each spelling and its line, by its comparable form.
  std::map<std::string, std::uint64_t> rows_by_class_;
  std::vector<PathColumn> paths_;
  std::string text_;
  std::string class_;
  ClassNumbers classes_;
  std::vector<std::string> others_;
};

}  // namespace wds::cli
