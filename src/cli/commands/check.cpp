#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>

#include "cli/commands/survey.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "format/catalog/catalog.hpp"
#include "format/catalog/sidecars.hpp"
#include "format/tar/sample_parser.hpp"
#include "format/view/view_part.hpp"
#include "io/url.hpp"
#include "wds/pipeline/progress.hpp"

namespace wds::cli {
namespace {

const char* remedy_for(const std::string& kind) {
  static const std::map<std::string, const char*> remedies{
      {"damaged_shard",
       "fetch or write the shard again; 'wds reshard --on-error skip' saves the samples before the damage"},
      {"bad_sample",
       "write the shard again without the fault; 'wds reshard --on-error skip' leaves such samples out"},
      {"undecodable_field", "replace the file, or train with errors skipped"},
      {"missing_field", "add the field, leave it out of .fields(), or train with errors skipped"},
      {"repeated_key",
       "give each sample its own key; streaming works as it is, but lookup by key finds only the first"},
      {"split_sample", "run 'wds reshard', or make the tar with 'tar --sort=name'"},
      {"dot_in_name",
       "a key ends at the first dot, so pack the files again with 'wds pack', which replaces the other dots"},
      {"stale_view", "restore the shard, or make the view again"},
      {"stale_count", "run 'wds index'"},
      {"unfinished",
       "wait for the writer, or run it again; to keep the shards as they are, delete the index and run 'wds "
       "index'"},
      {"exif_rotation",
       "to train on them upright, decode or crop with a format such as image.rgb8.upright()"},
      {"uneven_shards", "run 'wds reshard', or use the even split, which cuts inside shards"}};
  return remedies.at(kind);
}

/// A field that most samples have is expected of all. A rare one with a dot is likely the end of a base name.
void find_odd_fields(std::vector<Survey>& surveys, const std::set<std::string>& optional) {
  std::map<std::string, std::uint64_t> holders;
  std::uint64_t samples = 0;
  for (const Survey& survey : surveys) {
    for (const auto& [names, layout] : survey.layouts) {
      samples += layout.samples;
      for (const std::string& name : names) holders[name] += layout.samples;
    }
  }
  std::vector<std::string> usual;
  for (const auto& [name, count] : holders) {
    if (2 * count >= samples && !optional.contains(name)) usual.push_back(name);
  }
  const auto is_dotted = [&](const std::string& name) {
    const std::size_t dot = name.find('.');
    if (dot == std::string::npos || name.substr(dot) == ".gz" || optional.contains(name)) return false;
    return 2 * holders[name] < samples || name.find_first_not_of("0123456789") == dot;
  };
  for (Survey& survey : surveys) {
    for (const auto& [names, layout] : survey.layouts) {
      const std::string place = cat(printable(survey.url), ", sample ", quote(layout.first_key));
      std::vector<std::string> missing;
      std::set_difference(usual.begin(), usual.end(), names.begin(), names.end(),
                          std::back_inserter(missing));
      // An image may be a jpg in one sample and a png in the next.
      const bool has_image = std::any_of(names.begin(), names.end(), is_image_field);
      if (has_image)
        std::erase_if(missing, [](const std::string& name) {
          return is_image_field(name) && name.find('.') == std::string::npos;
        });
      if (const auto dotted = std::find_if(names.begin(), names.end(), is_dotted); dotted != names.end()) {
        survey.add("dot_in_name",
                   cat(place, ": the field ", quote(*dotted), " looks like the rest of a base name"),
                   layout.samples);
      } else if (!missing.empty()) {
        survey.add("missing_field",
                   cat(place, ": it lacks ", printable(join(missing)), ", which most samples have"),
                   layout.samples);
      }
    }
  }
}

std::string key_with_hash(const Shard& shard, std::uint64_t hash, const CheckFlags& flags) {
  Opener opener(flags.source.io);
  SampleParser parser(opener, shard.url, {.allow_missing_end_marker = true});
  try {
    while (const auto sample = parser.next(false)) {
      if (hash_of(sample->key) == hash) return "the key " + quote(sample->key);
    }
  } catch (const Error&) {  // reported already, or a stream that cannot be read twice
  }
  return "a key";
}

void find_keys_in_several_shards(std::vector<Survey>& surveys, const ShardList& shards,
                                 const CheckFlags& flags) {
  std::vector<std::pair<std::uint64_t, std::size_t>> keys;
  for (std::size_t shard = 0; shard < surveys.size(); ++shard) {
    for (const std::uint64_t hash : std::exchange(surveys[shard].key_hashes, {}))
      keys.emplace_back(hash, shard);
  }
  std::sort(keys.begin(), keys.end());
  bool named = false;  // naming a key takes another read, so only the first is named
  for (std::size_t i = 1; i < keys.size(); ++i) {
    const auto [hash, shard] = keys[i];
    if (hash != keys[i - 1].first) continue;
    const std::string key = std::exchange(named, true) ? "a key" : key_with_hash(shards[shard], hash, flags);
    surveys[shard].add("repeated_key", cat(printable(surveys[shard].url), ": ", key, " is also in ",
                                           printable(surveys[keys[i - 1].second].url)));
  }
}

/// The last shard may be short, as writers leave it.
void find_uneven_shards(std::vector<Survey>& surveys) {
  std::vector<Survey*> whole;
  for (Survey& survey : surveys) {
    if (!survey.damaged) whole.push_back(&survey);
  }
  if (whole.size() < 2) return;
  const auto smaller = [](const Survey* a, const Survey* b) { return a->samples < b->samples; };
  const Survey& largest = **std::max_element(whole.begin(), whole.end(), smaller);
  Survey& smallest = **std::min_element(whole.begin(), whole.end() - 1, smaller);
  if (largest.samples <= 4 * smallest.samples) return;
  smallest.add("uneven_shards", cat(printable(smallest.url), " has ", smallest.samples, " samples and ",
                                    printable(largest.url), " has ", largest.samples));
}

/// It is one finding for the whole dataset, since photos from phones have it in every shard.
void count_rotated_photos(const std::vector<Survey>& surveys, std::vector<Problem>& problems) {
  std::uint64_t count = 0;
  for (const Survey& survey : surveys) count += survey.rotated;
  if (count == 0) return;
  const Survey& first =
      *std::ranges::find_if(surveys, [](const Survey& survey) { return survey.rotated > 0; });
  problems.push_back(
      {"exif_rotation", first.url, count,
       first.first_rotated + ": its EXIF data says to turn it, which decoding does not do by default"});
}

}  // namespace

int check(const CheckFlags& flags) {
  const SourceFlags& source = flags.source;
  ShardList shards = list_shards(source.shards().allow_unfinished(), source.io);
  std::vector<Problem> problems;
  std::set<std::string> optional_fields;
  const auto has_index = [&](const Shard& shard) { return shard.sidecar || !source.no_sidecars; };
  for (const auto& [url, notes] : notes_beside(shards, has_index, source.io)) {
    if (!notes.unfinished.empty())
      problems.push_back({"unfinished", redacted(url), 1, describe_unfinished(url, notes)});
    optional_fields.insert(notes.optional_fields.begin(), notes.optional_fields.end());
  }
  try {
    // This also finds a view that is stale.
    if (std::ranges::any_of(shards, view_of))
      shards = describe_shards(
          source.shards().allow_unfinished(),
          {.read = {.allow_missing_end_marker = source.allow_missing_end_marker}, .tolerant = true},
          source.io);
    if (!source.index.empty()) apply_index(shards, source.index, source.io, {});
    for (const auto& [url, notes] :
         source.no_sidecars ? NotesByIndex() : apply_sidecars(shards, true, source.io, {})) {
      if (const std::string missing = describe_missing_shards(source.shards(), url, notes); !missing.empty())
        problems.push_back({"stale_count", redacted(url), 1, missing});
    }
  } catch (const StaleView& error) {
    problems.push_back({"stale_view", "", 1, error.what()});
  } catch (const DataError& error) {
    problems.push_back({"stale_count", "", 1, error.what()});
  } catch (const IoError& error) {
    if (!source.index.empty()) throw;  // otherwise the shards' own errors say more
  }

  std::erase_if(shards,
                [](const Shard& shard) { return view_of(shard) != nullptr && view_of(shard)->members == 0; });
  std::vector<Survey> surveys(shards.size());
  {
    Progress progress("shards", shards.size());
    std::mutex mutex;
    parallel_for(shards.size(), source.threads != 0 ? source.threads : std::max(4U, usable_cpus()),
                 [&](std::size_t i) {
                   surveys[i] = survey_shard(shards[i], flags);
                   const std::scoped_lock lock(mutex);
                   progress.advance();
                 });
  }
  find_odd_fields(surveys, optional_fields);
  find_keys_in_several_shards(surveys, shards, flags);
  find_uneven_shards(surveys);

  std::uint64_t samples = 0;
  for (const Survey& survey : surveys) {
    samples += survey.samples;
    problems.insert(problems.end(), survey.problems.begin(), survey.problems.end());
  }
  count_rotated_photos(surveys, problems);
  nlohmann::ordered_json report{
      {"shards", shards.size()}, {"samples", samples}, {"problems", nlohmann::ordered_json::array()}};
  for (const auto& [kind, url, count, example] : problems) {
    report["problems"].push_back(
        {{"kind", kind}, {"url", url}, {"count", count}, {"message", example}, {"fix", remedy_for(kind)}});
    if (!flags.json)
      print(cat(kind, count > 1 ? cat(" (", count, " times)") : "", ": ", example,
                "\n  to mend: ", remedy_for(kind)));
  }
  flags.json ? print_json(report)
             : print(cat(samples, " samples in ", shards.size(), " shards; problems: ", problems.size()));
  const auto is_advice = [](const Problem& problem) {
    return problem.kind == "uneven_shards" || problem.kind == "exif_rotation";
  };
  return std::all_of(problems.begin(), problems.end(), is_advice) ? 0 : 1;
}

}  // namespace wds::cli
