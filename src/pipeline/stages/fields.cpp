#include <algorithm>
#include <filesystem>

#include "core/errors.hpp"
#include "core/field_names.hpp"
#include "format/tar/sample_parser.hpp"
#include "io/url.hpp"
#include "pipeline/runtime/skip_policy.hpp"
#include "pipeline/stages/map_stage.hpp"

namespace wds::detail {
namespace {

/// Whether the key occurs elsewhere in a local shard, or, since a remote one is too dear to read again,
/// whether the sample is a lone member.
bool looks_split(const Sample& sample, const LoaderOptions& options) {
  const auto path = local_path(sample.url);
  if (may_skip(options) || !path || !std::filesystem::is_regular_file(*path))
    return sample.fields.size() == 1;
  try {
    Opener opener(options.io);
    SampleParser parser(opener, *path, {});
    while (const auto other = parser.next(false)) {
      if (other->key == sample.key && other->offset != sample.offset) return true;
    }
  } catch (const Error&) {
    return false;  // damage further on is reported when it is reached
  }
  return false;
}

std::string advice_on_missing(const Sample& sample, const std::vector<std::string>& names,
                              const LoaderOptions& options) {
  for (const std::string& name : names) {
    if (std::string advice = advice_on_dot(sample.fields, name); !advice.empty()) return advice;
  }
  if (!looks_split(sample, options)) return "correct the name, or skip such samples";
  return "the tar was likely made from an unsorted folder, which splits samples into pieces: mend it with "
         "'wds reshard'";
}

/// One entry such as "jpg;png" or "*.jpg".
struct FieldChoice {
  std::vector<std::string> written;
  std::vector<std::string> accepted;  ///< Those, and then their other spellings that no entry names.
};

std::vector<FieldChoice> choices_of(const std::vector<std::string>& entries) {
  const std::vector<std::string> all = field_alternatives(entries);
  std::vector<FieldChoice> choices;
  for (const std::string& entry : entries) {
    const std::vector<std::string> written = field_alternatives({entry});
    FieldChoice& choice = choices.emplace_back(FieldChoice{written, written});
    for (const std::string& name : with_other_spellings(written)) {
      if (std::ranges::count(all, name) == 0) choice.accepted.push_back(name);
    }
  }
  return choices;
}

void keep_fields(Sample& sample, const std::vector<FieldChoice>& choices, const LoaderOptions& options) {
  Fields kept;
  for (const auto& [names, accepted] : choices) {
    if (std::ranges::any_of(names, is_field_pattern)) {
      for (const Field& field : sample.fields) {
        if (names_field(accepted, field.name)) kept.set(field.name, field.value);
      }
      continue;
    }
    const auto present = std::find_if(accepted.begin(), accepted.end(),
                                      [&](const std::string& name) { return sample.fields.contains(name); });
    if (present == accepted.end()) {
      throw DataError(cat(sample.place(), ": the field ", quote(join(names, ";")),
                          " is missing; it has: ", printable(join(sample.fields.names())), "; ",
                          advice_on_missing(sample, names, options)));
    }
    kept.set(names.front(), sample.fields[*present]);
  }
  sample.fields = std::move(kept);
}

}  // namespace

Step fields_step(std::vector<std::string> fields) {
  if (fields.empty()) throw UsageError("fields() with no names would keep nothing; name the fields to keep");
  auto work = [choices = choices_of(fields)](Item& item, MapContext& context) {
    keep_fields(item.as<Sample>(), choices, context.options);
  };
  MapStage stage("fields", {.work = std::move(work), .can_fail = true, .light = true});
  stage.preserves.keys = true;
  stage.settings["names"] = printable(join(fields));
  stage.work.wanted_fields = std::move(fields);
  return step_of(std::move(stage));
}

}  // namespace wds::detail
