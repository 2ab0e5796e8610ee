#include "core/errors.hpp"
#include "core/text.hpp"
#include "format/random_access.hpp"
#include "pipeline/runtime/even_split.hpp"
#include "pipeline/runtime/leftovers.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/parts.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/shard_items.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "pipeline/stages/unnumbered.hpp"
#include "wds/pipeline/sources.hpp"

namespace wds {
namespace detail {
namespace {

class GlobalShuffleCursor final : public Cursor {
 public:
  GlobalShuffleCursor(const Node& node, const Scope& scope, const GlobalShuffleOptions& options)
      : node_(node),
        shards_(shards_in(*node.facts.sources.at(0), scope)),
        scope_(scope),
        log_(node, scope),
        samples_(
            shards_,
            {options.read, open_shards_in_all / (scope.rank_is_stream ? scope.world_size : scope.workers) + 1,
             scope.resources->options.io},
            scope.resources->view_draw(scope.epoch)),
        warns_of_links_(options.read.warn_of_lone_links),
        order_(Random::key(scope.seed, scope.epoch, node.salt)) {
    if (node.facts.sources.at(0)->draws)
      throw UsageError(
          "global_shuffle() takes all shards, so a YAML spec cannot choose or resample them; use dataset()");
    const auto all = [&](std::size_t) { return Selection(0, samples_.size()); };
    const std::vector<Piece>* left = leftovers_of(node, scope);
    for (const Piece& piece :
         left != nullptr ? *left : even_pieces({{0, samples_.size()}}, all, options.remainder, scope)) {
      if (piece.padding) padding_ = piece;
      for (const auto& [begin, end] : piece.samples.ranges()) {
        if (!piece.padding) places_.add(begin, end);
      }
    }
  }

  std::optional<Item> next(Access /*access*/) override {
    if (!std::exchange(has_started_, true) && scope_.stream == 0) report_damaged_shards();
    if (position() == size()) return std::nullopt;
    Item item{.seed = Random::key(scope_.key, position()),
              .real_samples = position() < places_.size() ? 1U : 0U};
    std::vector<UnnumberedSample> unnumbered;
    try {
      const std::uint64_t place = item.real_samples > 0 ? places_.at(position()) : padding_.samples.at(0);
      const std::uint64_t number = permute(place % samples_.size(), samples_.size(), order_);
      item.put(samples_.at(number, unnumbered, scope_.stop));
      if (position() >= places_.size()) mark_padding(item, Unit::sample);
    } catch (const std::exception&) {
      item.put(Failure{current_error_at("in global_shuffle"), "global_shuffle"});
      item.status = Item::Status::failed;
    }
    if (position() < places_.size())
      report_unnumbered(node_, scope_, warns_of_links_, shards_->size() + position(), unnumbered);
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access /*access*/) override { return std::min(target, size()); }
  Length length() override {
    Length length = Length::exactly(size());
    if (padding_.padding) length.padding = {{places_.size(), padding_.is_surplus}};
    return length;
  }

  // To the restart, the whole order is one shard. Added shards have orders of their own.
  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    if (scope_.part > 0 || shards_->size() != node_.facts.sources[0]->list->size()) return false;
    leftovers.pieces[{node_.name(), scope_.epoch}][{scope_.stream, 0}] = {
        {.samples = places_.picked(outputs)}};
    return true;
  }

 private:
  static constexpr std::size_t open_shards_in_all = 128;

  std::uint64_t size() const { return places_.size() + padding_.samples.size(); }

  /// No read would report what follows the damage that a scan met, or what a shard with no samples holds.
  void report_damaged_shards() {
    for (std::size_t i = 0; i < shards_->size(); ++i) {
      if (const std::exception_ptr error = scan_failure_of((*shards_)[i]))
        log_.record_loss(i, {Loss::Kind::shard}, {error});
      report_unnumbered(node_, scope_, warns_of_links_, i, samples_.unnumbered_if_empty(i, scope_.stop));
    }
  }

  const Node& node_;
  std::shared_ptr<const ShardList> shards_;
  Scope scope_;
  StageLog log_;
  RandomAccess samples_;
  bool warns_of_links_;
  Selection places_;  // Of this stream's samples in the order of all.
  Piece padding_;
  std::uint64_t order_;
  bool has_started_ = false;
};

/// It lists the shards, splits their samples evenly and reads them.
class GlobalShuffle final : public Stage {
 public:
  GlobalShuffle(Source source, GlobalShuffleOptions options)
      : Stage("global_shuffle", {}),
        source_(std::make_shared<Source>(std::move(source))),
        options_(std::move(options)) {}

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", kind}, {"remainder", name_of(options_.remainder)}};
  }

  void derive(const Facts& /*before*/, Facts& facts) const override {
    facts.sources = {source_};
    facts.split_evenly(options_.remainder, kind);
    facts.become(Unit::sample);
    facts.shuffle(name(facts));
    facts.origin = Origin::each_sample;
    facts.pads_gaps = true;
    facts.has_failures = true;
    facts.needs_all_shards = true;
  }

  void configure(Node& node) const override {
    node.timed_as = kind;
    node.counts.counts_shards = true;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<GlobalShuffleCursor>(node, scope, options_);
  }

 private:
  std::shared_ptr<Source> source_;
  GlobalShuffleOptions options_;
};

}  // namespace
}  // namespace detail

Pipeline<Sample> global_shuffle(Shards shards, GlobalShuffleOptions options) {
  using namespace detail;
  return Pipeline<Sample>(extend(nullptr, [shards = std::move(shards),
                                           options = std::move(options)](StageList& list) {
    list.add(GlobalShuffle({shards, {.need = Need::offsets, .read = options.read, .random = true}}, options));
  }));
}

}  // namespace wds
