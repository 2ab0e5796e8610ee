#pragma once

// A plain, slow statement of what each rank must get. It runs on one thread, reads nothing ahead, never seeks
// and is never interrupted: where the loader is saved and resumed, the model just goes on.

#include <cmath>
#include <set>

#include "support/testing.hpp"

namespace model {

/// Thrown where the model does not say what must happen, so that the case proves nothing.
struct Undetermined {};

/// Thrown where the loader must report that a stream has nothing to read, and so cannot repeat it.
struct NothingToRead {};

/// The shards as they are at the moment, and what has been lost of them.
struct World {
  std::vector<std::size_t> sizes;
  bool indexed = false;
  std::vector<std::size_t> counts = sizes;   ///< What the index or a scan says.
  std::set<std::size_t> absent{};            ///< Shards that cannot be opened.
  std::set<std::size_t> vanished{};          ///< Those of them that were there when the run began.
  std::map<std::size_t, std::size_t> cut{};  ///< Shards in which the header of that sample is damaged.
  bool refuses_samples = false;              ///< Whether the maps that can fail do so.

  std::size_t lost_shards = 0;
  std::size_t cut_padding = 0;  ///< Pieces of padding that may count as lost shards too.
  std::size_t bad_samples = 0;
  std::size_t most_passes = 0;
  std::size_t work = 0;
};

/// A sample, a batch or a run of a shard's samples.
struct Item {
  std::uint64_t seed = 0;
  std::vector<std::pair<std::size_t, std::string>>
      keys{};  ///< By shard. A packed row has one for each token.
  std::string stamps{};
  bool padding = false;
  bool gap = false;
  bool may_be_padded = false;  ///< Had it been a gap, an earlier stage would have padded it.
  std::vector<Item> rows{};
  std::size_t shard = 0;
  std::size_t begin = 0;
  std::optional<std::size_t> end{};
  /// For a row of whole samples, the shard of each. They all count if it is lost, until a stage makes it
  /// anew.
  std::vector<std::size_t> samples{};

  bool real() const { return !gap && !padding; }
  std::string key() const {
    if (!real()) return "*";
    std::string text;
    for (const auto& [number, key] : keys) text.append(key).push_back(',');
    return text.append(stamps);
  }
};

struct Place {
  World* world;
  std::uint64_t seed;
  unsigned rank;
  unsigned ranks;
  std::uint64_t pass;
  unsigned worker = 0;
  unsigned workers = 1;

  unsigned stream() const { return rank * workers + worker; }
  std::uint64_t key(std::uint64_t salt) const { return Random::key(seed, pass, stream(), salt); }
  std::uint64_t key_of_all_ranks(std::uint64_t salt) const { return Random::key(seed, pass, 0, salt); }
};

using Next = std::function<std::optional<Item>()>;
using Stage = std::function<Next(const Place&)>;

/// A resume must read again what buffers held, so a sample whose shard has vanished meanwhile is a gap.
inline void drop_vanished(Item& item, const World& world) {
  if (world.vanished.empty()) return;
  const auto is_gone = [&](const auto& key) { return world.vanished.contains(key.first); };
  if (std::erase_if(item.keys, is_gone) > 0 && item.keys.empty()) item.gap = true;
  std::erase_if(item.samples, [&](std::size_t shard) { return world.vanished.contains(shard); });
  for (Item& row : item.rows) drop_vanished(row, world);
}

inline Next open(const Stage& stage, const Place& place) {
  return [next = stage(place), world = place.world, ended = false]() mutable {
    if (++world->work > 50'000) throw Undetermined();  // An endless stream has nothing to give.
    std::optional<Item> item = ended ? std::nullopt : next();
    ended = !item;
    if (item) drop_vanished(*item, *world);
    return item;
  };
}

inline std::vector<Item> take(const Next& next, std::size_t most = SIZE_MAX) {
  std::vector<Item> items;
  while (items.size() < most) {
    std::optional<Item> item = next();
    if (!item) break;
    items.push_back(std::move(*item));
  }
  return items;
}

/// Gives what `refill` returns, one item after another, until it returns nothing.
inline Next in_bursts(std::function<std::optional<std::vector<Item>>()> refill) {
  return [refill = std::move(refill), ready = std::vector<Item>(),
          given = 0UL]() mutable -> std::optional<Item> {
    for (; given == ready.size(); given = 0) {
      auto more = refill();
      if (!more) return std::nullopt;
      ready = std::move(*more);
    }
    return std::move(ready[given++]);
  };
}

inline Next from_list(std::vector<Item> items) {
  return in_bursts(
      [rest = std::optional(std::move(items))]() mutable { return std::exchange(rest, std::nullopt); });
}

/// Replaces each item by any number of items.
inline Stage expand(const Stage& input,
                    const std::function<std::vector<Item>(Item, const Place&)>& parts_of) {
  return [=](const Place& place) {
    return in_bursts([=, next = open(input, place)]() -> std::optional<std::vector<Item>> {
      std::optional<Item> item = next();
      if (!item) return std::nullopt;
      return parts_of(std::move(*item), place);
    });
  };
}

/// Lets `keeps` change each item, and leaves out those for which it returns false.
inline Stage each(const Stage& input, const std::function<bool(Item&, const Place&)>& keeps) {
  return [=](const Place& place) -> Next {
    return [=, next = open(input, place)] {
      std::optional<Item> item = next();
      while (item && !keeps(*item, place)) item = next();
      return item;
    };
  };
}

/// Gives each item the random numbers of its position at this stage.
inline Stage reseeded(const Stage& input, std::uint64_t salt) {
  return [=](const Place& place) -> Next {
    return [next = open(input, place), key = place.key(salt), position = 0UL]() mutable {
      std::optional<Item> item = next();
      if (item) item->seed = Random::key(key, position++);
      return item;
    };
  };
}

// Shards.

inline Stage shard_list(const std::vector<std::size_t>& shards, std::optional<std::uint64_t> shuffle_salt,
                        bool scans) {
  return [=](const Place& place) {
    std::vector<Item> items;
    for (const std::size_t shard : shards) {
      items.push_back({.shard = shard});
      if (scans || place.world->indexed) items.back().end = place.world->counts[shard];
    }
    if (shuffle_salt) Random(place.key_of_all_ranks(*shuffle_salt)).shuffle(items);
    return from_list(items);
  };
}

/// Keeps the items whose position passes, and ends once `stop` positions have been taken.
inline Stage by_position(const Stage& input, const std::function<bool(std::uint64_t, const Place&)>& keeps,
                         std::uint64_t stop = UINT64_MAX) {
  return [=](const Place& place) -> Next {
    return [=, next = open(input, place), position = 0UL]() mutable -> std::optional<Item> {
      while (position < stop) {
        std::optional<Item> item = next();
        if (!item || keeps(position++, place)) return item;
      }
      return std::nullopt;
    };
  };
}

/// `split_by_node` and then `split_by_worker`.
inline Stage split(const Stage& input) {
  return by_position(input, [](std::uint64_t position, const Place& place) {
    return position % place.ranks == place.rank && position / place.ranks % place.workers == place.worker;
  });
}

/// The numbers, among all `total` samples, of a stream's equal share, each with whether it is padding.
inline std::vector<std::pair<std::size_t, bool>> even_share(std::size_t total, Remainder remainder,
                                                            const Place& place) {
  const std::size_t streams = std::size_t{place.ranks} * place.workers;
  const std::size_t shared = remainder == Remainder::drop ? total / streams * streams : total;
  const std::size_t end = (place.stream() + 1) * shared / streams;
  std::vector<std::pair<std::size_t, bool>> share;
  for (std::size_t number = place.stream() * shared / streams; number < end; ++number)
    share.emplace_back(number, false);
  if (remainder == Remainder::pad && share.size() * streams < total) share.emplace_back(end % total, true);
  return share;
}

/// Each sample of the shards, as a run of one.
inline std::vector<Item> single_samples(const Next& shards) {
  std::vector<Item> samples;
  for (const Item& shard : take(shards)) {
    for (std::size_t i = 0; i < shard.end; ++i)
      samples.push_back({.shard = shard.shard, .begin = i, .end = i + 1});
  }
  return samples;
}

/// Where a fold directly follows, only the samples whose keys are `in_fold` are shared out.
inline Stage split_evenly(const Stage& input, Remainder remainder, bool shuffled, std::uint64_t salt,
                          const std::function<bool(const std::string&)>& in_fold = {}) {
  return [=](const Place& place) {
    std::vector<Item> all = single_samples(open(input, place));
    if (in_fold)
      std::erase_if(all, [&](const Item& own) { return !in_fold(cat(own.shard, "-", own.begin)); });
    const bool rotates = remainder == Remainder::drop && shuffled && !all.empty();
    const std::size_t rotation =
        rotates ? Random(Random::key(place.seed, place.pass, salt)).below(all.size()) : 0;
    std::vector<Item> runs;
    for (const auto& [number, padding] : even_share(all.size(), remainder, place)) {
      Item sample = all[(number + rotation) % all.size()];
      sample.padding = padding;
      if (!padding && !runs.empty() && runs.back().shard == sample.shard && runs.back().end == sample.begin) {
        runs.back().end = sample.end;
      } else {
        runs.push_back(sample);
      }
    }
    return from_list(runs);
  };
}

inline Stage global_shuffle(const Stage& input, Remainder remainder, std::uint64_t salt) {
  return [=](const Place& place) {
    const std::vector<Item> all = single_samples(open(input, place));
    std::vector<Item> runs;
    for (const auto& [number, padding] : even_share(all.size(), remainder, place)) {
      runs.push_back(all[permute(number, all.size(), Random::key(place.seed, place.pass, salt))]);
      runs.back().padding = padding;
    }
    return from_list(runs);
  };
}

inline Stage resample(const Stage& input, std::uint64_t salt) {
  return [=](const Place& place) -> Next {
    return [all = take(open(input, place)), key = place.key(salt), position = 0UL]() mutable {
      return all[Random(Random::key(key, position++)).below(all.size())];
    };
  };
}

/// A shard that fails loses all its later samples. Where they were counted, they still use up their random
/// numbers, and they leave gaps if steps were promised.
inline Stage read(const Stage& input, bool pads, bool is_split, std::uint64_t salt) {
  return [=](const Place& place) -> Next {
    const std::uint64_t key = is_split ? place.key(salt) : place.key_of_all_ranks(salt);
    return [=, shards = open(input, place), run = Item{.end = 0}, lost = false,
            position = 0UL]() mutable -> std::optional<Item> {
      World& world = *place.world;
      while (true) {
        if (run.begin == run.end) {
          const std::optional<Item> shard = shards();
          if (!shard) return std::nullopt;
          run = *shard;
          lost = false;
          continue;
        }
        // A sample is known to be whole only once the next header has been read.
        const bool is_cut = world.cut.contains(run.shard) && world.cut[run.shard] - run.begin <= 1;
        const bool has_ended = !run.end && run.begin == world.sizes[run.shard];
        if (!lost && !has_ended && (world.absent.contains(run.shard) || is_cut)) {
          lost = true;
          // Padding may be read whole through the open file of the piece before it.
          ++(run.padding && !world.absent.contains(run.shard) ? world.cut_padding : world.lost_shards);
        }
        if (!run.end && (lost || has_ended)) {
          run.end = run.begin;
          continue;
        }
        Item sample{Random::key(key, position++), {}, "", run.padding, lost};
        if (!lost) sample.keys = {{run.shard, cat(run.shard, "-", run.begin)}};
        ++run.begin;
        if (!lost || pads) return sample;
      }
    };
  };
}

// Order.

inline Stage shuffle(const Stage& input, std::size_t size, std::uint64_t salt) {
  return [=](const Place& place) -> Next {
    return [=, next = open(input, place), buffer = std::vector<Item>(),
            position = 0UL]() mutable -> std::optional<Item> {
      if (position == 0) buffer = take(next, size);
      std::optional<Item> fresh = next();
      if (buffer.empty()) return std::nullopt;
      Item& slot = buffer[Random(Random::key(place.key(salt), position++)).below(buffer.size())];
      if (fresh) return std::exchange(slot, std::move(*fresh));
      Item item = std::exchange(slot, Item(buffer.back()));
      buffer.pop_back();
      return item;
    };
  };
}

inline Stage workers(const Stage& input, unsigned count) {
  return [=](Place place) -> Next {
    std::vector<Next> all;
    place.workers = count;
    for (place.worker = 0; place.worker < count; ++place.worker) all.push_back(open(input, place));
    return [all, turn = 0UL]() mutable -> std::optional<Item> {
      for (std::size_t tried = 0; tried < all.size(); ++tried) {
        if (std::optional<Item> item = all[turn++ % all.size()]()) return item;
      }
      return std::nullopt;
    };
  };
}

// Mixtures.

/// A sample's number of tokens, from its key.
inline std::size_t tokens_of(const std::string& key) { return key == "*" ? 1 : 1 + hash_of(key) % 6; }

/// The weights from each count of items, or each amount, over the whole job.
using Weights = std::map<std::uint64_t, std::vector<double>>;

enum class Order { at_random, in_turn, by_amount, one_after_another };

/// One copy of a mixture, which chooses the branch for each item.
class Mixture {
 public:
  Mixture(const std::vector<Stage>& inputs, Order order, Weights weights, bool stops, std::uint64_t key,
          const Place& place)
      : order_(order),
        weights_(std::move(weights)),
        stops_(stops),
        key_(key),
        copies_(std::uint64_t{place.ranks} * place.workers),
        amounts_(inputs.size()) {
    for (const Stage& input : inputs) {
      live_.push_back(branches_.size());
      branches_.push_back(open(input, place));
    }
  }

  std::optional<Item> operator()() {
    while (weights_.size() > 1 && std::next(weights_.begin())->first <= count_ * copies_) {
      weights_.erase(weights_.begin());
      std::ranges::fill(amounts_, 0);  // New weights do not make up for the past.
    }
    const std::uint64_t key = Random::key(key_, position_++);
    for (Random random(key); !live_.empty();) {
      const std::size_t branch = order_ == Order::at_random   ? drawn(random)
                                 : order_ == Order::by_amount ? furthest_behind(Random(key))
                                                              : live_.front();
      std::optional<Item> item = branches_[branch]();
      if (item) count(branch, *item);
      if (item || stops_) return item;
      std::erase(live_, branch);
    }
    return std::nullopt;
  }

 private:
  double weight(std::size_t branch) const { return weights_.begin()->second[branch]; }

  std::size_t drawn(Random& random) const {
    double left = 0;
    for (const std::size_t branch : live_) left += weight(branch);
    auto chosen = live_.begin();
    for (left *= random.uniform(); chosen + 1 != live_.end() && left >= weight(*chosen); ++chosen)
      left -= weight(*chosen);
    return *chosen;
  }

  /// A tie goes to the first one after a random branch.
  std::size_t furthest_behind(Random random) const {
    const std::size_t first = random.below(branches_.size());
    return std::ranges::min(live_, {}, [&](std::size_t branch) {
      return std::pair(
          weight(branch) == 0 ? HUGE_VAL : static_cast<double>(amounts_[branch]) / weight(branch),
          (branch + branches_.size() - first) % branches_.size());
    });
  }

  void count(std::size_t branch, const Item& item) {
    const std::size_t amount = order_ != Order::by_amount ? 1 : item.real() ? tokens_of(item.key()) : 0;
    count_ += amount;
    amounts_[branch] += std::max<std::size_t>(1, amount);
    if (order_ == Order::in_turn) std::rotate(live_.begin(), live_.begin() + 1, live_.end());
  }

  Order order_;
  Weights weights_;  // The first ones hold now.
  bool stops_;
  std::uint64_t key_;
  std::uint64_t copies_;
  std::vector<std::uint64_t> amounts_;
  std::vector<Next> branches_;
  std::vector<std::size_t> live_;
  std::uint64_t position_ = 0;
  std::uint64_t count_ = 0;
};

inline Stage mix(const std::vector<Stage>& inputs, Order order, const Weights& weights, bool stops,
                 bool endless, std::uint64_t salt) {
  return [=](const Place& place) -> Next {
    const std::uint64_t key = stops && !endless ? Random::key(place.seed, place.pass, salt) : place.key(salt);
    return Mixture(inputs, order, weights, stops, key, place);
  };
}

// Epochs.

inline Stage repeat(const Stage& input, std::optional<std::uint64_t> times) {
  return [=](const Place& place) -> Next {
    return [=, pass = 0UL, next = Next()]() mutable -> std::optional<Item> {
      for (; pass != times; ++pass) {
        Place own = place;
        own.pass = (times ? place.pass * *times : place.pass << 32U) + pass;
        const bool is_new = !next;
        if (is_new) next = open(input, own);
        if (std::optional<Item> item = next()) return item;
        if (is_new && !times) throw NothingToRead();
        next = nullptr;
        place.world->most_passes = std::max(place.world->most_passes, pass);
      }
      return std::nullopt;
    };
  };
}

/// Unless it draws `afresh`, each epoch goes on in the same endless input.
inline Stage with_epoch(const Stage& input, std::size_t items, bool afresh) {
  const auto inputs =
      std::make_shared<std::map<std::pair<unsigned, std::uint64_t>, std::pair<Next, std::uint64_t>>>();
  return [=](Place place) -> Next {
    const std::size_t size = (items + place.workers - 1 - place.worker) / place.workers;
    const std::uint64_t first = afresh ? 0 : place.pass % (1UL << 32U) * size;
    if (!afresh) place.pass >>= 32U;
    return [=, given = 0UL]() mutable -> std::optional<Item> {
      if (given == size) return std::nullopt;
      auto& [next, position] = (*inputs)[{place.stream(), place.pass}];
      if (!next || position > first + given) {
        next = open(input, place);
        position = 0;
      }
      try {
        for (std::uint64_t skipped = position; skipped < first + given; ++skipped) next();
      } catch (const NothingToRead&) {  // The loader may seek past that error of an earlier epoch.
        throw Undetermined();
      }
      position = first + given + 1;
      ++given;
      return next();
    };
  };
}

inline Stage cached(const Stage& input, std::uint64_t salt) {
  const auto recordings = std::make_shared<std::map<unsigned, std::pair<Next, std::vector<Item>>>>();
  const Stage replay = [=](Place place) -> Next {
    place.pass = 0;
    return [=, position = 0UL]() mutable -> std::optional<Item> {
      auto& [next, items] = (*recordings)[place.stream()];
      if (!next) next = open(input, place);
      for (const Item& item : take(next, position == items.size() ? 1 : 0)) items.push_back(item);
      if (position == items.size()) return std::nullopt;
      return items[position++];
    };
  };
  return reseeded(replay, salt);
}

// Batches.

inline void pad(Item& item) {
  item.padding = item.padding || item.gap;
  item.gap = false;
  item.may_be_padded = true;
}

/// For a stage that treats padding and gaps differently.
inline void require_known_status(const Item& item) {
  if (item.gap && item.may_be_padded) throw Undetermined();
}

inline Item batch_of(std::vector<Item> rows, bool pads) {
  if (pads) std::ranges::for_each(rows, pad);
  const std::uint64_t seed = Random::key(rows[0].seed, rows.size());
  return {.seed = seed, .rows = std::move(rows)};
}

inline Stage batched(const Stage& input, std::size_t size, LastBatch last, bool pads) {
  return [=](const Place& place) -> Next {
    return [=, next = open(input, place)]() -> std::optional<Item> {
      std::vector<Item> rows = take(next, size);
      if (rows.size() < (last == LastBatch::drop ? size : 1)) return std::nullopt;
      return batch_of(std::move(rows), pads);
    };
  };
}

inline std::vector<Item> as_parts(std::vector<Item> parts, std::uint64_t seed) {
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i].seed = Random::key(seed, i);
    parts[i].samples.clear();
  }
  return parts;
}

inline Stage unbatched(const Stage& input) {
  return expand(input, [](const Item& batch, const Place&) { return as_parts(batch.rows, batch.seed); });
}

/// A user's stage that sometimes gives a sample twice. Padding bypasses it, and keeps its place as a gap only
/// while the stage has given as many samples as it has taken.
inline Stage stutter(const Stage& input, bool pads, bool sets_checkpoints, std::uint64_t salt) {
  return [=](const Place& place) -> Next {
    return [=, next = open(input, place), first = std::optional<Item>(), again = std::optional<Item>(),
            taken = 0UL, given = 0UL]() mutable -> std::optional<Item> {
      if (pads && taken == given && !first) {
        first = next();
        if (first && !first->real()) {
          first.reset();
          return Item{.gap = true};
        }
      }
      ++given;
      if (again) return std::exchange(again, std::nullopt);
      std::optional<Item> item = first ? std::exchange(first, std::nullopt) : next();
      while (item && !item->real()) item = next();
      const std::uint64_t key = sets_checkpoints ? Random::key(place.key(salt), taken, given - 1)
                                                 : Random::key(place.key(salt), taken);
      ++taken;
      if (item) item->samples.clear();
      if (Random(key).chance(0.3)) again = item;
      return item;
    };
  };
}

inline std::size_t bucket_of(const std::string& key) { return key == "*" ? 0 : tokens_of(key) % 3; }

inline Stage bucketed(const Stage& input, std::size_t size, LastBatch last, bool pads) {
  return [=](const Place& place) -> Next {
    return [=, next = open(input, place),
            buckets = std::map<std::size_t, std::vector<Item>>()]() mutable -> std::optional<Item> {
      while (const std::optional<Item> item = next()) {
        if (item->gap && !pads) continue;
        const std::size_t bucket = bucket_of(item->key());
        buckets[bucket].push_back(*item);
        if (buckets[bucket].size() == size) return batch_of(buckets.extract(bucket).mapped(), pads);
      }
      if (buckets.empty() || last == LastBatch::drop) return std::nullopt;
      return batch_of(buckets.extract(buckets.begin()).mapped(), pads);
    };
  };
}

inline Stage batched_by_tokens(const Stage& input, std::size_t budget, std::size_t window, bool pads) {
  return expand(batched(input, window, LastBatch::keep, false), [=](const Item& whole, const Place&) {
    const auto good = std::ranges::find(whole.rows, false, &Item::gap);
    std::multimap<std::size_t, Item, std::greater<>> by_length;
    for (const Item& row : whole.rows) {
      require_known_status(row);
      if (row.gap && pads && good == whole.rows.end()) throw Undetermined();
      if (!row.gap || pads) by_length.emplace(tokens_of((row.gap ? *good : row).key()), row);
    }
    std::vector<Item> batches;
    for (auto next = by_length.begin(); next != by_length.end();) {
      std::vector<Item> rows;
      for (const std::size_t most = budget / next->first; next != by_length.end() && rows.size() < most;
           ++next)
        rows.push_back(next->second);
      batches.push_back(batch_of(rows, pads));
    }
    Random(whole.seed).shuffle(batches);
    return as_parts(batches, whole.seed);
  });
}

inline Stage packed(const Stage& input, std::size_t length, LastBatch last, std::uint64_t salt) {
  const Stage tokens = expand(input, [](const Item& document, const Place&) {
    return std::vector<Item>(document.real() ? tokens_of(document.key()) : 0, document);
  });
  const Stage rows = expand(batched(tokens, length, last, false), [](const Item& batch, const Place&) {
    Item row;
    for (const Item& token : batch.rows) {
      if (!token.gap) row.keys.push_back(token.keys[0]);
    }
    row.gap = row.keys.empty();
    return std::vector{row};
  });
  return reseeded(rows, salt);
}

/// The samples that wait to be packed whole.
class PackingWindow {
 public:
  PackingWindow(Next input, std::size_t size) : input_(std::move(input)), size_(size) {}

  std::optional<Item> next_row(std::size_t room) {
    Item row;
    fill();
    if (held_.empty()) return std::nullopt;
    do {
      room -= take(1, row);
      fill();
    } while (!held_.empty() && tokens_in(1) <= room && tokens_in(SIZE_MAX) < 2 * room);
    std::size_t best = 0;
    for (std::size_t subset = 1; subset < 1UL << held_.size(); ++subset) {
      if (tokens_in(subset) <= room && tokens_in(subset) > tokens_in(best)) best = subset;
    }
    take(best, row);
    return row;
  }

 private:
  struct Held {
    std::size_t number;
    Item item;
  };

  void fill() {
    for (; held_.empty() || read_ - held_[0].number < size_; ++read_) {
      const std::optional<Item> item = input_();
      if (!item) return;
      if (item->real()) held_.push_back({read_, *item});
    }
  }

  // Bit i of a subset stands for the i-th oldest sample.

  std::size_t tokens_in(std::size_t subset) const {
    std::size_t tokens = 0;
    for (std::size_t i = 0; i < held_.size(); ++i)
      tokens += (subset >> i & 1U) * tokens_of(held_[i].item.key());
    return tokens;
  }

  std::size_t take(std::size_t subset, Item& row) {
    const std::size_t tokens = tokens_in(subset);
    for (Held& own : std::exchange(held_, {})) {
      if (subset % 2 == 1) row.keys.insert(row.keys.end(), tokens_of(own.item.key()), own.item.keys[0]);
      if (subset % 2 == 1) row.samples.push_back(own.item.keys[0].first);
      if (subset % 2 == 0) held_.push_back(std::move(own));
      subset /= 2;
    }
    return tokens;
  }

  Next input_;
  std::size_t size_;
  std::vector<Held> held_;
  std::size_t read_ = 0;
};

inline Stage packed_samples(const Stage& input, std::size_t length, std::size_t window, std::uint64_t salt) {
  const Stage rows = [=](const Place& place) -> Next {
    return
        [length, own = PackingWindow(open(input, place), window)]() mutable { return own.next_row(length); };
  };
  return reseeded(rows, salt);
}

}  // namespace model
