#include "cli/commands/survey.hpp"

#include <algorithm>

#include "format/joined_reader.hpp"
#include "io/url.hpp"

#ifdef WDS_HAS_IMAGE
#include "image/codecs/codec.hpp"
#endif

namespace wds::cli {
namespace {

using FieldsByKey = std::map<std::string, std::vector<std::string>>;

void note_key(const Sample& sample, FieldsByKey& seen, Survey& survey) {
  const auto [entry, fresh] = seen.try_emplace(sample.key, sample.fields.names());
  if (fresh) return;
  std::vector<std::string>& names = entry->second;
  if (std::any_of(names.begin(), names.end(),
                  [&](const std::string& name) { return sample.fields.contains(name); })) {
    survey.add("repeated_key", sample.place() + ": an earlier sample in this shard has the same key");
    return;
  }
  survey.add("split_sample", sample.place() + ": its other fields come earlier in the shard");
  for (const Field& field : sample.fields) names.push_back(field.name);
}

bool is_rotated([[maybe_unused]] const Field& field) try {
#ifdef WDS_HAS_IMAGE
  const std::string_view file = field.value.bytes().view();
  return is_image_field(field.name) && image::codec_of(file).orientation(file) > 1;
#else
  return false;
#endif
} catch (const Error&) {  // Decoding reports that.
  return false;
}

void note_rotations(const Sample& sample, Survey& survey) {
  for (const Field& field : sample.fields) {
    if (is_rotated(field) && survey.rotated++ == 0)
      survey.first_rotated = cat(sample.place(), ", field ", quote(field.name));
  }
}

void compare_with_sidecar(const Shard& shard, Opener& opener, const SampleStarts& starts,
                          std::optional<std::uint64_t> bytes, Survey& survey) {
  if (!shard.sidecar) return;
  const auto stale = [&](const std::string& finding) {
    survey.add("stale_count", cat(shown(shard.url), ": ", finding, " in ", shown(shard.sidecar->url)));
  };
  if (shard.count != survey.samples)
    return stale(cat("it holds ", survey.samples, " samples, not the ", shard.count.value_or(0)));
  if (bytes && shard.bytes && bytes != shard.bytes)
    return stale(cat("it has ", *bytes, " bytes, not the ", *shard.bytes));
  if (!has_offsets(shard) || starts.size() != survey.samples) return;
  try {
    OffsetTable table(opener, shard);
    for (std::size_t i = 0; i < starts.size(); ++i) {
      const SampleStart recorded = table.extent(i, false).start;
      if (recorded.key_hash != 0 && recorded.key_hash != starts[i].key_hash)
        return stale(cat("sample ", i, " is not the one"));
      if (shard.offsets_id != 0 && recorded.offset != starts[i].offset)
        return stale(cat("sample ", i, " is not at the offset"));
    }
  } catch (const Error& error) {
    survey.add("stale_count", error.what());
  }
}

}  // namespace

void Survey::add(const std::string& kind, const std::string& example, std::uint64_t count) {
  const auto known = std::find_if(problems.begin(), problems.end(),
                                  [&](const Problem& problem) { return problem.kind == kind; });
  if (known == problems.end()) {
    problems.push_back({kind, url, count, example});
  } else {
    known->count += count;
  }
}

Survey survey_shard(const Shard& shard, const CheckFlags& flags) {
  Survey survey;
  survey.url = public_url_of(shard);
  const std::vector<Decoder> decoders = all_decoders({.spec = "stored", .frames = DecodeFlags::Frames::none});
  Opener opener(flags.source.io);
  SampleParser parser(opener, shard.url, {.allow_missing_end_marker = flags.source.allow_missing_end_marker});
  // Of a view, it takes each member once, with the fields that the view and the joined shards add.
  const ViewPart* view = view_of(shard);
  const Shard members = view != nullptr ? members_of(shard) : shard;
  JoinedReader reader(opener, members, {.allow_missing_end_marker = flags.source.allow_missing_end_marker});
  if (view != nullptr && !has_key_hashes(shard))
    return survey;  // Why its view is unusable has been reported.
  FieldsByKey seen;
  SampleStarts starts;
  for (;; ++survey.samples) {
    std::optional<Sample> sample;
    try {
      sample = view == nullptr                  ? parser.next()
               : survey.samples < view->members ? reader.read(survey.samples, ShardReader::Access::sequential)
                                                : std::nullopt;
      for (const UnnumberedSample& passed : parser.take_unnumbered()) {
        if (passed.is_link) survey.add("bad_sample", passed.message);
      }
    } catch (const BadSample& error) {
      survey.add("bad_sample", error.what());
      continue;
    } catch (const StaleView& error) {
      survey.add("stale_view", error.what());
    } catch (const ResourceError&) {
      throw;
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      survey.add("damaged_shard", error.what());
      survey.damaged = true;
    }
    if (!sample) break;
    starts.push_back({sample->offset, hash_of_key(sample->key)});
    note_key(*sample, seen, survey);
    note_rotations(*sample, survey);
    try {
      if (!flags.no_decode) decode(*sample, decoders, {.limits = flags.source.io.limits});
    } catch (const DataError& error) {
      survey.add("undecodable_field", error.what());
    }
  }
  if (!survey.damaged && view == nullptr)
    compare_with_sidecar(shard, opener, starts, parser.tar().input().stored_size(true), survey);
  for (auto& [key, names] : seen) {
    std::sort(names.begin(), names.end());
    Survey::Layout& layout = survey.layouts[names];
    if (layout.samples++ == 0) layout.first_key = key;
    survey.key_hashes.push_back(hash_of(key));
  }
  return survey;
}

}  // namespace wds::cli
