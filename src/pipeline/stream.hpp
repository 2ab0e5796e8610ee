#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "pipeline/flow.hpp"
#include "pipeline/meter.hpp"
#include "wds/pipeline/stage.hpp"

namespace wds::detail {

class Run;
struct Maps;

/// The context in which a stage is opened, with what only the library's own stages need.
struct Scope : Context {
  Run* run = nullptr;
  std::stop_token stop;
  unsigned stream = 0;  ///< Tells apart the instances of a stage that see different items.
  bool probe = false;   ///< A look on the side, which reports nothing and leaves nothing behind.

  // Hints from the stages that follow.
  std::shared_ptr<const std::vector<std::string>> wanted_fields;
  std::size_t batch_size = 0;
};

/// How many items a stream has.
struct Length {
  std::optional<std::uint64_t> count{};
  bool exact = false;                   ///< Only then may a stage rely on it.
  std::optional<std::uint64_t> rows{};  ///< Of batches: the samples in them all.

  static Length exactly(std::uint64_t count) { return {count, true}; }
  std::optional<std::uint64_t> known() const { return exact ? count : std::nullopt; }

  /// The length of one stream after another.
  Length plus(const Length& other) const;
};

/// An open stage: a pull iterator that owns its upstream.
class Cursor {
 public:
  virtual ~Cursor() = default;

  virtual std::optional<Item> next() = 0;

  /// Goes forward to item `target`, and returns the number reached: less only if that is the length.
  /// The default reads and discards.
  virtual std::uint64_t seek(std::uint64_t target) { return discard(position_, target); }

  /// Reads no shard.
  virtual Length length() { return {}; }

 protected:
  /// The number of the item that `next` is to give.
  std::uint64_t position() const { return position_; }

  /// For a seek that has come as far as `from`: goes on to `target` by reading.
  std::uint64_t discard(std::uint64_t from, std::uint64_t target);

 private:
  friend class Stream;
  std::uint64_t position_ = 0;
};

enum class Dropping { no, only_if_skipping, rarely, often };

/// One stage of a compiled pipeline, from which any number of cursors are opened.
struct Node {
  using Open = std::function<std::unique_ptr<Cursor>(const Node&, const Scope&)>;

  std::string name;  ///< Unique in its pipeline.
  std::uint64_t salt = 0;
  std::shared_ptr<const Node> upstream;
  Flow flow;  ///< Of its output.
  Open open;

  bool keeps_items = false;    ///< It hands items on unchanged, so a hint of the wanted fields passes it.
  bool keeps_places = false;   ///< Nor does it move them, so a hint of the batch size passes it.
  bool runs_ahead = false;     ///< It has a queue and a thread.
  std::shared_ptr<Maps> maps;  ///< Of a run of maps, which the next map joins.
  std::function<void(class Program&)> redo;  ///< Of a repeat, which a split may slip under.
  std::shared_ptr<Tally> tally;              ///< Of a stage whose time is measured.
  std::shared_ptr<QueueTally> queue;
};

/// Owns a cursor and keeps its position.
class Stream {
 public:
  Stream(const Node& node, Scope scope);

  /// Opens what comes before `node`, with the hints that pass `node`.
  static Stream before(const Node& node, Scope scope);

  std::optional<Item> next();

  /// Goes to item `target`, backwards by opening anew, and returns the number reached.
  std::uint64_t seek(std::uint64_t target);

  Length length() { return cursor_->length(); }
  std::uint64_t position() const { return cursor_->position_; }

 private:
  const Node* node_;
  Scope scope_;
  std::unique_ptr<Cursor> cursor_;
  Meter meter_;
  bool ended_ = false;
};

/// A stage that hands on its input as it is.
class Relay : public Cursor {
 public:
  explicit Relay(Stream upstream) : upstream_(std::move(upstream)) {}
  std::optional<Item> next() override { return upstream_.next(); }
  std::uint64_t seek(std::uint64_t target) override { return upstream_.seek(target); }
  Length length() override { return upstream_.length(); }

 private:
  Stream upstream_;
};

/// `scope` without the hints that do not pass `node`.
Scope scope_before(const Node& node, Scope scope);

/// While one lives, the stages that this thread calls read nothing ahead, and fetch each item on its own.
/// A shuffle that resumes uses it to pick out just the items that it held.
class OnDemand {
 public:
  OnDemand() { ++depth(); }
  OnDemand(const OnDemand&) = delete;
  OnDemand& operator=(const OnDemand&) = delete;
  ~OnDemand() { --depth(); }
  static bool active() { return depth() > 0; }

 private:
  static int& depth();
};

/// Makes `item.real_samples` and the value's own padding marks agree. Padding never turns real.
void reconcile_padding(Item& item, Unit unit);

/// Marks all of an item as padding.
void mark_padding(Item& item, Unit unit);

}  // namespace wds::detail
