#pragma once

#include "pipeline/runtime/cursor.hpp"
#include "pipeline/stages/batch_memory.hpp"
#include "wds/pipeline/loader_options.hpp"

namespace wds::detail {

/// What a map may use for one item.
struct MapContext {
  Random random;
  const LoaderOptions& options;
  const std::stop_token& stop;
  Unit input;
  BatchMemory& memory;
  std::uint64_t position;
  std::size_t& columns;   ///< How many arrays this item has taken from `memory`.
  bool draws_are_cached;  ///< As in `Demand`.
};

/// What a rejected item holds in place of its value.
struct Rejection {
  const std::string* stage = nullptr;
  std::optional<Sample> sample{};  ///< With its fields' names, but not their values.

  std::string describe() const;
};

/// Work on one item at a time.
struct Map {
  std::function<void(Item&, MapContext&)> work{};
  bool can_fail = false;                     ///< An error in it may be skipped.
  bool can_reject = false;                   ///< It may mark items as rejected.
  bool collates = false;                     ///< It turns a group of items into a batch.
  bool light = false;                        ///< It is not worth a trip to the pool on its own.
  bool waits = false;                        ///< It may wait for I/O, so it must not hold up the pool.
  std::vector<std::string> wanted_fields{};  ///< If any are named, it hands on no others.
  bool fills_device = false;                 ///< Its results take a device's memory, so only few may wait.
  std::function<void()> on_epoch_start{};    ///< It is called on the trainer's thread.
};

/// A stage that does such work. The optimiser joins neighbouring ones into one task.
class MapStage : public Stage {
 public:
  /// By default it gives the unit that it takes.
  MapStage(const std::string& own_kind, Map own_map, std::optional<Unit> output = {})
      : Stage(own_kind, {.count = Preserves::Count::same,
                         .order = true,
                         .seeds = true,
                         .reads_to_end = true,
                         .rereads = Preserves::Rereads::nothing}),
        work(std::move(own_map)),
        settings{{"stage", own_kind}},
        output_(output) {}

  Identity identity(const Facts& /*own*/) const override { return settings; }
  void derive(const Facts& /*before*/, Facts& facts) const override {
    facts.unit = output_.value_or(facts.unit);
  }
  const Map* map() const override { return &work; }
  std::unique_ptr<Cursor> open(const Node& /*node*/, const Scope& /*scope*/) const override {
    return nullptr;
  }

  Map work;
  Identity settings;  ///< Its identity.

 private:
  std::optional<Unit> output_;
};

/// A map that runs a function. Its errors say which sample it was given, and its result keeps that sample's
/// identity and padding.
MapStage function_stage(const std::string& name, std::optional<Unit> output,
                        std::function<void(Item&, MapContext&)> function);

}  // namespace wds::detail
