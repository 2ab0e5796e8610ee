#pragma once

#include <map>
#include <memory>
#include <optional>

#include "pipeline/plan/program.hpp"
#include "pipeline/resume/changes.hpp"
#include "pipeline/runtime/journal.hpp"
#include "pipeline/runtime/meter.hpp"
#include "pipeline/runtime/need.hpp"

namespace wds::detail {

class Input;
class Leftovers;
class Resources;
class SpareItems;

/// The open inputs that a probe's stages keep from one pass to the next, by their nodes and streams.
using ProbeInputs = std::map<std::pair<const Node*, unsigned>, std::shared_ptr<void>>;

/// Where a stage is opened, with what only the library's own stages need.
struct Scope : Context {
  Resources* resources = nullptr;
  unsigned stream = 0;                ///< Tells apart the instances of a stage that see different items.
  std::shared_ptr<const Logs> saved;  ///< What the run that is being resumed had done, if anything.
  Journal* journal = nullptr;         ///< Null in a probe, which asks a question and logs nothing.
  std::uint64_t passed_outputs = 0;   ///< For a reader: how many of its outputs the saved run had passed.
  SpareItems* spares = nullptr;       ///< Set while padding is being made.
  bool rank_is_stream = false;        ///< Before a global batch, each stream is opened as a rank.

  bool rows_move = false;  ///< As in `EpochProgress`.
  std::shared_ptr<const ItemsNeeded>
      need;  ///< What the next stage needs in this epoch. Null if that has no limit.

  std::shared_ptr<const Changes> changes;  ///< What `continue_from` has changed, if anything.
  std::size_t known_changes = SIZE_MAX;    ///< The shards that later changes have added are left out.
  std::uint64_t part = 0;  ///< Above zero, only the shards that change `part - 1` added are read.
  const Node* opens_parts_of = nullptr;  ///< Set while that node is opened for one part.

  Folds* counted_folds = nullptr;       ///< In a probe, readers' lengths count only the members of these.
  ProbeInputs* probe_inputs = nullptr;  ///< Set in a probe that may read many passes.

  bool is_probe() const { return journal == nullptr; }
  /// The same scope for a probe. Only a probe works out a length whatever that costs.
  Scope probe() const {
    Scope own = *this;
    own.journal = nullptr;
    return own;
  }
  const Restart* restart() const { return changes && changes->restart ? &*changes->restart : nullptr; }
  /// What a stage noted in this pass before the restart, or null.
  const Tally* tally_of(const Node& node) const;
};

/// How the items after this one will be asked for.
enum class Access {
  prefetch,  ///< All of them, so queues may read ahead.
  in_order,  ///< Only the next few, so nothing is read ahead.
  sparse,    ///< Only scattered ones, such as those that a shuffle held, so each is fetched on its own.
  locate     ///< Perhaps none, so a seek only finds its place, and reads no more than it must for that.
};

/// Where the even split's padding lies among a stage's items.
struct PaddingPlace {
  std::uint64_t position = 0;
  bool is_surplus = false;  ///< As in `Item`.
};

/// How many items a stage gives.
struct Length {
  std::optional<std::uint64_t> count{};
  bool exact = false;                   ///< Only then may a stage rely on it.
  std::optional<std::uint64_t> rows{};  ///< For batches, the samples in all of them.
  std::vector<PaddingPlace> padding{};  ///< In ascending order, and only where it follows without reading.

  static Length exactly(std::uint64_t count) { return {count, true}; }
  std::optional<std::uint64_t> known() const { return exact ? count : std::nullopt; }

  /// The length of one run of items after another.
  Length plus(const Length& other) const;
};

/// An open stage, which is asked for one item after another.
class Cursor {
 public:
  virtual ~Cursor() = default;

  virtual std::optional<Item> next(Access access) = 0;

  /// Goes forward to item `target`, and returns the number reached, which is less only at the end.
  /// The default reads and discards.
  virtual std::uint64_t seek(std::uint64_t target, Access access) {
    return discard(position_, target, access);
  }

  /// Reads no shard.
  virtual Length length() { return {}; }

  /// Notes which samples lie behind `outputs`, which are the items that a saved run had not delivered. The
  /// cursor has not been used yet. By default a stage cannot tell, and the run keeps its size.
  virtual bool note_leftovers(const Selection& /*outputs*/, Leftovers& /*leftovers*/) { return false; }

 protected:
  /// Does that for a stage that holds no item between two outputs, by asking where a seek leaves its inputs.
  bool note_by_seeking(const Selection& outputs, const std::vector<Input*>& inputs, Leftovers& leftovers);

  /// The number of the item that `next` is to give.
  std::uint64_t position() const { return position_; }

  /// For a seek that has come as far as `from`: goes on to `target` by reading.
  std::uint64_t discard(std::uint64_t from, std::uint64_t target, Access access);

  /// As `discard`. But where the `saved` run had passed the target, the reading waits until an item is
  /// wanted. A merge or a mixture seeks in steps, and the data at its first guess may be gone.
  std::uint64_t replay(std::uint64_t from, std::uint64_t target, Access access, const CheckpointLog& saved);

 private:
  friend class Input;
  std::uint64_t position_ = 0;
  std::uint64_t unread_ = 0;  // The items before that position which `replay` has put off.
};

/// An open node as the next stage sees it. It owns the cursor and keeps its position.
class Input {
 public:
  Input(const Node& node, Scope scope);

  std::optional<Item> next(Access access);

  /// Goes to item `target`, backwards by opening anew, and returns the number reached.
  std::uint64_t seek(std::uint64_t target, Access access);

  /// Goes to an item that an earlier reading has reached, and throws if the data now ends before it.
  void return_to(std::uint64_t target, Access access);

  /// Fetches such an item on its own.
  Item fetch(std::uint64_t number);

  /// As for a cursor, but it throws if a stage cannot tell.
  void note_leftovers(const Selection& outputs, Leftovers& leftovers);

  Length length();
  std::uint64_t position() const { return cursor_->position_; }

 private:
  void open();

  const Node* node_;
  Scope scope_;
  std::unique_ptr<Cursor> cursor_;
  Meter meter_;
  std::optional<NeedTracker> need_;
  bool ended_ = false;
};

/// The cursor of a stage with one input.
class UnaryCursor : public Cursor {
 public:
  UnaryCursor(const Node& own_node, const Scope& own_scope) : UnaryCursor(own_node, own_scope, own_scope) {}
  UnaryCursor(const Node& own_node, const Scope& own_scope, const Scope& scope_of_input)
      : node(own_node), scope(own_scope), input(*node.inputs.at(0), scope_of_input) {}

 protected:
  const Node& node;
  const Scope scope;
  Input input;
};

/// A stage that hands on its input as it is.
class Relay : public UnaryCursor {
 public:
  using UnaryCursor::UnaryCursor;
  std::optional<Item> next(Access access) override { return input.next(access); }
  std::uint64_t seek(std::uint64_t target, Access access) override { return input.seek(target, access); }
  Length length() override { return input.length(); }
  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    input.note_leftovers(outputs, leftovers);
    return true;
  }
};

/// This worker's part of `items`, where the workers of a rank divide them.
std::uint64_t items_per_worker(std::uint64_t items, const Node& node, const Scope& scope);

/// The inputs that a stage has not used up: those that it holds, and all from `next` on.
Selection held_and_from(std::vector<std::uint64_t> held, std::uint64_t next);

[[noreturn]] void fail_on_second_reading();

}  // namespace wds::detail
