#include "cli/pack/cell_types.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/text.hpp"

namespace wds::cli {
namespace {

std::optional<double> infinite_or_nan(const std::string& cell) {
  static const std::map<std::string, double> words{
      {"nan", NAN},        {"-nan", NAN},          {"inf", INFINITY},       {"+inf", INFINITY},
      {"-inf", -INFINITY}, {"infinity", INFINITY}, {"-infinity", -INFINITY}};
  const auto word = words.find(lower_case(cell));
  return word == words.end() ? std::nullopt : std::optional(word->second);
}

/// The number that JSON spells that way, or null. An id of 20 digits, or such as "12e3", is none.
nlohmann::json number_in(std::string cell) {
  if (cell.starts_with('.') || cell.starts_with("-.")) cell.insert(cell.find('.'), "0");
  if (cell.find_first_not_of("0123456789+-.eE") != std::string::npos) return {};
  nlohmann::json value = nlohmann::json::parse(cell, nullptr, false);
  const bool is_fraction = value.is_number_float() && cell.find_first_of(".+-", 1) != std::string::npos;
  return value.is_number_integer() || is_fraction ? value : nlohmann::json();
}

std::string with_point(std::string cell) {
  std::ranges::replace(cell, ',', '.');
  return cell;
}

}  // namespace

bool means_missing(const std::string& cell) {
  static const std::set<std::string> words{"nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "-"};
  return words.contains(lower_case(cell));
}

CellTypes::Tally& CellTypes::tally_for(const std::string& cell) {
  if (means_missing(cell) || infinite_or_nan(cell)) return special_;
  const nlohmann::json number = number_in(with_point(cell));
  if (number.is_null()) return cell.find_first_not_of("0123456789") == std::string::npos ? ids_ : texts_;
  const std::size_t comma = cell.find(',');
  if (comma == std::string::npos) return number.is_number_integer() ? integers_ : points_;
  const double size = std::abs(number.get<double>());
  return cell.size() - comma == 4 && size >= 1 && size < 1000 ? thousands_ : commas_;
}

void CellTypes::learn(std::uint64_t line, const std::string& cell) {
  if (trim(cell).empty()) return;
  Tally& tally = tally_for(std::string(trim(cell)));
  if (tally.count++ == 0) tally = {1, line, cell};
}

void CellTypes::settle(const ManifestFlags& flags, const std::string& column, TableKind kind) {
  const std::uint64_t numbers = integers_.count + points_.count + commas_.count + thousands_.count;
  if (numbers <= texts_.count || (ids_.count > 0 && numbers == integers_.count)) return;
  const auto refuse = [&](const Tally& odd, const char* cause) {
    if (odd.count == 0) return;
    fail_in_table(flags, odd.line,
                  cat("the column ", quote(column), " holds numbers, but ", quote(odd.cell), cause,
                      "; write it like 1234.5, leave it empty, or pass --keep-text ", quote(column)));
  };
  refuse(texts_, " is none");
  refuse(ids_, " would lose digits as one");
  if (kind != TableKind::semicolons) refuse(commas_, " may be a fraction or a list");
  if (commas_.count == 0) refuse(thousands_, " may have a decimal comma or a comma after the thousands");
  if (commas_.count > 0) refuse(points_, " has a point where others have a decimal comma");
  are_numbers_ = true;
}

nlohmann::json CellTypes::value_of(const std::string& cell) const {
  if (!are_numbers_) return cell;
  const std::string plain(trim(cell));
  if (const auto special = infinite_or_nan(plain)) return *special;
  return number_in(with_point(plain));
}

}  // namespace wds::cli
