#pragma once

#include "pipeline/plan/stage.hpp"

namespace wds::detail {

/// How the processes of one rank divide its items.
struct Division {
  enum class Way {
    none,
    draws,   ///< Each has its own seed, and a part of the `with_epoch`.
    ranges,  ///< Each gives one run of the items.
    shards   ///< Each reads some of the shards.
  };
  Way way = Way::none;
  ProcessShare process{};
  std::uint64_t items_per_step = 1;  ///< At the `with_epoch`, which is divided in whole steps.
};

/// What a pipeline is planned for.
struct Setup {
  unsigned world_size = 1;
  Division division{};
  bool splits_folds = false;  ///< Whether a fold becomes a selection of the even split, where it can.
};

/// The stages of a pipeline or a branch, each with the facts that follow it. Stages add themselves.
class Chain {
 public:
  struct Link {
    StagePtr stage;
    Facts facts;
    std::vector<Chain> branches{};
  };

  /// With `totals`, it runs inside the streams of a global batch.
  Chain(const PlanPtr& plan, const Setup& own_setup, std::set<unsigned>* totals = nullptr);

  /// Lets the last of `stages` add itself, which adds those before it.
  void build(std::span<const StagePtr> stages);

  /// Checks a stage against the facts so far, and puts it at the end.
  void append(StagePtr stage);

  /// Removes the last stage.
  StagePtr take_back();

  const Facts& facts() const;

  Setup setup;
  std::vector<Link> links;
  std::vector<std::string> warnings;

  // What a global batch and the stages around it tell each other.
  std::set<unsigned>* stream_totals;  ///< Where the merges that it replaces leave their numbers of streams.
  bool has_lost_merge = false;        ///< Whether this chain had such a merge.
  std::size_t end_of_pass = 0;        ///< The links up to here must not see the items of two passes.
  bool is_read_without_end = false;   ///< A later stage repeats the items for ever.
  bool repeats_in_streams = false;    ///< The streams do that themselves.
};

/// Derives the facts after each stage, and refuses a pipeline that would hang, lose data or duplicate it.
Chain check(const PlanPtr& plan, Setup setup);

}  // namespace wds::detail
