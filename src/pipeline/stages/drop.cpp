#include "core/text.hpp"
#include "pipeline/program.hpp"
#include "pipeline/run.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Removes the items that were rejected or skipped. A landmark is {output number, input number}.
class DropStage final : public Cursor {
 public:
  DropStage(const Node& node, const Scope& scope, Dropping dropping)
      : upstream_(Stream::before(node, scope)),
        track_(scope.run->track(node, scope)),
        dropping_(dropping),
        endless_(node.flow.endless) {}

  std::optional<Item> next() override {
    constexpr std::uint64_t hopeless = 1'000'000;
    if (position() >= next_mark_) {
      track_->add({position(), upstream_.position()});
      next_mark_ = position() + (dropping_ == Dropping::often ? 16 : 64);
    }
    for (std::uint64_t dropped = 0; !endless_ || dropped < hopeless; ++dropped) {
      std::optional<Item> item = upstream_.next();
      if (!item || item->status != Item::Status::dropped) return item;
    }
    throw DataError(cat("an endless stream has had ", hopeless,
                        " items in a row rejected; check the condition of select"));
  }

  std::uint64_t seek(std::uint64_t target) override {
    if (dropping_ == Dropping::only_if_skipping) return upstream_.seek(target);
    Landmark from{position(), upstream_.position()};
    if (const auto mark = track_->at_or_before(target, 2); mark && (*mark)[0] > position()) from = *mark;
    // Between two landmarks that are equally far apart on both sides, nothing was dropped.
    if (const auto later = track_->after(target, 2);
        later && (*later)[0] - from[0] == (*later)[1] - from[1]) {
      from = {target, from[1] + (target - from[0])};
    }
    upstream_.seek(from[1]);
    return discard(from[0], target);
  }

  Length length() override {
    if (dropping_ == Dropping::often) return {};
    Length length = upstream_.length();
    length.exact = length.exact && dropping_ == Dropping::only_if_skipping;
    return length;
  }

 private:
  Stream upstream_;
  std::shared_ptr<Track> track_;
  Dropping dropping_;
  bool endless_;
  std::uint64_t next_mark_ = 0;
};

}  // namespace

void add_drop(Program& program, Dropping dropping) {
  const bool runs_ahead = program.last()->runs_ahead;
  Node& node = program.add<DropStage>("drop", dropping);
  node.keeps_items = true;
  node.keeps_places = dropping != Dropping::often;  // a few kept rows would pin many batches' memory
  node.runs_ahead = runs_ahead;
}

}  // namespace wds::detail
