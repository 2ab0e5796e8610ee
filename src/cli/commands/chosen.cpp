#include "cli/commands/chosen.hpp"

#include <cstdio>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::cli {
namespace {

Loader<std::vector<Sample>> loader_of_steps(const PipelineFlags& flags, const Pipeline<Sample>& samples) {
  return Loader(flags.global_batch ? flags.in_steps(samples)
                                   : flags.bounded(samples).listed(flags.step_size.value_or(1)),
                flags.loader_options());
}

/// The first step that holds the key. Nothing is decoded on the way.
std::uint64_t step_of_key(const PipelineFlags& flags, const std::string& key) {
  auto loader = loader_of_steps(flags, flags.samples());
  for (const std::vector<Sample>& batch : loader.epoch(flags.epoch)) {
    if (std::ranges::any_of(batch,
                            [&](const Sample& sample) { return sample.key == key && !sample.padding; }))
      return loader.position() - 1;
  }
  throw DataError(cat("no sample has the key ", quote(key), " in epoch ", flags.epoch, " on rank ",
                      loader.rank().rank, " of ", loader.rank().world_size,
                      "; give the key as 'wds ls' prints it, without an extension",
                      loader.rank().world_size > 1 ? ", or try the other ranks" : ""));
}

/// Any other setting gives other samples that look just as plausible, so the user must see what was assumed.
void print_settings(const PipelineFlags& flags, std::uint64_t step, const RankInfo& rank) {
  const std::string line =
      cat("step ", step, " of epoch ", flags.epoch, " on rank ", rank.rank, " of ", rank.world_size,
          ", with seed ", flags.loader.seed, ", ",
          flags.global_shuffle ? "a global shuffle" : cat("a shuffle buffer of ", flags.dataset.shuffle),
          " and ", flags.global_batch ? "global " : "", "batches of ",
          flags.global_batch.value_or(flags.step_size.value_or(1)),
          flags.with_epoch ? cat(", in epochs of ", *flags.with_epoch, " samples") : "");
  std::fprintf(stderr, "wds: %s\n", line.c_str());
}

}  // namespace

std::vector<std::pair<Sample, std::uint64_t>> chosen_samples(const PipelineFlags& flags,
                                                             const Pipeline<Sample>& samples) {
  const std::uint64_t step = flags.key ? step_of_key(flags, *flags.key) : flags.step.value_or(0);
  std::vector<std::pair<Sample, std::uint64_t>> chosen;
  auto loader = loader_of_steps(flags, samples);
  print_settings(flags, step, loader.rank());
  for (Sample& sample : loader.peek(step, {.epoch = flags.epoch})) {
    if (!flags.key || (sample.key == flags.key && !sample.padding))
      chosen.emplace_back(std::move(sample), step);
  }
  if (chosen.empty())
    throw DataError(cat("the key is at step ", step,
                        ", but it or an earlier sample was skipped in decoding; leave out --on-error skip"));
  return chosen;
}

}  // namespace wds::cli
