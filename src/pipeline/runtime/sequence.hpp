#pragma once

#include "pipeline/runtime/stage_log.hpp"

namespace wds::detail {

/// Gives the items of several inputs, one input after another. Its log counts the items of each.
class SequenceCursor : public Cursor {
 public:
  std::optional<Item> next(Access access) override;
  std::uint64_t seek(std::uint64_t target, Access access) override;
  Length length() override;
  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override;

 protected:
  /// For the inputs from number `first` up to `end`, which may be `never`.
  SequenceCursor(Scope scope, StageLog log, std::uint64_t first, std::uint64_t end)
      : scope_(std::move(scope)),
        log_(std::move(log)),
        first_(first),
        end_(std::max(first, end)),
        index_(first) {}

  virtual Input open(std::uint64_t index, Scope scope) const = 0;

  /// Called when an input has given nothing at all.
  virtual void on_empty(std::uint64_t /*index*/) const {}

  /// Says up to which input leftovers are noted, where this stream's begin in `first` and reach into `last`.
  virtual std::uint64_t end_of_leftovers(std::uint64_t /*first*/, std::uint64_t /*last*/,
                                         Leftovers& /*leftovers*/) const {
    return end_;
  }

  const Scope scope_;

 private:
  Input& current();
  void end_input();

  StageLog log_;
  std::uint64_t first_;
  std::uint64_t end_;
  std::uint64_t index_;
  std::optional<Input> current_;
  std::uint64_t start_ = 0;  // The position at which that input starts.
};

}  // namespace wds::detail
