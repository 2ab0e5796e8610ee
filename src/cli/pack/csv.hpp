#pragma once

#include <memory>
#include <optional>

#include "cli/commands.hpp"
#include "core/support_list.hpp"

struct csv_parser;

namespace wds::cli {

/// Cuts lines into rows of cells, with libcsv. A quoted cell may span lines.
class CsvParser {
 public:
  struct Cells {
    std::uint64_t line = 0;  ///< Where the row starts.
    std::vector<std::string> cells{};
  };

  CsvParser(const ManifestFlags& flags, char delimiter);

  /// The row that this line ends, if it ends one.
  std::optional<Cells> add_line(std::uint64_t number, std::string text);

  /// Fails if a quote is still open.
  void finish() const;

 private:
  const ManifestFlags& flags_;
  std::shared_ptr<csv_parser> parser_;
  Cells row_;
  bool is_row_whole_ = false;
};

/// For `wds --version`. Throws in a build without libcsv.
Reader csv_reader();

}  // namespace wds::cli
