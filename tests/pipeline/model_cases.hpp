#pragma once

// Runs seeded cases on real shards. WDS_TEST_SEEDS sets their number, and WDS_TEST_FIRST_SEED the first.

#include <iostream>

#include "pipeline/random_pipelines.hpp"

namespace model {

enum class Verdict {
  agrees,         ///< The loader gave what the model says.
  fails_as_told,  ///< It did so up to an error or a refusal, which the model had predicted.
  refused,        ///< It refused to resume, which the model allows but cannot predict.
  undetermined
};

inline const std::string no_error = "(nothing was thrown)";

/// Stand in a list of steps for the end of an epoch, and for the error that `NothingToRead` predicts.
inline const std::string the_end = "end";
inline const std::string nothing_to_read = "nothing to read";

/// Real shards, which are kept in the state that a `World` describes.
class ShardFiles {
 public:
  ShardFiles(Random& random, bool needs_index)
      : sizes(sizes_from(random)), indexed(random.chance(0.5) || needs_index), data(sizes) {
    if (indexed) write_index(data.paths);
  }

  void make_like(const World& world) {
    for (std::size_t shard = 0; shard < sizes.size(); ++shard) {
      const std::string state = world.absent.contains(shard) ? "absent"
                                : world.cut.contains(shard)  ? cat(world.cut.at(shard))
                                                             : "";
      if (std::exchange(states_[shard], state) == state) continue;
      std::string tar = numbered_tar(cat(shard), sizes[shard]);
      if (world.cut.contains(shard)) tar.replace(2048 * world.cut.at(shard), 512, 512, 'x');
      data.folder.write(cat("s", shard, ".tar"), tar);
      if (state == "absent") std::filesystem::remove(data.paths[shard]);
    }
  }

  const std::vector<std::size_t> sizes;
  const bool indexed;
  const Dataset data;

 private:
  static std::vector<std::size_t> sizes_from(Random& random) {
    std::vector<std::size_t> all(2 + random.below(6));
    for (std::size_t& size : all)
      size = random.chance(0.1) ? 0 : 2 + random.below(random.chance(0.9) ? 14 : 140);
    all[0] += 8;  // This shard is never damaged, so that there is something to pad with.
    return all;
  }

  std::map<std::size_t, std::string> states_;
};

inline std::string line_of(const Batch& batch) {
  std::string line;
  for (std::size_t i = 0; i < batch.size(); ++i) line.append(key_of(batch.sample(i))).push_back(' ');
  return line;
}

/// The real samples in some steps.
inline Keys samples_in(const Keys& lines) {
  Keys samples = words(lines);
  std::erase_if(samples, [](const std::string& word) { return word.find('-') == std::string::npos; });
  return samples;
}

/// The model's next step. Gaps that nothing has padded are left out.
inline std::string next_line(const Next& next, bool pads) try {
  while (const std::optional<Item> batch = next()) {
    std::string line;
    for (const Item& row : batch->rows) {
      if (!row.gap || (pads && row.may_be_padded)) line.append(row.key()).push_back(' ');
    }
    if (!line.empty()) return line;
  }
  return the_end;
} catch (const NothingToRead&) {
  return nothing_to_read;
}

/// The loader's next step.
inline std::string next_line(Epoch<Batch>& epoch) try {
  const std::optional<Batch> batch = epoch.next();
  return batch ? line_of(*batch) : the_end;
} catch (const Error& error) {
  if (error.what() == Mentions("has nothing to read")) return nothing_to_read;
  if (error.what() == Mentions("every sample was skipped")) throw Undetermined();
  throw;
}

inline bool is_step(const std::string& line) { return line != the_end && line != nothing_to_read; }

/// Up to `most` lines from `next`. They stop after one that is no step.
inline Keys lines_from(const std::function<std::string()>& next, std::size_t most = SIZE_MAX) {
  Keys lines;
  while (lines.size() < most && (lines.empty() || is_step(lines.back()))) lines.push_back(next());
  return lines;
}

inline Keys lines_of(Epoch<Batch>& epoch, std::size_t most = SIZE_MAX) {
  return lines_from([&] { return next_line(epoch); }, most);
}

/// A whole epoch of the model.
inline Keys lines_of(const Drawn& pipeline, const Place& place) {
  return lines_from([&, next = open(pipeline.model, place)] { return next_line(next, pipeline.pads); });
}

inline Verdict verdict_on(const Keys& lines) {
  return !lines.empty() && lines.back() == nothing_to_read ? Verdict::fails_as_told : Verdict::agrees;
}

inline unsigned between(Random& random, unsigned least, unsigned most) {
  return least + static_cast<unsigned>(random.below(most - least + 1));
}

inline LoaderOptions random_options(Random& random, unsigned rank, unsigned ranks, std::uint64_t seed,
                                    bool skips) {
  LoaderOptions options = as_rank(rank, ranks, seed);
  options.on_error = skips ? OnError::skip : OnError::fail;
  options.skip_budget = {UINT64_MAX, UINT64_MAX};
  options.pad_batches = true;                     // The model also says where the padding lies.
  options.memory_budget = std::size_t{1} << 30U;  // Looking up the machine's memory would take time.
  if (random.chance(0.5)) {
    options.threads = 1;
    options.prefetch = 1;
    options.queue_bytes = 1;
  } else {
    options.prefetch = 30;
    options.queue_bytes = std::size_t{8} << 20U;
  }
  return options;
}

/// The model must decide more than 95% of the cases, and in more than `least_agreeing` of them the loader
/// must also run to the end.
inline void run_cases(const char* name, double least_agreeing,
                      const std::function<Verdict(std::uint64_t, ShardFiles&)>& run_case,
                      bool needs_index = false) {
  const auto first = std::stoull(environment("WDS_TEST_FIRST_SEED").value_or("0"));
  const auto cases = std::stoull(environment("WDS_TEST_SEEDS").value_or("300"));
  std::map<Verdict, std::size_t> verdicts;
  std::optional<ShardFiles> files;
  for (std::uint64_t seed = first; seed < first + cases; ++seed) {
    if (Random random(seed / 10); !files || seed % 10 == 0) files.emplace(random, needs_index);
    CAPTURE(seed);
    try {
      ++verdicts[run_case(seed, *files)];
    } catch (const Undetermined&) {
      ++verdicts[Verdict::undetermined];
    } catch (const std::exception& error) {
      FAIL(error.what());  // Catch2 would not print the seed.
    }
  }
  std::cout << name << ": " << verdicts[Verdict::agrees] << " agree, " << verdicts[Verdict::fails_as_told]
            << " fail as predicted, " << verdicts[Verdict::refused] << " refused, "
            << verdicts[Verdict::undetermined] << " undetermined\n";
  if (cases < 300)
    return;  // A few cases, as under a sanitizer or to reproduce a failure, have no share to speak of.
  const auto share = [&](Verdict verdict) {
    return static_cast<double>(verdicts[verdict]) / static_cast<double>(cases);
  };
  CHECK(share(Verdict::agrees) + share(Verdict::fails_as_told) > 0.95);
  CHECK(share(Verdict::agrees) > least_agreeing);
}

}  // namespace model
