#pragma once

#include <nlohmann/json.hpp>

#include "cli/pack/table.hpp"

namespace wds::cli {

/// Whether a cell is one of the words that spreadsheets, R, SQL and pandas write for a missing value.
bool means_missing(const std::string& cell);

/// Tells from all cells of a column of a CSV or TSV file whether they are numbers.
class CellTypes {
 public:
  void learn(std::uint64_t line, const std::string& cell);

  /// Ends the learning. It fails if the column mostly holds numbers, but some cell is none or has two
  /// readings.
  void settle(const ManifestFlags& flags, const std::string& column, TableKind kind);

  /// A number or null, or the text itself until `settle` has found numbers.
  nlohmann::json value_of(const std::string& cell) const;

 private:
  /// The cells of one kind, with the first of them.
  struct Tally {
    std::uint64_t count = 0;
    std::uint64_t line = 0;
    std::string cell{};
  };

  Tally& tally_for(const std::string& cell);

  Tally integers_;
  Tally points_;     ///< As in 0.5 and 1e-3.
  Tally commas_;     ///< As in 0,5.
  Tally thousands_;  ///< As in 1,234, where the comma has two readings.
  Tally ids_;        ///< Digits that no number would give back, as in 007.
  Tally special_;    ///< Missing or infinite.
  Tally texts_;
  bool are_numbers_ = false;
};

}  // namespace wds::cli
