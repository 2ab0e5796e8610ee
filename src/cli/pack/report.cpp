#include "cli/pack/report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/flags.hpp"
#include "core/text.hpp"

namespace wds::cli {
namespace {

/// A string literal for Python and C++.
std::string literal(const std::string& text) {
  return printable(nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

/// The arguments of `fields` that every sample satisfies, such as "jpg;png" and "cls".
std::vector<std::string> fields_of_all(const SampleStore::Totals& totals) {
  std::vector<std::string> fields;
  std::vector<std::string> images;
  std::uint64_t with_image = 0;
  for (const auto& [name, count] : totals.holders) {
    if (count == totals.samples) {
      fields.push_back(literal(name));
    } else if (is_image_field(name) && name.find('.') == std::string::npos) {
      images.push_back(name);
      with_image += count;
    }
  }
  if (with_image == totals.samples) fields.insert(fields.begin(), literal(join(images, ";")));
  return fields;
}

}  // namespace

std::set<std::string> optional_fields(const SampleStore::Totals& totals) {
  std::set<std::string> fields;
  for (const auto& [name, count] : totals.holders) {
    if (count < totals.samples) fields.insert(name);
  }
  return fields;
}

void print_fields_and_usage(const SampleStore::Totals& totals, const std::vector<std::string>& json_members,
                            const std::string& spec) {
  constexpr std::size_t most_shown = 50;
  print(cat(totals.samples, " samples, with the fields:"));
  std::size_t shown = 0;
  bool has_image = false;
  for (const auto& [name, count] : totals.holders) {
    has_image = has_image || is_image_field(name);
    if (++shown > most_shown) continue;
    print(printable(cat("  ", name,
                        name == "json" && !json_members.empty() ? ", which holds " + join(json_members) : "",
                        count < totals.samples ? cat(" (only in ", count, " of them)") : "")));
  }
  if (shown > most_shown) print(cat("  and ", shown - most_shown, " more"));
  if (spec.empty()) return;
  const std::string fields = join(fields_of_all(totals));
  const std::string start = cat("dataset(", literal(spec), ")");
  print("To read them:");
  print(cat("  wds ls ", shell_word(spec), " --decode rgb8 --limit 3"));
  print(cat("  libwds.", start, fields.empty() ? "" : cat(".fields(", fields, ")"), ".decode(",
            has_image ? "\"rgb8\"" : "", ")"));
  print(cat("  wds::", start, fields.empty() ? "" : cat(".fields({", fields, "})"), ".decode(",
            has_image ? "wds::image::rgb8" : "", ")"));
}

}  // namespace wds::cli
