// Makes samples of the files in a folder, by their names alone.

#include <algorithm>
#include <filesystem>

#include "cli/pack/folder_listing.hpp"
#include "cli/pack/pack.hpp"
#include "core/text.hpp"

namespace wds::cli {
namespace {

using Group = std::vector<std::string>;

std::string top_folder(const std::string& file) {
  const std::size_t slash = file.find('/');
  return slash == std::string::npos ? "" : file.substr(0, slash);
}

struct TopFolders {
  std::vector<std::string> names;
  bool look_like_classes = false;
  bool would_without_loose_files = false;
};

/// Several folders whose files have no companions, such as a label or a caption, look like classes.
TopFolders survey_top_folders(FolderListing& listing) {
  std::set<std::string> names;
  std::uint64_t stems = 0;
  std::uint64_t inside = 0;
  std::uint64_t outside = 0;
  listing.each_group([&](const Group& group) {
    const std::string folder = top_folder(group[0]);
    (folder.empty() ? outside : inside) += group.size();
    if (folder.empty()) return;
    names.insert(folder);
    std::set<std::string> own;
    for (const std::string& file : group) own.insert(FileName(file).stem);
    stems += own.size();
  });
  const bool are_single = names.size() >= 2 && 10 * stems > 9 * inside;
  return {{names.begin(), names.end()},
          are_single && outside < names.size(),
          are_single && outside >= names.size()};
}

/// Folders such as "images" and "masks", or "train" and "test", hold single files too, but are no classes.
void refuse_false_classes(const std::vector<std::string>& names) {
  const auto count_among = [&](const std::set<std::string>& words) {
    return std::ranges::count_if(names,
                                 [&](const std::string& name) { return words.contains(lower_case(name)); });
  };
  const bool are_splits =
      count_among({"train", "training", "val", "valid", "validation", "test", "dev"}) >= 2;
  if (!are_splits && count_among({"images", "imgs", "masks", "labels", "annotations", "captions"}) < 2)
    return;
  throw UsageError(
      cat("the folders ", quote(join(names)), " do not look like classes; ",
          are_splits ? "pack each by itself" : "pair their files in a table, and pass it as --manifest",
          ", or pass --layout classes or --layout samples"));
}

/// A sample's record holds its class's number or "", and then for each field its name and its file.
void add_by_class(FolderListing& listing, const ClassNumbers& classes, Sorter& by_key) {
  LeftOut outside("files that are in no class's folder");
  listing.each_group([&](const Group& group) {
    for (const std::string& file : group) {
      const FileName name(file);
      if (top_folder(file).empty()) {
        outside.add(file);
      } else if (name.extension == "cls") {
        throw UsageError(quote(file) + " would be replaced by its folder's class; use --layout samples");
      } else {
        by_key.add(FileName::key_of(name.stem),
                   Record().add(cat(classes.of(top_folder(file)))).add(name.extension).add(file));
      }
    }
  });
  outside.warn_if_any();
}

/// In "a.seg.png" the middle part may name a field of the sample "a", but in "IMG 2021.03.04.jpg" it is part
/// of the sample's name. It is a field if several samples have it, and either most do or it stands beside a
/// plainer name.
class MiddleParts {
 public:
  MiddleParts(FolderListing& listing, std::string rule) : rule_(std::move(rule)) {
    constexpr std::size_t most_tracked = 100'000;
    listing.each_group([&](const Group& group) {
      std::set<std::string> bases;
      std::set<std::pair<std::string, std::string>> held;
      for (const Reading& reading : readings(group)) {
        bases.insert(reading.base);
        if (!reading.middle.empty() && !starts_with_number(reading.middle))
          held.emplace(reading.middle, reading.base);
      }
      samples_ += bases.size();
      for (const auto& [middle, base] : held) {
        if (holders_.size() < most_tracked || holders_.contains(middle)) ++holders_[middle];
      }
    });
  }

  /// The group's samples, by their stems, each with its files by field.
  std::map<std::string, std::map<std::string, std::string>> samples_in(const Group& group) const {
    std::map<std::string, std::map<std::string, std::string>> samples;
    for (const Reading& reading : readings(group)) {
      const bool is_field = names_a_field(reading);
      const std::string field = cat(is_field ? reading.middle + "." : "", reading.name.extension);
      const auto [other, is_new] =
          samples[is_field ? reading.base : reading.name.stem].emplace(field, reading.file);
      if (!is_new) {
        throw DataError(cat(quote(reading.file), " and ", quote(other->second),
                            " would be the same field of one sample; rename one"));
      }
    }
    return samples;
  }

 private:
  struct Reading {
    std::string file;
    FileName name;
    std::string
        base;  ///< The shortest start of the stem that is another file's stem, or else up to the first dot.
    std::string middle;  ///< What follows the base in the stem, in lower case.
    bool has_companion;  ///< Whether the base is another file's stem.
  };

  static bool starts_with_number(const std::string& middle) {
    return std::min(middle.find('.'), middle.size()) <= middle.find_first_not_of("0123456789");
  }

  std::vector<Reading> readings(const Group& group) const {
    std::vector<Reading> all;
    std::set<std::string, std::less<>> stems;
    for (const std::string& file : group)
      stems.insert(all.emplace_back(Reading{file, FileName(file), {}, {}, false}).name.stem);
    for (Reading& reading : all) {
      const std::string& stem = reading.name.stem;
      const std::size_t first_dot = stem.find('.', stem.rfind('/') + 1);
      std::size_t dot = first_dot;
      while (dot != std::string::npos && !stems.contains(std::string_view(stem).substr(0, dot)))
        dot = stem.find('.', dot + 1);
      reading.has_companion = dot != std::string::npos;
      if (!reading.has_companion || rule_ == "fields") dot = first_dot;
      reading.base = stem.substr(0, dot);
      if (dot != std::string::npos) reading.middle = lower_case(stem.substr(dot + 1));
    }
    return all;
  }

  bool names_a_field(const Reading& reading) const {
    if (reading.middle.empty() || rule_ != "auto") return !reading.middle.empty() && rule_ == "fields";
    const auto found = holders_.find(reading.middle);
    const std::uint64_t holders = found == holders_.end() ? 0 : found->second;
    if (holders >= 2 && (reading.has_companion || 2 * holders >= samples_)) return true;
    if (!reading.has_companion) return false;
    if (holders == samples_) return true;
    throw DataError(cat(quote(reading.file), " may be a sample of its own, or the field ",
                        quote(cat(reading.middle, ".", reading.name.extension)), " of the sample ",
                        quote(reading.base),
                        "; pass --dots names for the first, or --dots fields for the second"));
  }

  std::string rule_;
  std::uint64_t samples_ = 0;
  std::map<std::string, std::uint64_t> holders_;
};

void add_by_base_name(FolderListing& listing, const std::string& dots, Sorter& by_key) {
  const MiddleParts middles(listing, dots);
  listing.each_group([&](const Group& group) {
    for (const auto& [stem, files] : middles.samples_in(group)) {
      Record record;
      record.add("");
      for (const auto& [field, file] : files) record.add(field).add(file);
      by_key.add(FileName::key_of(stem), record);
    }
  });
}

}  // namespace

Output::Description add_folder(const PackFlags& flags, Output& output, SampleStore& store) {
  FolderListing listing(flags.folder, output);
  TopFolders folders = flags.layout == "samples" ? TopFolders() : survey_top_folders(listing);
  const bool by_class = flags.layout == "classes" || folders.look_like_classes;
  if (flags.layout == "auto" && by_class) refuse_false_classes(folders.names);
  if (!by_class && folders.would_without_loose_files) {
    throw UsageError(
        printable(flags.folder) +
        " has folders that look like classes, but files lie beside them; pass --layout classes to "
        "leave those files out, or --layout samples to pack all files with no class");
  }
  if (!by_class && !flags.classes.empty())
    throw UsageError("--classes needs --layout classes or --class-column");
  const ClassNumbers classes = by_class ? ClassNumbers(folders.names, flags.classes) : ClassNumbers();
  Sorter by_key(output.temp_folder());
  by_class ? add_by_class(listing, classes, by_key) : add_by_base_name(listing, flags.dots, by_key);

  const std::string root = (std::filesystem::canonical(flags.folder) / "").string();
  const auto renamed = [](const std::string& key, std::size_t nth) {
    return key + std::string(nth - 1, '_');
  };
  each_with_unique_key(by_key, renamed, [&](const std::string& key, Record record) {
    std::vector<StoredField> fields;
    if (const std::string_view label = record.take_text(); !label.empty())
      fields.push_back({"cls", std::string(label)});
    while (!record.is_used_up()) {
      const std::string field(record.take_text());
      const std::string path = cat(root, record.take_text());
      std::optional<StoredField> file = StoredField::of_file(field, path);
      if (!file)
        throw NotFoundError(printable(path) + " has vanished while it was being packed; run this again");
      fields.push_back(std::move(*file));
    }
    store.add(key, fields);
  });
  return {.classes = classes.names()};
}

}  // namespace wds::cli
