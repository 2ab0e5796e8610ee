#include "cli/pack/prepare.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "core/field_names.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "image/codecs/jpeg.hpp"
#include "image/codecs/prepare.hpp"
#include "wds/core/warning.hpp"
#include "wds/image.hpp"
#include "wds/pipeline/progress.hpp"

namespace wds::cli {
namespace {

constexpr const char* original_size_field = "original_size.json";

bool is_converted(const std::string& field, const PrepareFlags& flags) {
  return !flags.to_jpeg.empty() &&
         names_field(with_other_spellings(field_alternatives(flags.to_jpeg)), field);
}

/// A field such as "mask.jpg" may hold data rather than a photo, so it loses nothing unless it is named.
bool is_photo(const std::string& field, const PrepareFlags& flags) {
  if (is_converted(field, flags)) return true;
  if (!flags.photos.empty()) return std::ranges::count(flags.photos, field) > 0;
  return field == "jpg" || field == "jpeg" || field == "jpe" || field == "jfif";
}

/// Counts the photos that did not come out as the user may expect, to warn of each kind once.
class Surprises {
 public:
  void note(const char* what, const std::string& place) {
    const std::scoped_lock lock(mutex_);
    auto& [count, example] = kinds_[what];
    if (count++ == 0) example = place;
  }

  void report() const {
    for (const auto& [what, kind] : kinds_)
      warn(cat(kind.first, " of the photos, such as ", kind.second, ", ", what));
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::pair<std::uint64_t, std::string>> kinds_;
};

Bytes rewritten([[maybe_unused]] const Field& field, [[maybe_unused]] const PrepareFlags& flags,
                [[maybe_unused]] const std::function<void(const char*)>& note) {
#ifdef WDS_HAS_IMAGE
  const Bytes& file = field.value.bytes();
  image::PrepareOptions options = flags.options;
  options.convert = is_converted(field.name, flags);
  options.restart_markers = options.restart_markers || options.convert;
  if (!is_photo(field.name, flags))
    return options.restart_markers && is_image_field(field.name)
               ? image::prepare_jpeg(file, {.restart_markers = true})
               : file;
  const image::PreparedFile prepared = image::prepare_file(file, options);
  if (prepared.lost_alpha)
    note("had transparent pixels, whose hidden colours now show; keep the old files if that matters");
  if (prepared.lost_depth)
    note("had more than 8 bits, which were rounded; keep the old files if they hold measurements");
  if ((options.max_side || options.quality) && !image::is_jpeg(prepared.file.view()))
    note("are no JPEGs, and stay as they are; name their field with --to-jpeg to shrink them too");
  return prepared.file;
#else
  refuse_images();
#endif
}

/// A list may name formats that do not occur, but a name that is no picture's must be a mistake.
void require_converted_fields(const std::vector<std::string>& names, const PrepareFlags& flags) {
  for (const std::string& entry : flags.to_jpeg) {
    const std::vector<std::string> listed = field_alternatives({entry});
    const auto occurs = [&](const std::string& own) {
      return std::ranges::any_of(
          names, [&](const std::string& name) { return names_field(with_other_spellings({own}), name); });
    };
    const auto typo = std::ranges::find_if(
        listed, [&](const std::string& own) { return !occurs(own) && !is_image_field(own); });
    if (typo == listed.end() && std::ranges::any_of(listed, occurs)) continue;
    throw UsageError(cat("no sample has the field ", quote(typo != listed.end() ? *typo : entry),
                         "; give --to-jpeg the photos' field among: ", printable(join(names))));
  }
}

void require_photos(const SampleStore& store, const PrepareFlags& flags) {
  const auto& holders = store.totals().holders;
  std::vector<std::string> names;
  names.reserve(holders.size());
  for (const auto& [name, count] : holders) names.push_back(name);
  require_converted_fields(names, flags);
  const bool has_photos =
      std::ranges::any_of(names, [&](const std::string& name) { return is_photo(name, flags); });
  const bool has_all =
      std::ranges::all_of(flags.photos, [&](const std::string& name) { return holders.contains(name); });
  if (has_all && (has_photos || (!flags.options.max_side && !flags.options.quality))) return;
  throw UsageError(cat(
      "the samples lack a field to shrink (", flags.photos.empty() ? "jpg" : printable(join(flags.photos)),
      "); give --photo, or --to-jpeg if it holds no JPEGs, with one of: ", printable(join(names))));
}

/// The size of each photo before its first shrinking, by which boxes and points in the sample were measured.
std::string original_sizes(const Sample& sample, [[maybe_unused]] const PrepareFlags& flags) {
  nlohmann::json sizes = nlohmann::json::object();
  if (const Value* earlier = sample.fields.find(original_size_field)) {
    sizes = nlohmann::json::parse(earlier->bytes().view(), nullptr, false);
    if (!sizes.is_object())
      throw UsageError(cat("key ", quote(sample.key), ": --max-side needs the field ", original_size_field,
                           " for itself; rename it"));
  }
#ifdef WDS_HAS_IMAGE
  for (const Field& field : sample.fields) {
    const std::string name = prepared_name(field.name, flags);
    if (!is_photo(field.name, flags) || sizes.contains(name)) continue;
    try {
      const image::Size size = image::dimensions(field.value.bytes());
      sizes[name] = {{"width", size.width}, {"height", size.height}};
    } catch (const Error&) {  // It is no picture, so it stays as it is.
    }
  }
#endif
  return sizes.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<StoredField> prepared_fields(const Sample& sample, const PrepareFlags& flags,
                                         Surprises& surprises) {
  std::vector<StoredField> fields;
  for (const Field& field : sample.fields) {
    if (flags.options.max_side && field.name == original_size_field) continue;
    const std::string name = prepared_name(field.name, flags);
    if ((name != field.name && sample.fields.contains(name)) ||
        std::ranges::count(fields, name, &StoredField::name) > 0)
      throw UsageError(
          cat("key ", quote(sample.key), ": --to-jpeg would store ", quote(field.name), " as ", quote(name),
              ", which another of its fields takes; rename one of them, or name only the photos"));
    const auto place = [&] { return cat("key ", quote(sample.key), ", field ", quote(field.name)); };
    try {
      fields.push_back({name, std::string(rewritten(field, flags, [&](const char* what) {
                                            surprises.note(what, place());
                                          }).view())});
    } catch (const std::exception&) {
      rethrow_at(place());
    }
  }
  if (flags.options.max_side) fields.push_back({original_size_field, original_sizes(sample, flags)});
  return fields;
}

}  // namespace

// "png" becomes "jpg", "left.png" becomes "left.jpg", and "photo" becomes "photo.jpg".
std::string prepared_name(const std::string& field, const PrepareFlags& flags) {
  if (!is_converted(field, flags)) return field;
  return (is_image_field(field) ? field.substr(0, field.rfind('.') + 1) : field + ".") + "jpg";
}

void check_flags(const PrepareFlags& flags) {
  if (flags.is_asked_for())
    rewritten({"jpg", Bytes()}, {.options = flags.options, .photos = {}, .to_jpeg = {}}, [](const char*) {});
  if (!flags.photos.empty() && !flags.options.max_side && !flags.options.quality)
    throw UsageError("--photo names a field to shrink; add --max-side or --quality");
}

void prepare_jpegs(const SampleStore& store, const PrepareFlags& flags, unsigned threads,
                   SampleStore& prepared) {
  constexpr std::uint64_t part_samples = 64;
  const std::uint64_t total = store.totals().samples;
  if (total > 0) require_photos(store, flags);
  Progress progress("preparing", total);
  Surprises surprises;
  std::mutex mutex;
  parallel_for((total + part_samples - 1) / part_samples, threads, [&](std::size_t part) {
    const std::uint64_t end = std::min(total, (part + 1) * part_samples);
    std::vector<SampleStore::Entry> entries;
    for (std::uint64_t index = part * part_samples; index < end; ++index) {
      const Sample sample = store.sample(index);
      try {
        const std::vector<StoredField> fields = prepared_fields(sample, flags, surprises);
        prepared.add_piece(entries.emplace_back(), sample.key, fields);
      } catch (const DataError& error) {
        if (flags.on_error == OnError::fail)
          throw DataError(cat(error.what(), ", or add --on-error skip to leave such samples out"));
        warn(cat("skipping a sample: ", error.what()));
      }
    }
    prepared.add_part(part, entries);
    const std::scoped_lock lock(mutex);
    progress.advance(end - part * part_samples);
  });
  surprises.report();
  prepared.seal();
}

}  // namespace wds::cli
