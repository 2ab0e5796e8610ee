// Makes one sample of each row of a table.

#include <algorithm>
#include <filesystem>

#include "cli/pack/columns.hpp"
#include "cli/pack/pack.hpp"
#include "cli/pack/sorter.hpp"
#include "cli/pack/unicode.hpp"
#include "codec/formats.hpp"
#include "core/text.hpp"
#include "format/tar/member_name.hpp"
#include "wds/core/warning.hpp"

namespace wds::cli {
namespace {

/// Finds the files that a table names, also if it was written on a system that uses backslashes and ignores
/// case.
class FileFinder {
 public:
  explicit FileFinder(const std::filesystem::path& folder)
      : root_(std::filesystem::canonical(folder)),
        as_given_(std::filesystem::absolute(folder).lexically_normal()) {}

  /// The path relative to the folder, or nothing if it leads outside.
  std::optional<std::string> inside(const std::string& cell) const {
    const std::filesystem::path path = std::filesystem::path(cell).lexically_normal();
    for (const std::filesystem::path& root : {root_, as_given_}) {
      const std::string relative = path.is_absolute() ? path.lexically_relative(root) : path;
      if (relative != ".." && !relative.starts_with("../")) return relative;
    }
    return std::nullopt;
  }

  std::optional<StoredField> file_at(const std::string& relative) const {
    return StoredField::of_file({}, root_ / relative);
  }

  /// The path with each component spelled as on the disk, where just one differs from it only in case, in its
  /// Unicode form or by an extension.
  std::string as_on_disk(const std::string& relative) {
    std::filesystem::path found;
    for (const std::string_view part : split(relative, '/')) {
      const auto [folder, is_new] = spellings_.try_emplace(found);
      std::error_code missing;
      for (const auto& entry : is_new ? std::filesystem::directory_iterator(root_ / found, missing)
                                      : std::filesystem::directory_iterator()) {
        const std::string name = entry.path().filename();
        folder->second.emplace(caseless(name), name);
        if (FileName(name).stem != name) folder->second.emplace(caseless(FileName(name).stem), name);
      }
      const std::string plain = caseless(std::string(part));
      found /= folder->second.count(plain) == 1 ? folder->second.find(plain)->second : std::string(part);
    }
    return found;
  }

 private:
  std::filesystem::path root_;
  std::filesystem::path as_given_;
  std::map<std::string, std::multimap<std::string, std::string>>
      spellings_;  // Only of folders where a file was missed.
};

/// Turns rows into records of a line's number and its sample's fields.
class RowPacker {
 public:
  RowPacker(const PackFlags& flags, const Columns& columns, Output& output)
      : flags_(flags), columns_(columns), output_(output), finder_(flags.folder) {}

  /// Returns the sample's key, or nothing if a file is missing.
  std::optional<std::string> add_fields(std::uint64_t line, const Row& row, Record& record) {
    std::map<std::string, std::string> from_columns = columns_.fields_of(line, row);
    std::optional<std::string> key;
    const std::uint64_t missing_before = missing;
    for (const Columns::PathColumn& column : columns_.paths()) {
      const std::string cell = columns_.text_in(line, row, column.name);
      if (trim(cell).empty() && !column.prefix.empty()) continue;
      std::string relative;
      std::optional<StoredField> file = find(line, column.name, cell, relative);
      if (!file) continue;
      const FileName name(relative);
      if (name.extension.empty())
        fail(line, cat(quote(cell), " has no extension, which would name its field; give the file one"));
      file->name = column.prefix + name.extension;
      // A file of JSON or text must make way for the columns that go to that field.
      if (from_columns.contains(file->name)) file->name.insert(0, "file.");
      if (!output_.accept_input(file->path))
        fail(line, quote(cell) + " is one of the files to be written; choose another pattern");
      if (!key) key = FileName::key_of(name.stem);
      file->add_to(record);
    }
    if (missing > missing_before || !key) return std::nullopt;
    for (auto& [name, data] : from_columns) StoredField{name, std::move(data)}.add_to(record);
    return parse_member_name(*key + ".x") ? *key
                                          : "files/" + *key;  // A folder such as "__a__" would be left out.
  }

  std::uint64_t missing = 0;

 private:
  [[noreturn]] void fail(std::uint64_t line, const std::string& cause) const {
    fail_in_table(flags_.manifest, line, cause);
  }

  std::optional<StoredField> find(std::uint64_t line, const std::string& column, const std::string& cell,
                                  std::string& relative) {
    std::string plain(trim(cell));
    std::ranges::replace(plain, '\\', '/');
    const std::optional<std::string> inside = finder_.inside(plain);
    if (!inside) {
      fail(line, cat(quote(cell), " lies outside ", printable(flags_.folder),
                     "; name a DIR that holds all the files"));
    }
    std::optional<StoredField> file;
    const auto try_path = [&](const std::string& path) {
      relative = path;
      file = path.find('\0') == std::string::npos ? finder_.file_at(path) : std::nullopt;
      return file.has_value();
    };
    if (try_path(finder_.inside(cell).value_or(*inside)) || try_path(*inside) ||
        try_path(finder_.as_on_disk(*inside)))
      return file;
    ++missing;
    warn(cat(printable(flags_.manifest.path), ", line ", line, ": ",
             plain.empty()
                 ? cat(quote(column), " is empty")
                 : cat("there is no file '", printable(cell), "', from the column ", quote(column))));
    return std::nullopt;
  }

  const PackFlags& flags_;
  const Columns& columns_;
  Output& output_;
  FileFinder finder_;
};

}  // namespace

Output::Description add_manifest(const PackFlags& flags, Output& output, SampleStore& store) {
  if (!output.accept_input(flags.manifest.path))
    throw UsageError(printable(flags.manifest.path) +
                     " is one of the files to be written; choose another pattern");
  Columns columns(flags.manifest);
  Sorter rows(output.temp_folder());
  const TableKind kind = read_table(
      flags.manifest, [&](const std::vector<std::string>& names) { return columns.is_header(names); },
      [&](std::uint64_t line, const Row& row) {
        columns.learn(line, row);
        rows.add(Sorter::key_of(line), Record().add(line).add(encode_json(row)));
      });
  columns.settle(kind, flags.classes);

  RowPacker packer(flags, columns, output);
  Sorter by_key(output.temp_folder());
  rows.each([&](const std::string& /*order*/, Record row) {
    const std::uint64_t line = row.take_number();
    Record sample;
    sample.add(line);
    const Row cells = decode_json(Bytes::copy_of(row.take_text()), {}).ordered_json();
    if (auto key = packer.add_fields(line, cells, sample)) by_key.add(std::move(*key), sample);
  });
  if (packer.missing > 0) {
    throw NotFoundError(
        cat(printable(flags.manifest.path), ": nothing was written, since files are missing from ",
            printable(flags.folder), " (", packer.missing,
            " in all, listed above); check that the paths are relative to it, remove those rows, or "
            "choose the columns with --path-column"));
  }

  // Several rows may name one file, as when a picture has five captions.
  Sorter by_line(output.temp_folder());
  each_with_unique_key(by_key, repeated_key, [&](const std::string& key, Record sample) {
    const std::uint64_t line = sample.take_number();
    by_line.add(Sorter::key_of(line) + key, sample);
  });
  by_line.each([&](const std::string& line_and_key, Record sample) {
    const std::size_t key_start = Sorter::key_of(sample.take_number()).size();
    std::vector<StoredField> fields;
    while (!sample.is_used_up()) fields.push_back(StoredField::taken_from(sample));
    store.add(line_and_key.substr(key_start), fields);
  });
  return {columns.classes(), columns.others()};
}

}  // namespace wds::cli
