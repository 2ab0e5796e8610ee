#include "cli/pack/folder_listing.hpp"

#include <algorithm>
#include <filesystem>

#include "cli/pack/pack.hpp"
#include "core/text.hpp"
#include "format/tar/member_name.hpp"
#include "wds/core/warning.hpp"

namespace wds::cli {
namespace {

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool is_table(const std::string& file) {
  const std::string extension = FileName(file).extension;
  return is_among(std::string_view(extension).substr(0, extension.find('.')),
                  {"csv", "tsv", "jsonl", "ndjson", "parquet", "xls", "xlsx", "ods"});
}

bool is_document(const std::string& file) {
  return is_table(file) || is_among(FileName(file).extension,
                                    {"txt", "md", "rst", "json", "yaml", "yml", "ini", "log", "py", "sh"});
}

bool is_readme(const std::string& file) {
  const std::string name = lower_case(file.substr(file.rfind('/') + 1));
  return is_among(name.substr(0, name.find('.')), {"readme", "license", "licence", "copying"}) &&
         is_document(file);
}

/// Following a link to a folder that holds it would list the same files without end.
bool leads_back(const std::filesystem::path& link) {
  for (std::filesystem::path above = link.parent_path(); above.has_relative_path();
       above = above.parent_path()) {
    if (std::filesystem::equivalent(above, link)) return true;
  }
  return false;
}

/// Whether it is a shard, an index or a list of classes that an earlier run has written.
bool is_earlier_output(const std::string& path, const std::string& name) {
  for (const std::string_view ending : {"index.json", "classes.json", "index.offsets"}) {
    if (path.ends_with(ending))
      return std::filesystem::is_directory(path.substr(0, path.size() - ending.size()) + "index.offsets");
  }
  const bool is_tar = name.find(".tar") != std::string::npos || name.ends_with(".tgz");
  return is_tar && std::filesystem::exists(index_beside(path));
}

}  // namespace

void LeftOut::add(const std::string& file) {
  constexpr std::size_t most_named = 10;
  ++count_;
  first_.insert(quote(file));
  if (first_.size() > most_named) first_.erase(std::prev(first_.end()));
}

void LeftOut::warn_if_any(const std::string& advice) const {
  if (count_ == 0) return;
  warn(cat("leaving out ", reason_, ": ", join(first_),
           count_ > first_.size() ? cat(" and ", count_ - first_.size(), " more") : "",
           advice.empty() ? "" : "; ", advice));
}

FolderListing::FolderListing(const std::filesystem::path& folder, Output& output)
    : files_(output.temp_folder()) {
  walk(folder, output);
  each_group_with_strays([&](const std::vector<std::string>& group) {
    if (std::ranges::all_of(group, is_readme)) return;
    ++groups_;
    document_groups_ += std::ranges::all_of(group, is_document) ? 1 : 0;
    table_groups_ += std::ranges::all_of(group, is_table) ? 1 : 0;
  });
  LeftOut tables("tables");
  LeftOut notes("texts that belong to no sample");
  each_group_with_strays([&](const std::vector<std::string>& group) {
    if (!is_stray(group)) return;
    for (const std::string& file : group) (is_table(file) ? tables : notes).add(file);
  });
  tables.warn_if_any("to take captions or labels from one, pass it as --manifest");
  notes.warn_if_any("to use what they say, make a table of it for --manifest");
}

void FolderListing::walk(const std::filesystem::path& folder, Output& output) {
  namespace fs = std::filesystem;
  LeftOut unusable("entries that have no extension, are no files, or lie in a folder named like __this__");
  LeftOut earlier("shards and indexes that were written before");
  const std::string root = (fs::absolute(folder) / "").string();
  for (fs::recursive_directory_iterator entry(root, fs::directory_options::follow_directory_symlink), end;
       entry != end; ++entry) {
    const std::string& path = entry->path().native();
    const std::string relative = path.substr(root.size());
    const std::string name = relative.substr(relative.rfind('/') + 1);
    if (name.starts_with('.') || name == "__MACOSX" || lower_case(name) == "thumbs.db") {
      entry.disable_recursion_pending();
    } else if (is_earlier_output(path, name)) {
      entry.disable_recursion_pending();
      earlier.add(relative);
    } else if (entry->is_directory()) {
      if (!entry->is_symlink() || !leads_back(entry->path())) continue;
      entry.disable_recursion_pending();
      unusable.add(relative);
    } else if (const auto member = parse_member_name(relative);
               !member || !entry->is_regular_file() || name.ends_with('.')) {
      unusable.add(relative);
    } else if (output.accept_input(path, entry->is_symlink())) {
      files_.add(cat(member->key, '\0', relative.substr(member->key.size())), {});
    }
  }
  unusable.warn_if_any();
  earlier.warn_if_any();
}

// A text with no companion is a sample only where such texts are what the folder mostly holds.
bool FolderListing::is_stray(const std::vector<std::string>& group) const {
  return std::ranges::all_of(group, is_readme) ||
         (2 * table_groups_ <= groups_ && std::ranges::all_of(group, is_table)) ||
         (2 * document_groups_ <= groups_ && std::ranges::all_of(group, is_document));
}

void FolderListing::each_group_with_strays(const std::function<void(const std::vector<std::string>&)>& use) {
  std::vector<std::string> group;
  std::string start;
  files_.each([&](const std::string& key, const Record& /*nothing*/) {
    const std::size_t cut = key.find('\0');
    if (key.compare(0, cut, start) != 0 && !group.empty()) use(std::exchange(group, {}));
    start = key.substr(0, cut);
    group.push_back(start + key.substr(cut + 1));
  });
  if (!group.empty()) use(group);
}

void FolderListing::each_group(const std::function<void(const std::vector<std::string>&)>& use) {
  each_group_with_strays([&](const std::vector<std::string>& group) {
    if (!is_stray(group)) use(group);
  });
}

}  // namespace wds::cli
