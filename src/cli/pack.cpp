#include "cli/pack.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/report.hpp"
#include "cli/sorter.hpp"
#include "core/text.hpp"

namespace wds::cli {

FileName::FileName(std::string_view path) {
  const std::size_t base = path.rfind('/') + 1;
  std::size_t dot = path.rfind('.');
  if (dot == std::string_view::npos || dot <= base) dot = path.size();
  extension = lower_case(path.substr(std::min(dot + 1, path.size())));
  if (const std::size_t before = path.rfind('.', dot - 1);
      extension == "gz" && before != std::string_view::npos && before > base) {
    extension = FileName(path.substr(0, dot)).extension + ".gz";
    dot = before;
  }
  if (extension == "jpeg") extension = "jpg";
  stem = path.substr(0, dot);
}

std::string FileName::key_of(std::string stem) {
  std::replace(stem.begin() + static_cast<std::ptrdiff_t>(stem.rfind('/') + 1), stem.end(), '.', '_');
  return stem;
}

void each_with_unique_key(Sorter& by_key,
                          const std::function<std::string(const std::string&, std::size_t)>& renamed,
                          const std::function<void(const std::string&, Record)>& use) {
  std::multimap<std::string, Record> postponed;
  std::optional<std::string> last;
  std::size_t claims = 0;
  const auto offer = [&](const std::string& key, Record record) {
    if (key == last) {
      postponed.emplace(renamed(key, ++claims), std::move(record));
      return;
    }
    last = key;
    claims = 1;
    use(key, std::move(record));
  };
  const auto offer_postponed = [&] {
    auto first = postponed.extract(postponed.begin());
    offer(first.key(), std::move(first.mapped()));
  };
  by_key.each([&](const std::string& key, Record record) {
    while (!postponed.empty() && postponed.begin()->first < key) offer_postponed();
    offer(key, std::move(record));
  });
  while (!postponed.empty()) offer_postponed();
}

ClassNumbers::ClassNumbers(std::vector<std::string> found, const std::string& file)
    : names_(std::move(found)) {
  if (!file.empty()) {
    const nlohmann::json given = nlohmann::json::parse(Opener({}).read_whole(file), nullptr, false);
    if (!given.is_array() ||
        !std::all_of(given.begin(), given.end(), [](const auto& name) { return name.is_string(); }))
      throw DataError(printable(file) + R"(: not a JSON list of names; write it like ["cat", "dog"])");
    const auto in_data = std::exchange(names_, given.get<std::vector<std::string>>());
    const std::set<std::string> known(names_.begin(), names_.end());
    for (const std::string& name : in_data) {
      if (!known.contains(name))
        throw DataError(cat(printable(file), " lacks the class ", quote(name), "; add it"));
    }
  }
  for (std::size_t number = 0; number < names_.size(); ++number) numbers_.emplace(names_[number], number);
}

int pack(const PackFlags& flags) {
  if (!std::filesystem::is_directory(flags.folder))
    throw NotFoundError(printable(flags.folder) + ": not a folder; check the path");
  Output output(flags.output);
  SampleStore store(output.temp_folder());
  Output::Description description =
      (flags.manifest.path.empty() ? add_folder : add_manifest)(flags, output, store);
  store.seal();
  description.optional_fields = optional_fields(store.totals());
  output.write(store, description);
  return 0;
}

}  // namespace wds::cli
