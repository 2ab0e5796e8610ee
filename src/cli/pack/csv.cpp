#include "cli/pack/csv.hpp"

#include "cli/pack/table.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

#ifdef WDS_HAS_LIBCSV
#include <csv.h>
#endif

namespace wds::cli {

#ifdef WDS_HAS_LIBCSV

CsvParser::CsvParser(const ManifestFlags& flags, char delimiter)
    : flags_(flags), parser_(new csv_parser, [](csv_parser* parser) {
        csv_free(parser);
        delete parser;
      }) {
  csv_init(parser_.get(), CSV_STRICT | CSV_REPALL_NL);
  csv_set_delim(parser_.get(), static_cast<unsigned char>(delimiter));
  csv_set_quote(parser_.get(), flags.no_quotes ? '\0' : '"');
  csv_set_blk_size(parser_.get(), std::size_t{64} << 10U);
}

std::optional<CsvParser::Cells> CsvParser::add_line(std::uint64_t number, std::string text) {
  constexpr std::size_t longest_cell = std::size_t{64} << 20U;
  const auto on_cell = [](void* cell, std::size_t size, void* self) {
    static_cast<CsvParser*>(self)->row_.cells.emplace_back(size == 0 ? "" : static_cast<const char*>(cell),
                                                           size);
  };
  const auto on_row = [](int /*line_end*/, void* self) {
    static_cast<CsvParser*>(self)->is_row_whole_ = true;
  };
  if (row_.line == 0) row_.line = number;
  text += '\n';
  csv_parser* parser = parser_.get();
  for (std::size_t at = 0;
       (at += csv_parse(parser, &text[at], text.size() - at, on_cell, on_row, this)) < text.size();) {
    if (csv_error(parser) != CSV_EPARSE) throw std::bad_alloc();
    if (parser->quoted != 0) {
      fail_in_table(flags_, row_.line,
                    "a cell goes on after its closing quote; double each quote inside a quoted cell, or pass "
                    "--no-quotes if quotes are plain text in this table");
    }
    // A quote in the middle of a cell, as in 5" nail, has only one reading.
    csv_set_opts(parser, CSV_REPALL_NL);
    at += csv_parse(parser, &text[at], 1, on_cell, on_row, this);
    csv_set_opts(parser, CSV_STRICT | CSV_REPALL_NL);
  }
  if (csv_get_buffer_size(parser) > longest_cell) finish();
  return std::exchange(is_row_whole_, false) ? std::optional(std::exchange(row_, {})) : std::nullopt;
}

Reader csv_reader() { return {cat("libcsv ", CSV_MAJOR, ".", CSV_MINOR, ".", CSV_RELEASE)}; }

#else

CsvParser::CsvParser(const ManifestFlags& flags, char /*delimiter*/) : flags_(flags) { csv_reader(); }

Reader csv_reader() {
  throw UsageError(
      "this wds was built without libcsv, which CSV and TSV files need; use the wheel, or save the table as "
      "JSON Lines");
}

std::optional<CsvParser::Cells> CsvParser::add_line(std::uint64_t /*number*/, std::string /*text*/) {
  return {};
}

#endif

void CsvParser::finish() const {
  if (row_.line != 0) {
    fail_in_table(flags_, row_.line,
                  "a quote opens a cell that is never closed; close it, or pass --no-quotes if quotes are "
                  "plain text in "
                  "this table");
  }
}

}  // namespace wds::cli
