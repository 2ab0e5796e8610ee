#include "pipeline/stream.hpp"

#include "core/cancel.hpp"

namespace wds::detail {

Length Length::plus(const Length& other) const {
  const auto sum = [](std::optional<std::uint64_t> a, std::optional<std::uint64_t> b) {
    return a && b ? std::optional(*a + *b) : std::nullopt;
  };
  return {sum(count, other.count), exact && other.exact, sum(rows, other.rows)};
}

std::uint64_t Cursor::discard(std::uint64_t from, std::uint64_t target) {
  for (position_ = from; position_ < target && next();) ++position_;
  return position_;
}

Stream::Stream(const Node& node, Scope scope)
    : node_(&node), scope_(std::move(scope)), meter_(node.tally.get()) {
  scope_.stream =
      (node.flow.by_rank ? scope_.rank * scope_.workers : 0) + (node.flow.by_worker ? scope_.worker : 0);
  scope_.key = Random::key(scope_.seed, scope_.epoch, scope_.stream, node.salt);
  cursor_ = node.open(node, scope_);
}

Scope scope_before(const Node& node, Scope scope) {
  if (!node.keeps_items) scope.wanted_fields = nullptr;
  if (!node.keeps_places) scope.batch_size = 0;
  return scope;
}

Stream Stream::before(const Node& node, Scope scope) {
  return {*node.upstream, scope_before(node, std::move(scope))};
}

std::optional<Item> Stream::next() {
  if (ended_) return std::nullopt;
  throw_if_stopped(scope_.stop);
  const Meter::Timing timing(meter_);
  std::optional<Item> item = cursor_->next();
  ended_ = !item;
  if (item) {
    ++cursor_->position_;
    meter_.count();
  } else {
    meter_.flush();
  }
  return item;
}

std::uint64_t Stream::seek(std::uint64_t target) {
  throw_if_stopped(scope_.stop);
  if (target < position()) {
    cursor_.reset();
    cursor_ = node_->open(*node_, scope_);
    ended_ = false;
  }
  if (target > position() && !ended_) {
    const Meter::Timing timing(meter_);
    cursor_->position_ = cursor_->seek(target);
    ended_ = position() < target;
  }
  return position();
}

int& OnDemand::depth() {
  thread_local int depth = 0;
  return depth;
}

void reconcile_padding(Item& item, Unit unit) {
  if (item.real_samples == 0) {
    mark_padding(item, unit);
  } else if (unit == Unit::sample) {
    item.real_samples = item.as<Sample>().padding ? 0 : 1;
  } else if (unit == Unit::batch && item.as<Batch>().size() > 0) {
    item.real_samples = static_cast<std::uint32_t>(item.as<Batch>().real_size());
  }
}

void mark_padding(Item& item, Unit unit) {
  item.real_samples = 0;
  if (unit == Unit::sample) item.as<Sample>().padding = true;
  if (unit == Unit::batch) item.as<Batch>().mask.assign(item.as<Batch>().size(), false);
}

}  // namespace wds::detail
