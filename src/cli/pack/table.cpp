#include "cli/pack/table.hpp"

#include <utf8.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <filesystem>
#include <fstream>
#include <set>

#include "cli/pack/csv.hpp"
#include "cli/pack/unicode.hpp"
#include "codec/formats.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"

namespace wds::cli {
namespace {

using UseRow = std::function<void(std::uint64_t, Row)>;

/// The lines of a text file, whichever of LF, CRLF and CR ends them.
class Lines {
 public:
  explicit Lines(const ManifestFlags& flags) : flags_(flags), file_(flags.path, std::ios::binary) {
    if (!file_) throw_system_error(printable(flags.path) + ": cannot open", errno, "check the path");
    if (std::filesystem::is_directory(flags.path))
      throw UsageError(printable(flags.path) + " is a folder; name a table");
  }

  /// Goes on to the first of this line and the next few that is wanted. Without one, it stays.
  void find(const std::function<bool(const std::string&)>& is_wanted) {
    constexpr std::size_t most_passed = 100;
    std::deque<std::string> seen;
    const std::uint64_t start = number;
    do {
      if (is_wanted(text)) return;
      seen.push_back(text);
    } while (seen.size() < most_passed && advance());
    ahead_.insert(ahead_.begin(), seen.begin(), seen.end());
    number = start - 1;
    advance();
  }

  bool advance() {
    if (ahead_.empty()) return read();
    ++number;
    text = std::move(ahead_.front());
    ahead_.pop_front();
    return true;
  }

  std::string text;
  std::uint64_t number = 0;

 private:
  bool read() {
    constexpr std::size_t longest = std::size_t{64} << 20U;
    std::streambuf& bytes = *file_.rdbuf();
    if (bytes.sgetc() == EOF) return false;
    ++number;
    text.clear();
    int next = bytes.sbumpc();
    for (; next != EOF && next != '\n' && next != '\r'; next = bytes.sbumpc()) {
      text += static_cast<char>(next);
      if (text.size() > longest)
        fail_in_table(flags_, number, "it is longer than the limit of 64 MiB; check the file");
    }
    if (next == '\r' && bytes.sgetc() == '\n') bytes.sbumpc();
    if (number == 1) text = std::string(without_bom(text));
    if (text.find('\0') != std::string::npos || !utf8::is_valid(text.begin(), text.end()))
      fail_in_table(flags_, number, "it is not UTF-8 text; save the table as \"CSV UTF-8\"");
    return true;
  }

  const ManifestFlags& flags_;
  std::ifstream file_;
  std::deque<std::string> ahead_;
};

bool is_comment_or_blank(std::string_view line) {
  line = trim(line);
  return line.empty() || line.starts_with('#') || line.starts_with("//");
}

void read_json_lines(const ManifestFlags& flags, Lines& lines, const UseRow& use) {
  do {
    if (is_comment_or_blank(lines.text)) continue;
    Row row;
    try {
      row = decode_json(Bytes::copy_of(lines.text), {}).ordered_json();
    } catch (const DataError& error) {
      fail_in_table(flags, lines.number, cat(error.what(), "; each line must be one whole JSON object"));
    }
    if (!row.is_object())
      fail_in_table(flags, lines.number, "it is no JSON object; put one object on each line");
    use(lines.number, std::move(row));
  } while (lines.advance());
}

/// The one of comma, semicolon and tab that stands between the header's names.
char delimiter_of(const ManifestFlags& flags, const Lines& header) {
  if (!flags.delimiter.empty())
    return flags.delimiter == "tab" || flags.delimiter == "\\t" ? '\t' : flags.delimiter[0];
  std::set<char> found;
  bool is_quoted = false;
  for (const char letter : header.text) {
    is_quoted = is_quoted != (letter == '"');
    if (!is_quoted && (letter == ',' || letter == ';' || letter == '\t')) found.insert(letter);
  }
  if (found.contains('\t') || (found.empty() && lower_case(flags.path).ends_with(".tsv"))) return '\t';
  if (found.size() > 1)
    fail_in_table(flags, header.number,
                  "both ',' and ';' could separate the columns' names; pass --delimiter");
  return found.empty() ? ',' : *found.begin();
}

bool is_blank(const std::string& cell) { return trim(cell).empty(); }

std::vector<std::string> column_names(const ManifestFlags& flags, std::uint64_t line,
                                      std::vector<std::string> cells) {
  std::set<std::string> seen;
  for (std::string& cell : cells) {
    cell = std::string(trim(cell));
    if (!cell.empty() && !seen.insert(comparable_column(cell)).second)
      fail_in_table(flags, line, cat("two columns have the name ", quote(cell), "; rename one"));
  }
  return cells;
}

Row row_of(const ManifestFlags& flags, std::uint64_t line, const std::vector<std::string>& names,
           std::vector<std::string> cells) {
  const auto named = static_cast<std::size_t>(
      std::find_if_not(names.rbegin(), names.rend(), is_blank).base() - names.begin());
  const std::size_t found = cells.size();
  while (cells.size() > named && is_blank(cells.back())) cells.pop_back();
  if (cells.size() < named || cells.size() > names.size()) {
    fail_in_table(flags, line,
                  cat("it has ", found, " cells, but the header has ", names.size(), " (",
                      printable(join(names)).substr(0, 200),
                      "); make the header the first line, put a cell that holds the delimiter in double "
                      "quotes, or pass --delimiter"));
  }
  Row row = Row::object();
  for (std::size_t i = 0; i < cells.size(); ++i) {
    // pandas gives its index no name.
    if (!names[i].empty() || !is_blank(cells[i]))
      row[names[i].empty() ? cat("column_", i + 1) : names[i]] = std::move(cells[i]);
  }
  return row;
}

std::vector<std::string> words_in(const std::string& line, char delimiter) {
  std::vector<std::string> words(1);
  for (const char letter : line) {
    if (letter == ',' || letter == ';' || letter == '\t' || letter == delimiter) {
      words.emplace_back();
    } else if (letter != '"') {
      words.back() += letter;
    }
  }
  return words;
}

/// Returns the delimiter.
char read_delimited(const ManifestFlags& flags, Lines& lines, const IsHeader& is_header, const UseRow& use) {
  // Excel takes such a first line as the name of the delimiter.
  const bool names_delimiter = lines.text.size() == 5 && lower_case(lines.text).starts_with("sep=");
  const char named = names_delimiter ? lines.text[4] : flags.delimiter.size() == 1 ? flags.delimiter[0] : ',';
  if (names_delimiter && !lines.advance()) return named;
  lines.find([&](const std::string& line) { return is_header(words_in(line, named)); });
  const char delimiter = names_delimiter ? named : delimiter_of(flags, lines);
  CsvParser parser(flags, delimiter);
  std::vector<std::string> names;
  bool is_open_after_whole_row = false;
  do {
    // Many TSV files never quote, so a quote that one row opens would swallow the next rows.
    const bool looks_whole =
        delimiter == '\t' && names.size() > 1 && split(lines.text, '\t').size() == names.size();
    if (looks_whole && is_open_after_whole_row) {
      fail_in_table(
          flags, lines.number,
          "it looks like a row, but lies inside a quote that an earlier line opens; pass --no-quotes if "
          "quotes are plain text in this table, or else save it as CSV");
    }
    std::optional<CsvParser::Cells> row = parser.add_line(lines.number, lines.text);
    is_open_after_whole_row = !row && (looks_whole || is_open_after_whole_row);
    if (!row || std::ranges::all_of(row->cells, is_blank)) continue;
    if (names.empty()) {
      names = column_names(flags, row->line, std::move(row->cells));
    } else {
      use(row->line, row_of(flags, row->line, names, std::move(row->cells)));
    }
  } while (lines.advance());
  parser.finish();
  return delimiter;
}

}  // namespace

void fail_in_table(const ManifestFlags& flags, std::uint64_t line, const std::string& cause) {
  throw DataError(cat(printable(flags.path), ", line ", line, ": ", cause));
}

std::string comparable_column(std::string_view name) {
  std::string plain = lower_case(composed(std::string(trim(name))));
  std::ranges::replace_if(
      plain, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return plain;
}

TableKind read_table(const ManifestFlags& flags, const IsHeader& is_header, const UseRow& use) {
  if (flags.delimiter.size() > 1 && flags.delimiter != "tab" && flags.delimiter != "\\t")
    throw UsageError("--delimiter takes one character, or the word tab");
  Lines lines(flags);
  do {
    if (!lines.advance()) throw DataError(printable(flags.path) + ": the table is empty; check the file");
  } while (trim(lines.text).empty());
  // The header of a CSV file may start with "#" too, so comments are passed over only on the way to an
  // object.
  bool are_comments = true;
  lines.find([&](const std::string& line) {
    const bool is_first_object = are_comments && trim(line).starts_with('{');
    are_comments = are_comments && is_comment_or_blank(line);
    return is_first_object;
  });
  const std::string_view start = trim(lines.text);
  if (start == "[" || start.starts_with("[{"))
    fail_in_table(flags, lines.number,
                  "this is one JSON array; save it as JSON Lines, with one object on each line");
  if (!start.starts_with('{') && !lower_case(flags.path).ends_with(".jsonl"))
    return read_delimited(flags, lines, is_header, use) == ';' ? TableKind::semicolons
                                                               : TableKind::other_delimiter;
  read_json_lines(flags, lines, use);
  return TableKind::json_lines;
}

}  // namespace wds::cli
