// Seeded random runs that are changed several times. The model of `continue_from` is a table of how often
// each token has come in each pass. WDS_TEST_SEEDS sets the number of cases, and WDS_TEST_FIRST_SEED the
// first.

#include <iostream>

#include "support/testing.hpp"

namespace {

constexpr std::int64_t sources_in_all = 3;
constexpr std::int64_t shards_per_source = 4;

/// A number that names one token of one sample in one pass.
struct Token {
  std::int64_t pass;
  std::int64_t shard;
  std::int64_t sample;
  std::int64_t index;

  static Token from(std::int64_t number) {
    return {number / 100'000, number / 1000 % 100, number / 10 % 100, number % 10};
  }
  std::int64_t number() const { return pass * 100'000 + shard * 1000 + sample * 10 + index; }
};

std::int64_t tokens_in(std::int64_t shard, std::int64_t sample) { return 1 + (shard + sample * sample) % 4; }
bool is_wanted(std::int64_t number) { return Token::from(number).sample % 5 != 3; }

/// Gives each sample its tokens. It is a stage, since only a stage is told the pass.
struct Tokenize {
  Upstream<Sample> input;
  std::int64_t pass;

  std::optional<Sample> next() {
    std::optional<Sample> sample = input.next();
    if (!sample) return sample;
    Token token{pass, std::stoi(sample->key), std::stoi(sample->key.substr(sample->key.find('-') + 1)), 0};
    std::vector<std::int64_t> tokens;
    for (; token.index < tokens_in(token.shard, token.sample); ++token.index)
      tokens.push_back(token.number());
    sample->fields = {{"t", Array::of(tokens)}};
    return sample;
  }
  std::uint64_t seek(std::uint64_t position) { return input.seek(position); }
};

/// What stays the same during a run.
struct RunShape {
  explicit RunShape(Random& random)
      : global(random.chance(0.6)),
        streams(static_cast<unsigned>(1 + random.below(global ? 4 : 2))),
        is_mixed(random.chance(0.8)),
        is_endless(random.chance(0.6)),
        by_amount(random.chance(0.3)),
        source_kind(random.below(4)),
        buffer(random.below(8)),
        later_buffer(random.chance(0.3) ? 2 + random.below(8) : 0),
        filters(random.chance(0.3)),
        packs(random.chance(0.3)),
        buckets(!packs && random.chance(0.3)) {}

  bool global;
  unsigned streams;  ///< Without a global batch, these are the ranks, and each has two workers.
  bool is_mixed;
  bool is_endless;
  bool by_amount;
  std::uint64_t source_kind;
  std::size_t buffer;
  std::size_t later_buffer;
  bool filters;
  bool packs;
  bool buckets;
};

/// What changes.
struct RunSettings {
  std::map<std::int64_t, double> weights;  ///< By source.
  std::set<std::int64_t> shards;
  std::size_t batch = 1;
  std::size_t epoch_length = 1;
};

class ChangingRun {
 public:
  ChangingRun(std::uint64_t seed, const Dataset& data, const std::vector<std::size_t>& sizes)
      : seed_(seed), random_(seed), data_(data), sizes_(sizes), shape_(random_) {
    for (std::int64_t source = 0; source < sources_in_all; ++source) {
      if (source == 0 || (shape_.is_mixed && random_.chance(0.6))) settings_.weights[source] = 1;
      settings_.shards.insert(source * shards_per_source + 1);  // This one is large enough for all streams.
    }
    change_settings();
    old_shards_ = settings_.shards;
  }

  /// Returns false if a change was refused, as some are near the end of a finite epoch.
  bool run() {
    run_some(random_.below(8), false);
    for (std::uint64_t changes = 1 + random_.below(3); changes > 0; --changes) {
      change_settings();
      const std::string from = states_.dump();
      CAPTURE(from);
      const std::string error = error_of([&] { run_some(1 + random_.below(8), true); });
      if (error == Mentions("cannot resume: ")) {
        CAPTURE(error);
        REQUIRE(!shape_.is_endless);
        return false;
      }
      REQUIRE(error == "(nothing was thrown)");
      if (random_.chance(0.3)) check_that_states_resume_exactly();
    }
    for (auto& [source, weight] : settings_.weights) weight = 1;
    settings_.epoch_length = 25;
    const bool had_finished = has_finished();
    const std::string error = error_of([&] { run_some(shape_.is_endless ? 1 : SIZE_MAX, true); });
    if (!shape_.is_endless && error == Mentions("cannot resume: ")) return false;
    REQUIRE(error == "(nothing was thrown)");
    const auto passes_to_check = latest_passes_;
    for (int round = 0; shape_.is_endless && round < 40 && !is_complete(passes_to_check); ++round)
      run_some(40, false);
    CHECK((is_complete(passes_to_check) || had_finished));
    return true;
  }

 private:
  void change_settings() {
    if (has_finished()) return;
    for (std::int64_t source = 0; shape_.is_mixed && source < sources_in_all; ++source) {
      if (random_.chance(0.3)) settings_.weights[source] = static_cast<double>(1 + random_.below(3));
      if (source == 0 || !random_.chance(0.15) || settings_.weights.erase(source) == 0) continue;
      if (shape_.later_buffer > 0 || shape_.packs || shape_.buckets || !shape_.is_endless)
        lost_buffers_.insert(source);
    }
    for (std::int64_t shard = 0; shard < sources_in_all * shards_per_source; ++shard) {
      if (random_.chance(0.15)) settings_.shards.insert(shard);
    }
    if (random_.chance(0.5)) settings_.batch = 1 + random_.below(3);
    if (random_.chance(0.5)) settings_.epoch_length = 1 + random_.below(10);
  }

  Pipeline<Sample> source(std::int64_t number) const {
    Keys paths;
    for (const std::int64_t shard : settings_.shards) {
      if (shard / shards_per_source == number) paths.push_back(data_.paths[shard]);
    }
    const auto open = [](Upstream<Sample> input, const Context& context) {
      return Tokenize{std::move(input), static_cast<std::int64_t>(context.epoch)};
    };
    const auto shards = shard_list(paths).shuffle();
    const auto samples = shape_.source_kind == 0   ? global_shuffle(paths)
                         : shape_.source_kind == 1 ? shards.read_samples().split_by_node().split_by_worker()
                                                   : shards.split_evenly().read_samples();
    const auto tokens = samples.stage("tokens", open, {.keeps_count = true}).shuffle(shape_.buffer);
    return (shape_.global ? tokens.streams(shape_.streams) : tokens.workers(2)).named(cat("source ", number));
  }

  Pipeline<Batch> pipeline() const {
    std::vector<Pipeline<Sample>> sources;
    std::vector<double> weights;
    for (const auto& [number, weight] : settings_.weights) {
      sources.push_back(source(number));
      weights.push_back(weight);
    }
    const WhenExhausted rule = shape_.is_endless ? WhenExhausted::repeat : WhenExhausted::drop;
    Pipeline<Sample> samples = !shape_.is_mixed   ? sources[0]
                               : shape_.by_amount ? mix_by_amount(sources, weights, "t", rule)
                                                  : mix(sources, weights, rule);
    samples = samples.shuffle(shape_.later_buffer);
    if (shape_.filters)
      samples = samples.select(
          [](const Sample& sample) { return is_wanted(sample["t"].array().values<std::int64_t>()[0]); });
    if (shape_.packs) samples = samples.packed("t", 5, {.fill = -1});
    const BatchSize size = shape_.global ? global_batch(settings_.batch * shape_.streams) : settings_.batch;
    const Padding padding{{"t"}, -1};
    const auto batches = shape_.buckets ? samples.bucketed(by_length("t", {1, 2}), size, padding)
                                        : samples.batched(size, padding);
    return shape_.is_endless ? batches.with_epoch(settings_.epoch_length) : batches.uneven_steps();
  }

  bool has_finished() const {
    return !shape_.is_endless && !states_.is_null() &&
           std::ranges::all_of(states_,
                               [](const nlohmann::json& state) { return state["finished"] == true; });
  }

  /// Runs all ranks from `states_`, and returns the tokens of each step.
  std::vector<std::multiset<std::int64_t>> take_steps(std::size_t steps, bool continues) {
    const nlohmann::json from = std::exchange(states_, {});
    const bool can_move = shape_.global && (from.is_null() || from[0]["rigid"].get<std::string>().empty());
    const unsigned ranks = can_move        ? static_cast<unsigned>(1 + random_.below(shape_.streams))
                           : shape_.global ? static_cast<unsigned>(from.size())
                                           : shape_.streams;
    std::vector<std::multiset<std::int64_t>> tokens;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      Loader loader(pipeline(), as_rank(rank, ranks, seed_));
      if (continues) loader.continue_from(from);
      if (!continues && !from.is_null()) loader.resume(from);
      std::optional<Epoch<Batch>> epoch = loader.epoch(loader.current_epoch());
      for (std::size_t step = 0; step < steps;) {
        const std::optional<Batch> batch = epoch->next();
        if (!batch && !shape_.is_endless) break;
        if (!batch) epoch = loader.epoch(loader.current_epoch() + 1);
        if (!batch) continue;
        tokens.resize(std::max(tokens.size(), ++step));
        for (std::size_t row = 0; row < batch->size(); ++row) {
          const Sample sample = batch->sample(row);
          for (const std::int64_t token : sample["t"].array().values<std::int64_t>()) {
            if (token >= 0 && !sample.padding) tokens[step - 1].insert(token);
          }
        }
      }
      states_.push_back(nlohmann::json::parse(loader.state().dump()));
    }
    return tokens;
  }

  void run_some(std::size_t steps, bool continues) {
    const std::string from = states_.dump();
    const auto tokens = take_steps(steps, continues);
    CAPTURE(from, steps, continues);
    for (const auto& step : tokens) {
      for (const std::int64_t number : step) {
        CAPTURE(number);
        REQUIRE(delivered_.insert(number).second);
        const Token token = Token::from(number);
        std::int64_t& latest = latest_passes_[token.shard / shards_per_source];
        latest = std::max(latest, token.pass);
        first_passes_.try_emplace(token.shard, token.pass);
        first_passes_[token.shard] = std::min(first_passes_[token.shard], token.pass);
      }
    }
  }

  void check_that_states_resume_exactly() {
    const nlohmann::json start = states_;
    const auto whole = take_steps(6, false);
    states_ = start;
    auto pieces = take_steps(2, false);
    for (auto& step : take_steps(4, false)) pieces.push_back(std::move(step));
    states_ = start;
    REQUIRE(pieces == whole);
  }

  /// Whether all tokens have come in each pass up to those. An added shard must come in every pass from its
  /// first.
  bool is_complete(std::map<std::int64_t, std::int64_t> last_passes) {
    for (const std::int64_t shard : settings_.shards) {
      const std::int64_t source = shard / shards_per_source;
      if (!settings_.weights.contains(source) || lost_buffers_.contains(source)) continue;
      const std::int64_t first =
          old_shards_.contains(shard) || !first_passes_.contains(shard) ? 0 : first_passes_[shard];
      for (Token token{first, shard, 0, 0}; token.pass <= std::max(first, last_passes[source]);
           ++token.pass) {
        if (!has_all_tokens(token)) return false;
      }
    }
    return true;
  }

  bool has_all_tokens(Token token) const {
    for (token.sample = 0; token.sample < static_cast<std::int64_t>(sizes_[token.shard]); ++token.sample) {
      for (token.index = 0; token.index < tokens_in(token.shard, token.sample); ++token.index) {
        if (delivered_.contains(token.number()) != (!shape_.filters || is_wanted(token.number())))
          return false;
      }
    }
    return true;
  }

  std::uint64_t seed_;
  Random random_;
  const Dataset& data_;
  const std::vector<std::size_t>& sizes_;
  RunShape shape_;
  RunSettings settings_;
  nlohmann::json states_;
  std::set<std::int64_t> old_shards_;
  std::set<std::int64_t> lost_buffers_;  // Removed sources, of which later stages may have held samples.
  std::set<std::int64_t> delivered_;
  std::map<std::int64_t, std::int64_t> latest_passes_;  // By source.
  std::map<std::int64_t, std::int64_t> first_passes_;   // By shard.
  Warnings quiet_;
};

}  // namespace

TEST_CASE("after any changes, each token comes once in each pass") {
  const std::vector<std::size_t> sizes{3, 24, 7, 1, 9, 20, 2, 5, 4, 22, 11, 6};
  const Dataset data(sizes);
  write_index(data.paths);
  const auto first = std::stoull(environment("WDS_TEST_FIRST_SEED").value_or("0"));
  const auto cases = (std::stoull(environment("WDS_TEST_SEEDS").value_or("300")) + 1) / 2;
  std::size_t accepted = 0;
  for (std::uint64_t seed = first; seed < first + cases; ++seed) {
    CAPTURE(seed);
    accepted += ChangingRun(seed, data, sizes).run() ? 1 : 0;
  }
  std::cout << "changes: " << accepted << " agree, " << cases - accepted << " refused\n";
  // One case is run alone to reproduce a failure, and may be a refused one.
  if (cases != 1) CHECK(10 * accepted > 8 * cases);
}
