#include "cli/pack/classes.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/pack/unicode.hpp"
#include "io/stores/stored_files.hpp"
#include "io/url.hpp"

namespace wds::cli {
namespace {

using ClassNames = std::vector<std::string>;

/// The names in a JSON list of texts, and none for any other file.
ClassNames names_in(const std::optional<std::string>& text) {
  const nlohmann::json list = nlohmann::json::parse(text.value_or(""), nullptr, false);
  ClassNames names;
  if (!list.is_array()) return names;
  for (const nlohmann::json& name : list) {
    if (!name.is_string()) return {};
    names.push_back(composed(name.get<std::string>()));
  }
  return names;
}

}  // namespace

ClassNumbers::ClassNumbers(const ClassNames& found, const std::string& file) {
  std::set<std::string> in_data;
  for (const std::string& name : found) in_data.insert(composed(name));
  names_ = file.empty() ? ClassNames(in_data.begin(), in_data.end()) : names_in(Opener({}).read_whole(file));
  if (!file.empty() && names_.empty())
    throw DataError(printable(file) + R"(: not a JSON list of names; write it like ["cat", "dog"])");
  for (std::size_t number = 0; number < names_.size(); ++number) numbers_.emplace(names_[number], number);
  for (const std::string& name : in_data) {
    if (!numbers_.contains(name))
      throw DataError(cat(printable(file), " lacks the class ", quote(name), "; add it"));
  }
}

std::size_t ClassNumbers::of(const std::string& name) const { return numbers_.at(composed(name)); }

std::string classes_beside(const std::string& index) {
  const std::string name = file_name(index);
  return sibling(index, name.substr(0, name.rfind("index.json")) + "classes.json");
}

void require_same_numbers_as_neighbours(const ClassNames& classes, const std::string& url,
                                        const IoOptions& io) {
  if (classes.empty() || url.empty()) return;
  const std::string folder = sibling(url, "");
  for (const std::string& other : list_stored(folder.empty() ? "./" : folder, io)) {
    if (!other.ends_with(".classes.json") || file_name(other) == file_name(url)) continue;
    const ClassNames theirs = names_in(read_stored(other, io));
    for (std::size_t number = 0; number < theirs.size(); ++number) {
      const auto own = std::ranges::lower_bound(classes, theirs[number]);
      if (own == classes.end() || *own != theirs[number] || std::cmp_equal(own - classes.begin(), number))
        continue;
      throw UsageError(cat("the class ", quote(*own), " would get the number ", own - classes.begin(),
                           ", but has ", number, " in ", shown(other),
                           "; pass that file as --classes, or write an unrelated dataset to another folder"));
    }
  }
}

ClassNames classes_of(const NotesByIndex& indexes, const IoOptions& io) {
  ClassNames longest;
  std::string source;
  for (const auto& [index, notes] : indexes) {
    if (!file_name(index).ends_with("index.json")) continue;
    const std::string url = classes_beside(index);
    ClassNames names;
    try {
      names = names_in(Opener(io).read_if_present(url));
    } catch (const IoError&) {  // Some servers refuse every file but the shards.
    }
    const auto [own, other] = std::ranges::mismatch(names, longest);
    if (own != names.end() && other != longest.end()) {
      throw DataError(cat("one number is the class ", quote(*own), " in ", shown(url), " and ", quote(*other),
                          " in ", shown(source),
                          "; reshard each by itself, or pack both with the same --classes"));
    }
    if (names.size() > longest.size()) std::tie(longest, source) = std::pair(names, url);
  }
  return longest;
}

}  // namespace wds::cli
