#include "cli/pack/pack.hpp"

#include <algorithm>
#include <filesystem>

#include "cli/pack/report.hpp"
#include "cli/pack/sorter.hpp"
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

int pack(const PackFlags& flags) {
  if (!std::filesystem::is_directory(flags.folder))
    throw NotFoundError(printable(flags.folder) + ": not a folder; check the path");
  Output output(flags.output);
  SampleStore store(output.temp_folder());
  Output::Description description =
      (flags.manifest.path.empty() ? add_folder : add_manifest)(flags, output, store);
  if (flags.classes.empty())
    require_same_numbers_as_neighbours(description.classes, output.classes_url(),
                                       flags.output.writer.write.io);
  store.seal();
  description.optional_fields = optional_fields(store.totals());
  output.write(store, description);
  return 0;
}

}  // namespace wds::cli
