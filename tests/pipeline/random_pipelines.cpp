#include "pipeline/random_pipelines.hpp"

namespace model {
namespace {

/// Sometimes gives a sample twice. It has no `seek`.
struct Stutter {
  Upstream<Sample> input;
  Context context;
  bool sets_checkpoints;
  std::optional<Sample> again{};
  std::uint64_t taken = 0;

  std::optional<Sample> next() {
    if (again) return std::exchange(again, std::nullopt);
    if (sets_checkpoints) input.checkpoint();
    std::optional<Sample> sample = input.next();
    if ((sets_checkpoints ? input.random() : context.random(taken++)).chance(0.3)) again = sample;
    return sample;
  }
};

/// Makes each sample afresh, so it forgets whether that was padding.
struct Rebuild {
  Upstream<Sample> input;

  std::optional<Sample> next() {
    const std::optional<Sample> sample = input.next();
    return sample ? std::optional(Sample{.key = sample->key, .fields = sample->fields}) : std::nullopt;
  }
  std::uint64_t seek(std::uint64_t position) { return input.seek(position); }
};

class RandomPipeline {
 public:
  using Samples = Both<Sample>;

  RandomPipeline(std::uint64_t seed, const Keys& paths, unsigned ranks, const World& world)
      : random_(seed), paths_(paths), ranks_(ranks), world_(world) {}

  Both<Batch> build(bool with_streams) {
    traits.has_streams = with_streams;
    workers_ = with_streams ? static_cast<unsigned>(random_.chance(0.7) ? 2 : 4) / ranks_
                            : static_cast<unsigned>(between(1, 3));
    Samples samples = random_.chance(0.15)   ? mixture([&] { return merged(some_stages(source())); })
                      : random_.chance(0.15) ? merged(mixture([&] { return some_stages(source()); }))
                                             : merged(some_stages(source()));
    samples = some_stages(samples);
    const bool ends_in_batches = random_.chance(0.2);
    if (!ends_in_batches && (samples.endless || random_.chance(0.15)))
      samples = with_epoch(samples, between(1, 40) * scale());
    Both<Batch> batches = batches_of(stamped(samples));
    traits.pads_whole_batches = batches.endless && !batches.pads;
    return batches.endless ? with_epoch(batches, between(1, 20)) : batches;
  }

  Both<Batch> build_global(unsigned streams, std::size_t per_stream, std::size_t steps) {
    global_streams_ = streams;
    Samples samples = random_.chance(0.3) ? mixture([&] { return merged(some_stages(source())); })
                                          : merged(some_stages(source()));
    if (!samples.endless && random_.chance(0.4)) {
      samples.model = repeat(samples.model, {});
      samples.endless = true;
    }
    is_past_merge_ = true;
    samples = some_stages(samples);
    samples.real = samples.real.with_length(0);  // It keeps the maps that can fail inside the streams.
    samples = stamped(samples);
    const auto batches =
        with_tokens(samples.real).batched(global_batch(streams * per_stream), Padding{{"t"}});
    return after(samples, samples.endless ? batches.with_epoch(steps) : batches, samples.model);
  }

  Traits traits;

 private:
  std::size_t between(std::size_t least, std::size_t most) { return least + random_.below(most - least + 1); }
  std::size_t scale() const { return traits.has_streams ? workers_ : 1; }
  LastBatch last_batch() { return random_.chance(0.7) ? LastBatch::keep : LastBatch::drop; }

  /// Stages of one kind get their random numbers by the order in which they are written.
  std::uint64_t salt(const std::string& kind) { return hash_of(kind, ordinals_[kind]++); }

  template <class T, class From>
  static Both<T> after(const Both<From>& before, Pipeline<T> real, Stage model) {
    return {std::move(real), std::move(model), before.endless, before.pads, before.afresh};
  }

  Samples source() {
    std::vector<std::size_t> numbers{0};
    Keys paths{paths_[0]};
    for (std::size_t i = 1; i < paths_.size(); ++i) {
      if (random_.chance(0.1)) continue;
      numbers.push_back(i);
      paths.push_back(paths_[i]);
    }
    std::size_t kind = random_.below(10);
    // Whole shards would leave a stream with nothing to read, which ends a case at its first step if it
    // repeats.
    const auto full = std::ranges::count_if(numbers, [&](std::size_t i) { return world_.sizes[i] > 0; });
    if (kind >= 6 && full < global_streams_ && random_.chance(0.7)) kind = random_.below(6);
    const auto remainder = static_cast<Remainder>(random_.below(3));
    traits.needs_counts = traits.needs_counts || kind < 4;
    traits.resamples = traits.resamples || kind == 4 || kind == 5;
    if (kind == 0) {
      traits.reads_at_random = true;
      const std::uint64_t own = salt("global_shuffle");
      return {wds::global_shuffle(paths, {remainder}),
              read(global_shuffle(shard_list(numbers, {}, true), remainder, own), true, true, own), false,
              true};
    }
    const bool shuffled = random_.chance(0.5);
    const auto real = shuffled ? wds::shard_list(paths).shuffle() : wds::shard_list(paths);
    const Stage listed =
        shard_list(numbers, shuffled ? std::optional(salt("shuffle_shards")) : std::nullopt, kind < 4);
    const std::uint64_t own = salt("read_samples");
    if (kind < 4) {
      const Stage pieces = split_evenly(listed, remainder, shuffled, salt("split_evenly"));
      return {real.split_evenly(remainder).read_samples(), read(pieces, true, true, own), false, true};
    }
    if (kind < 6)
      return {real.resample().read_samples(), read(resample(listed, salt("resample")), false, true, own),
              true, false, true};
    if (kind < 9)
      return {real.split_by_node().split_by_worker().read_samples(), read(split(listed), false, true, own)};
    traits.shares_readers = true;
    traits.skips_positions = true;
    return {real.read_samples().split_by_node().split_by_worker(), split(read(listed, false, false, own))};
  }

  Samples merged(const Samples& in) const {
    if (global_streams_ > 0) return after(in, in.real.streams(global_streams_), in.model);
    Samples out =
        after(in, traits.has_streams ? in.real.streams(workers_ * ranks_) : in.real.workers(workers_),
              workers(in.model, workers_));
    out.pads = out.pads || traits.has_streams;
    return out;
  }

  Samples mixture(const std::function<Samples()>& make_branch) {
    const auto order = static_cast<Order>(random_.below(global_streams_ > 0 ? 3 : 4));
    const bool is_weighted = order == Order::at_random || order == Order::by_amount;
    const bool has_schedule = is_weighted && random_.chance(0.4);
    const auto rule = has_schedule                        ? WhenExhausted::repeat
                      : order == Order::one_after_another ? WhenExhausted::drop
                                                          : static_cast<WhenExhausted>(random_.below(3));
    std::vector<Pipeline<Sample>> real;
    std::vector<Stage> stages;
    std::size_t endless = 0;
    bool pads = false;
    bool afresh = !has_schedule;
    for (std::size_t left = between(2, 3); left > 0; --left) {
      Samples branch = make_branch();
      if (order == Order::one_after_another && branch.endless)
        branch = with_epoch(branch, between(1, 20) * scale());
      const bool repeats = rule == WhenExhausted::repeat && !branch.endless;
      real.push_back(branch.real);
      stages.push_back(repeats ? repeat(branch.model, {}) : branch.model);
      endless += repeats || branch.endless ? 1 : 0;
      pads = pads || branch.pads;
      afresh = afresh && branch.afresh && (repeats || branch.endless);
    }
    const bool stops = rule == WhenExhausted::stop;
    const bool is_endless = stops ? endless == real.size() : endless > 0;
    traits.skips_positions = traits.skips_positions || stops;
    const Weights weights = weights_for(real.size(), has_schedule);
    return {mixed(real, order, weights, rule), mix(stages, order, weights, stops, is_endless, salt("mix")),
            is_endless, pads, afresh};
  }

  /// A schedule may also switch a branch off, and its thresholds may lie closer than one item of each copy.
  Weights weights_for(std::size_t branches, bool has_schedule) {
    Weights weights;
    std::uint64_t from = 0;
    for (std::size_t left = has_schedule ? between(2, 4) : 1; left > 0; --left) {
      std::vector<double>& own = weights[from];
      while (own.size() < branches) own.push_back(static_cast<double>(between(1, 3)));
      if (has_schedule && random_.chance(0.3)) own[random_.below(branches)] = 0;
      from += between(1, random_.chance(0.3) ? 4 : 100);
    }
    return weights;
  }

  static Pipeline<Sample> mixed(const std::vector<Pipeline<Sample>>& branches, Order order,
                                const Weights& weights, WhenExhausted rule) {
    const auto amount = [](const Sample& sample) { return tokens_of(key_of(sample)); };
    if (order == Order::in_turn) return round_robin(branches, rule);
    if (order == Order::one_after_another) return concat(branches);
    Schedule schedule;
    for (const auto& [from, own] : weights) schedule.phases.push_back({from, own});
    return order == Order::by_amount ? mix_by_amount(branches, schedule, amount, rule)
                                     : wds::mix(branches, schedule, rule);
  }

  template <class T>
  Both<T> with_epoch(const Both<T>& in, std::size_t items) {
    traits.skips_positions = traits.skips_positions || !in.afresh;
    return {in.real.with_epoch(items),
            model::with_epoch(in.endless ? in.model : repeat(in.model, {}), items, in.afresh), false, true,
            in.afresh};
  }

  template <class T>
  Both<T> shuffled(const Both<T>& in) {
    const std::size_t size = between(2, random_.chance(0.9) ? 12 : 200);
    return after(in, in.real.shuffle(size), shuffle(in.model, size, salt("shuffle")));
  }

  /// A map that the model has no need of. It still counts among the maps.
  template <class Function>
  Pipeline<Sample> helper_map(const Pipeline<Sample>& samples, Function function) {
    salt("map");
    return samples.map(function);
  }

  /// Each token is a number that names the sample that it first came from.
  Pipeline<Sample> with_tokens(const Pipeline<Sample>& samples) {
    return helper_map(samples, [](Sample& sample) {
      const int origin = sample.padding ? 0 : (sample.key[0] - '0') * 1000 + std::stoi(sample.key.substr(2));
      sample.fields = {{"t", Array::of(std::vector<int>(tokens_of(key_of(sample)), origin))}};
    });
  }

  /// Writes a number from the sample's generator into its key.
  Samples stamped(const Samples& in) {
    const auto real = in.real.map(
        [](Sample& sample, Random& random) { sample.key = cat(key_of(sample), "/", random.below(100)); });
    return after(in, real, each(in.model, [own = salt("map")](Item& item, const Place&) {
                   item.stamps += cat("/", Random(Random::key(item.seed, own)).below(100));
                   return true;
                 }));
  }

  Both<Batch> batches_of(const Samples& in) {
    const auto samples = with_tokens(in.real);
    const std::size_t size = between(1, 5);
    const LastBatch last = last_batch();
    if (random_.chance(0.7))
      return after(in, samples.batched(size * scale(), Padding{{"t"}}, last),
                   batched(in.model, size * scale(), last, in.pads));
    if (random_.chance(0.5)) {
      const auto bucket = [](const Sample& sample) { return bucket_of(key_of(sample)); };
      return after(in, samples.bucketed(bucket, size, {{"t"}}, last),
                   bucketed(in.model, size, last, in.pads));
    }
    return after(in, samples.batched_by_tokens("t", 12, {.window = 4 * size}),
                 batched_by_tokens(in.model, 12, 4 * size, in.pads));
  }

  /// Keeps the samples for which `keeps` holds, and all gaps.
  static Stage kept(const Samples& in, std::uint64_t salt,
                    const std::function<bool(const Item&, Random&)>& keeps) {
    return each(in.model, [=](const Item& item, const Place&) {
      Random random(Random::key(item.seed, salt));
      require_known_status(item);
      return item.gap || keeps(item, random);
    });
  }

  Samples filtered(const Samples& in) {
    const std::size_t kind = random_.below(4);
    if (kind == 0)
      return after(
          in, in.real.rsample(0.75),
          kept(in, salt("rsample(0.75)"), [](const Item&, Random& random) { return random.chance(0.75); }));
    if (kind == 1) {
      const auto named = helper_map(in.real, [](Sample& sample) { sample.key = key_of(sample); });
      return after(in, named.not_held_out(0.25), kept(in, 0, [](const Item& item, Random&) {
                     return !Random(hash_of(item.key())).chance(0.25);
                   }));
    }
    return after(in, in.real.select([](const Sample& sample, Random& random) {
      return sample.padding || random.chance(0.7);
    }),
                 kept(in, salt("select"),
                      [](const Item& item, Random& random) { return item.padding || random.chance(0.7); }));
  }

  Samples failing(const Samples& in) {
    const auto real = in.real.map([&world = world_](Sample& sample, Random& random) {
      if (!sample.padding && random.chance(0.15) && world.refuses_samples) throw DataError("bad luck");
    });
    return after(in, real,
                 each(in.model, [own = salt("map"), pads = in.pads](Item& item, const Place& place) {
                   if (!item.real() || !Random(Random::key(item.seed, own)).chance(0.15) ||
                       !place.world->refuses_samples)
                     return true;
                   place.world->bad_samples += std::max<std::size_t>(1, item.samples.size());
                   item = {.seed = item.seed, .gap = true};
                   return pads;
                 }));
  }

  Samples flat_mapped(const Samples& in) {
    const auto real = in.real.flat_map([](const Sample& sample, Random& random) {
      return std::vector(sample.padding ? 1 : random.below(4), sample);
    });
    return after(in, real, expand(in.model, [own = salt("map"), pads = in.pads](Item item, const Place&) {
                   if (pads) pad(item);
                   const std::size_t copies = item.gap       ? 0
                                              : item.padding ? 1
                                                             : Random(Random::key(item.seed, own)).below(4);
                   return as_parts(std::vector(copies, item), item.seed);
                 }));
  }

  Samples sliced(const Samples& in) {
    const std::size_t start = random_.below(4);
    const std::size_t step = between(1, 3);
    const std::size_t last = start + step * random_.below(30);
    const bool stops = random_.chance(0.4);
    traits.skips_positions = true;
    const auto keeps = [=](std::uint64_t position, const Place&) {
      return position >= start && (position - start) % step == 0;
    };
    Samples out = after(in, in.real.slice(start, stops ? std::optional(last + 1) : std::nullopt, step),
                        by_position(in.model, keeps, stops ? last + 1 : UINT64_MAX));
    out.pads = out.pads || (stops && in.endless);
    out.endless = in.endless && !stops;
    return out;
  }

  Samples packed_rows(const Samples& in, bool keeps_whole) {
    const std::size_t length = keeps_whole ? between(6, 14) : between(2, 7);
    const std::size_t window = between(1, 7);
    const LastBatch last = last_batch();
    traits.may_refuse = true;
    const auto rows = keeps_whole
                          ? with_tokens(in.real).packed_samples("t", length, {.fill = -1, .window = window})
                          : with_tokens(in.real).packed("t", length, {.fill = -1, .last = last});
    const auto named = helper_map(rows, [](Sample& row) {
      row.key.clear();
      for (const int origin : row["t"].array().values<int>())
        row.key += origin < 0 ? "" : cat(origin / 1000, "-", origin % 1000, ",");
    });
    return after(in, named,
                 keeps_whole ? packed_samples(in.model, length, window, salt("packed_samples"))
                             : packed(in.model, length, last, salt("packed")));
  }

  Samples with_users_stage(const Samples& in) {
    const bool pads = in.pads;
    if (random_.chance(0.5)) {
      const auto open_stage = [](Upstream<Sample> input, const Context&) {
        return Rebuild{std::move(input)};
      };
      const Stage padded = each(in.model, [=](Item& item, const Place&) {
        if (pads) pad(item);
        item.samples.clear();
        return true;
      });
      return after(in, in.real.stage("rebuild", open_stage, {.keeps_count = true}),
                   reseeded(padded, salt("stage rebuild")));
    }
    traits.may_refuse = true;
    const std::uint64_t own = salt("stage stutter");
    const bool sets_checkpoints = random_.chance(0.6);
    const Stage stuttering = stutter(in.model, pads, sets_checkpoints, own);
    const auto open_stage = [=](Upstream<Sample> input, const Context& context) {
      return Stutter{std::move(input), context, sets_checkpoints};
    };
    return after(in, in.real.stage("stutter", open_stage), reseeded(stuttering, own));
  }

  Samples one_stage(const Samples& in) {
    const std::uint64_t kind = random_.below(17);
    if (global_streams_ > 0 && (kind == 10 || (is_past_merge_ && (kind == 7 || kind == 11)))) return in;
    switch (kind) {
      case 0:
      case 1:
        return filtered(in);
      case 2:
      case 3:
        return failing(in);
      case 4:
        return flat_mapped(in);
      case 5: {
        const Both<Batch> batches = random_.chance(0.3) ? shuffled(batches_of(in)) : batches_of(in);
        return after(in, batches.real.unbatched(), unbatched(batches.model));
      }
      case 6: {
        const std::size_t size = between(1, 4);
        return after(in, in.real.listed(size).unlisted(),
                     unbatched(batched(in.model, size, LastBatch::keep, in.pads)));
      }
      case 7:
        return sliced(in);
      case 8:
      case 13:
        return packed_rows(in, kind == 13);
      case 9:
        return with_users_stage(in);
      case 10:
        return in.endless ? with_epoch(in, between(1, 30) * scale())
                          : after(in, in.real.repeat(2), repeat(in.model, 2));
      case 11: {
        traits.declares_length = traits.declares_length || in.endless;
        if (in.endless) return after(in, in.real.with_length(5), in.model);
        if (random_.chance(0.5)) return {in.real.repeat(), repeat(in.model, {}), true, in.pads, in.afresh};
        traits.caches = true;
        return {in.real.cached(Draws::keep), cached(in.model, salt("cached")), false, in.pads, false};
      }
      case 12: {
        const auto bare = helper_map(in.real, [](Sample& sample) {
          sample.fields = {{"cls", Bytes::copy_of("1")}};
        });
        const auto real =
            bare.fields({"cls"}).decode().rename({{"n", "cls"}}).map_dict({{"n", [](const Value& n) {
                                                                              return n;
                                                                            }}});
        return stamped(after(in, real.associate([](const std::string&) { return Fields(); }), in.model));
      }
      default:
        return shuffled(in);
    }
  }

  Samples some_stages(Samples samples) {
    for (std::size_t left = random_.below(random_.chance(0.5) ? 2 : 4); left > 0; --left)
      samples = one_stage(samples);
    return samples;
  }

  Random random_;
  const Keys& paths_;
  unsigned ranks_;
  const World& world_;
  unsigned workers_ = 1;
  unsigned global_streams_ = 0;
  bool is_past_merge_ = false;
  std::map<std::string, std::uint64_t> ordinals_;
};

}  // namespace

Drawn random_pipeline(std::uint64_t seed, const Keys& paths, const World& world, unsigned ranks,
                      bool with_streams) {
  RandomPipeline maker(seed, paths, ranks, world);
  return {maker.build(with_streams), maker.traits};
}

Drawn random_global_pipeline(std::uint64_t seed, const Keys& paths, const World& world, unsigned streams,
                             std::size_t per_stream, std::size_t steps) {
  RandomPipeline maker(seed, paths, 1, world);
  return {maker.build_global(streams, per_stream, steps), maker.traits};
}

}  // namespace model
