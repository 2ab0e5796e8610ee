#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/even_shards.hpp"
#include "format/archive_writer.hpp"
#include "format/index_file.hpp"
#include "format/member_name.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"
#include "wds/io/files.hpp"

namespace wds::cli {
namespace {

namespace fs = std::filesystem;

struct Packable {
  std::map<std::string, std::string> files;  // by field
  std::optional<std::size_t> label;
};
using Packables = std::map<std::string, Packable>;  // by key

/// The files below `folder`, relative to it and sorted, without hidden ones.
std::vector<std::string> files_below(const fs::path& folder) {
  if (!fs::is_directory(folder))
    throw NotFoundError(printable(folder.string()) + ": not a folder; check the path");
  std::vector<std::string> files;
  std::vector<std::string> left_out;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink), end;
       entry != end; ++entry) {
    const std::string name = entry->path().filename();
    const std::string relative = entry->path().lexically_relative(folder);
    if (name.starts_with('.') || name == "__MACOSX" || lower_case(name) == "thumbs.db") {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory()) {
      (entry->is_regular_file() && parse_member_name(relative) ? files : left_out).push_back(relative);
    }
  }
  std::sort(files.begin(), files.end());
  if (!left_out.empty()) {
    warn(cat("leaving out ", left_out.size(), " entries that have no extension or are no files, such as ",
             quote(*std::min_element(left_out.begin(), left_out.end()))));
  }
  return files;
}

Packables by_base_name(const std::vector<std::string>& files) {
  Packables samples;
  for (const std::string& file : files) {
    const MemberName name = parse_member_name(file).value();
    const auto [other, fresh] = samples[std::string(name.key)].files.emplace(name.field, file);
    if (!fresh)
      throw DataError(cat(quote(file), " and ", quote(other->second),
                          " would be the same field of one sample; rename one"));
  }
  return samples;
}

/// Each file is a sample, so its name may hold any dots.
Packables by_class(const std::vector<std::string>& files, std::vector<std::string>& classes) {
  std::set<std::string> folders;
  for (const std::string& file : files) {
    if (file.find('/') != std::string::npos) folders.insert(file.substr(0, file.find('/')));
  }
  classes.assign(folders.begin(), folders.end());
  Packables samples;
  for (const std::string& file : files) {
    if (file.find('/') == std::string::npos) {
      warn(cat("leaving out ", quote(file), ", which is in no class's folder"));
      continue;
    }
    std::string key = file.substr(0, file.rfind('.'));
    std::replace(key.begin() + static_cast<std::ptrdiff_t>(key.rfind('/')), key.end(), '.', '_');
    while (samples.contains(key)) key += '_';
    const std::string field = lower_case(file.substr(file.rfind('.') + 1));
    if (field == "cls")
      throw UsageError(quote(file) + " would be replaced by its folder's class; use --layout samples");
    const auto label =
        std::lower_bound(classes.begin(), classes.end(), file.substr(0, file.find('/'))) - classes.begin();
    samples[key] = {{{field == "jpeg" ? "jpg" : field, file}}, static_cast<std::size_t>(label)};
  }
  return samples;
}

/// Several folders whose files have no companions, such as a label or a caption.
bool looks_like_classes(const std::vector<std::string>& files) {
  std::set<std::string> folders;
  std::set<std::string> stems;
  std::size_t inside = 0;
  for (const std::string& file : files) {
    if (file.find('/') == std::string::npos) continue;
    folders.insert(file.substr(0, file.find('/')));
    stems.insert(file.substr(0, file.rfind('.')));
    ++inside;
  }
  return folders.size() >= 2 && 10 * stems.size() > 9 * inside && files.size() - inside < folders.size();
}

void write_class_names(const std::vector<std::string>& classes, const OutputFlags& output) {
  const std::string first = ShardWriter(output.pattern).name(0);
  if (!local_path(first)) return;
  const std::string index = index_name_for(first);
  const std::string path = sibling(first, index.substr(0, index.rfind("index.json")) + "classes.json");
  if (!output.writer.write.overwrite && fs::exists(path))
    throw IoError(printable(path) + " exists; move it, or add --overwrite");
  write_atomically(
      path, nlohmann::json(classes).dump(1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
  print(cat(printable(path), ": ", classes.size(),
            " classes, one for each folder, in the order of their numbers"));
}

}  // namespace

int pack(const PackFlags& flags) {
  const fs::path folder = flags.folder;
  const std::vector<std::string> files = files_below(folder);
  std::vector<std::string> inputs;
  inputs.reserve(files.size());
  for (const std::string& file : files) inputs.push_back(fs::absolute(folder / file));
  prepare_output(flags.output, inputs);
  std::vector<std::string> classes;
  const bool labelled = flags.layout == "classes" || (flags.layout == "auto" && looks_like_classes(files));
  const Packables samples = labelled ? by_class(files, classes) : by_base_name(files);

  Inventory inventory;
  std::vector<const Packables::value_type*> in_order;
  for (const auto& entry : samples) {
    const auto& [key, sample] = *in_order.emplace_back(&entry);
    std::uint64_t bytes = sample.label ? bytes_in_tar(key.size() + 4, 1) : 0;
    for (const auto& [field, file] : sample.files)
      bytes += bytes_in_tar(key.size() + 1 + field.size(), fs::file_size(folder / file));
    inventory.add(bytes);
  }
  Opener opener({.limits = {.unpacked_bytes = Limits().member_bytes}});
  const auto sample_at = [&](std::uint64_t i) {
    const auto& [key, packable] = *in_order[i];
    Sample sample{.key = key};
    for (const auto& [field, file] : packable.files)
      sample.fields.set(field, Bytes::copy_of(opener.read_whole(fs::absolute(folder / file))));
    if (packable.label) sample.fields.set("cls", Bytes::copy_of(cat(*packable.label)));
    return sample;
  };
  if (labelled && !samples.empty()) write_class_names(classes, flags.output);
  write_even_shards(inventory, sample_at, flags.output);
  return 0;
}

}  // namespace wds::cli
