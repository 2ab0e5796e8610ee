#include "cli/pack/columns.hpp"

#include <utf8.h>

#include <algorithm>
#include <set>

#include "cli/pack/pack.hpp"
#include "cli/pack/unicode.hpp"
#include "codec/formats.hpp"
#include "core/text.hpp"
#include "wds/core/warning.hpp"

namespace wds::cli {
namespace {

/// The name without an ending that says "path", or nothing if it has no such ending.
std::optional<std::string> without_path_ending(const std::string& name) {
  for (const std::string_view ending : {"file_name", "filename", "file_path", "filepath", "path", "file"}) {
    if (name == ending) return "";
    if (name.ends_with(cat("_", ending))) return name.substr(0, name.size() - ending.size() - 1);
  }
  return std::nullopt;
}

bool is_usual_for_paths(const std::string& name) {
  static const std::set<std::string> usual{"image", "img",   "image_name", "photo", "picture", "audio",
                                           "wav",   "video", "mask",       "depth", "fname",   "image_id"};
  return usual.contains(name) || without_path_ending(name);
}

/// pandas writes the integers of a column with a gap as "3.0".
std::optional<std::int64_t> whole_number(std::string_view text) {
  return parse_number<std::int64_t>(text.ends_with(".0") ? text.substr(0, text.size() - 2) : text);
}

/// What two spellings of one class have in common.
std::string comparable_class(const std::string& label) {
  return caseless(label.size() > 2 && label.ends_with('.') ? label.substr(0, label.size() - 1) : label);
}

bool looks_like_file(const std::string& text) {
  return !FileName(text).extension.empty() && text.find("://") == std::string::npos &&
         text.find_first_not_of("0123456789+-.eE") != std::string::npos;
}

}  // namespace

std::string Columns::text_in(std::uint64_t line, const Row& row, const std::string& column) const {
  const auto value = row.find(column);
  if (value == row.end() || value->is_null()) return {};
  if (value->is_structured())
    fail_in_table(flags_, line,
                  cat(quote(column), " is a list or an object; choose a column with one value in each row"));
  return value->is_string() ? value->get<std::string>() : encode_json(*value);
}

std::string Columns::label_in(std::uint64_t line, const Row& row, const std::string& column) const {
  return composed(std::string(trim(text_in(line, row, column))));
}

bool Columns::is_header(const std::vector<std::string>& words) const {
  std::set<std::string> names;
  for (const std::string& word : words) {
    // A row may hold a word such as "image" too, but beside the name of a file.
    if (is_image_field(FileName(trim(word)).extension)) return false;
    names.insert(comparable_column(word));
  }
  const auto is_there = [&](const std::string& name) {
    return name.empty() || names.contains(comparable_column(name));
  };
  return is_there(flags_.text_column) && is_there(flags_.class_column) &&
         (flags_.path_columns.empty() ? std::ranges::any_of(names, is_usual_for_paths)
                                      : std::ranges::all_of(flags_.path_columns, is_there));
}

void Columns::learn(std::uint64_t line, const Row& row) {
  if (first_line_ == 0) first_line_ = line;
  for (const auto& [name, value] : row.items()) {
    const auto [place, is_new] = by_name_.try_emplace(name, columns_.size());
    if (is_new) columns_.push_back({name});
    Column& column = columns_[place->second];
    if (!flags_.class_column.empty() && comparable_column(name) == comparable_column(flags_.class_column))
      learn_class(line, label_in(line, row, name));
    if (!value.is_string() || value.get_ref<const std::string&>().empty()) continue;
    const auto& text = value.get_ref<const std::string&>();
    if (!std::exchange(column.has_values, true)) column.looks_like_files = looks_like_file(text);
    column.types.learn(line, text);
  }
}

void Columns::learn_class(std::uint64_t line, const std::string& label) {
  constexpr std::size_t most_classes = 1'000'000;
  has_named_classes_ = has_named_classes_ || (!label.empty() && !whole_number(label));
  if (label.empty() || (!has_named_classes_ && labels_.size() >= most_classes)) return;
  const auto& [spelling, first_line] =
      labels_.try_emplace(comparable_class(label), label, line).first->second;
  const auto is_long = [](const std::string& name) { return utf8::distance(name.begin(), name.end()) > 1; };
  // Single letters may well be classes of their own.
  if (spelling != label && is_long(label) && is_long(spelling)) {
    fail_in_table(flags_, line,
                  cat("the class ", quote(label), " is spelled ", quote(spelling), " in line ", first_line,
                      "; spell both alike, or give them different names"));
  }
  ++rows_by_class_[label];
  if (spelling != label) labels_.try_emplace(label + '\0', label, line);
  if (labels_.size() > most_classes)
    fail_in_table(flags_, line, "there are over a million classes; use --text-column");
}

const Columns::Column& Columns::named(const std::string& name, const char* flag) const {
  std::vector<std::string> names;
  for (const Column& column : columns_) {
    if (comparable_column(column.name) == comparable_column(name)) return column;
    names.push_back(quote(column.name));
  }
  throw UsageError(
      cat(printable(flags_.path), " has no column ", quote(name), " for ", flag, "; it has ", join(names)));
}

void Columns::choose_paths() {
  std::vector<std::string> chosen;
  for (const std::string& name : flags_.path_columns) chosen.push_back(named(name, "--path-column").name);
  std::vector<std::string> all;
  for (const Column& column : columns_) {
    const bool is_free = flags_.path_columns.empty() && column.name != text_ && column.name != class_;
    if (is_free && column.looks_like_files && is_usual_for_paths(comparable_column(column.name)))
      chosen.push_back(column.name);
    all.push_back(quote(column.name));
  }
  if (chosen.empty()) {
    fail_in_table(flags_, first_line_,
                  cat("no column has both a usual name, such as file_name or path, and a file's name with an "
                      "extension; "
                      "check that the header is the first line, or pass one of these as --path-column: ",
                      join(all)));
  }
  // The column with the plainest name gives the key and the plain field, wherever it stands.
  const auto rank = [](const std::string& name) {
    const std::string plain = comparable_column(name);
    const std::string rest = without_path_ending(plain).value_or(plain);
    return rest.empty() ? 0 : rest == "mask" || rest == "depth" || !is_usual_for_paths(rest) ? 2 : 1;
  };
  if (flags_.path_columns.empty()) std::ranges::stable_sort(chosen, {}, rank);
  std::set<std::string> prefixes;
  for (const std::string& name : chosen) {
    std::string prefix = without_path_ending(comparable_column(name)).value_or("");
    if (prefix.empty()) prefix = comparable_column(name);
    std::ranges::replace_if(
        prefix, [](char letter) { return letter == '.' || letter == '/' || letter == ';'; }, '_');
    if (parse_number<std::uint64_t>(prefix)) prefix.insert(0, "column_");
    paths_.push_back({name, paths_.empty() ? "" : prefix + "."});
    if (!prefixes.insert(paths_.back().prefix).second)
      throw UsageError(
          cat("two columns would give the field ", quote(prefix), "; rename one, or pass --path-column"));
  }
}

void Columns::settle(TableKind kind, const std::string& classes_file) {
  if (first_line_ == 0)
    throw DataError(printable(flags_.path) + ": the table has no rows below its header; check the file");
  if (!flags_.text_column.empty()) text_ = named(flags_.text_column, "--text-column").name;
  if (!flags_.class_column.empty()) class_ = named(flags_.class_column, "--class-column").name;
  choose_paths();
  for (Column& column : columns_) {
    const bool is_path = std::ranges::count(paths_, column.name, &PathColumn::name) > 0;
    column.goes_to_json = !is_path && column.name != text_ && column.name != class_;
    if (column.goes_to_json) others_.push_back(column.name);
  }
  settle_types(kind);
  settle_classes(classes_file);
}

void Columns::settle_types(TableKind kind) {
  std::set<std::string> kept;
  for (const std::string& name : flags_.kept_texts) kept.insert(named(name, "--keep-text").name);
  if (kind == TableKind::json_lines) return;
  for (const std::string& name : others_) {
    if (!kept.contains(name)) columns_[by_name_.at(name)].types.settle(flags_, name, kind);
  }
}

void Columns::settle_classes(const std::string& classes_file) {
  if (class_.empty() && !classes_file.empty()) throw UsageError("--classes needs --class-column; add that");
  std::vector<std::string> names;
  std::vector<std::string> words;
  for (const auto& [name, rows] : rows_by_class_) {
    if (has_named_classes_ || !classes_file.empty()) names.push_back(name);
    if (!whole_number(name)) words.push_back(name);
  }
  // One such word would turn all the numbers into names, and so give them other numbers.
  if (classes_file.empty() && !words.empty() && words.size() < names.size() &&
      std::ranges::all_of(words, means_missing)) {
    fail_in_table(flags_, labels_.at(comparable_class(words[0])).second,
                  cat("the classes are numbers, but it has ", quote(words[0]), " in ", quote(class_),
                      "; add its class, remove the row, or list all names for --classes"));
  }
  has_named_classes_ = !names.empty();
  classes_ = ClassNumbers(names, classes_file);
  std::vector<std::string> single;
  for (const auto& [name, rows] : rows_by_class_) {
    if (has_named_classes_ && rows == 1 && single.size() < 10) single.push_back(quote(name));
  }
  if (!single.empty())
    warn(cat("only one row has each of the classes ", join(single), "; check their spelling"));
}

std::string Columns::json_of(const Row& row) const {
  std::vector<std::string> members;
  for (const auto& [name, cell] : row.items()) {
    const Column& column = columns_[by_name_.at(name)];
    if (!column.goes_to_json) continue;
    const Value value = cell.is_string() ? Value(column.types.value_of(cell.get<std::string>())) : cell;
    members.push_back(cat(encode_json(name), ":", encode_json(value)));
  }
  return cat("{", join(members, ","), "}");
}

std::map<std::string, std::string> Columns::fields_of(std::uint64_t line, const Row& row) const {
  std::map<std::string, std::string> fields;
  if (!text_.empty()) {
    if (!row.contains(text_))
      fail_in_table(flags_, line, cat("it has no ", quote(text_), "; add it, or remove the row"));
    fields["txt"] = text_in(line, row, text_);
  }
  if (!class_.empty()) {
    const std::string label = label_in(line, row, class_);
    if (label.empty())
      fail_in_table(flags_, line, cat("it has no class in ", quote(class_), "; add one, or remove the row"));
    fields["cls"] = has_named_classes_ ? cat(classes_.of(label)) : cat(whole_number(label).value_or(0));
  }
  if (!others_.empty()) fields["json"] = json_of(row);
  return fields;
}

}  // namespace wds::cli
