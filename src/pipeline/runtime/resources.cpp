// Making or destroying a value may call the user's functions or join threads, so neither happens under the
// lock.

#include "pipeline/runtime/resources.hpp"

#include "core/text.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {

std::shared_ptr<void> Resources::share(const Node& node, const Scope& scope,
                                       const std::function<std::shared_ptr<void>(const Scope&)>& make) {
  const Partition& partition = node.input_facts().partition;
  if (partition.by_rank() || partition.by_worker()) return make(scope);
  const std::array<std::uint64_t, 3> pass{scope.epoch, scope.part, scope.known_changes};
  const std::pair key(&node, scope.is_probe());
  std::unique_lock lock(mutex_);
  std::shared_ptr<const Shared> found = shared_[key];
  if (found && found->pass != pass) shared_.erase(key);
  lock.unlock();

  if (!found || found->pass != pass) {
    const auto made = std::make_shared<Shared>(Shared{pass});
    found = made;
    Scope own = scope;
    if (!scope.is_probe()) own.journal = &made->journal;
    made->value = make(own);
    lock.lock();
    const auto replaced = std::exchange(shared_[key], made);
    lock.unlock();
  }
  for (JournalEntry entry : found->journal.entries) scope.journal->add(std::move(entry));
  return found->value;
}

void Resources::forget_shared() {
  decltype(shared_) dropped;
  const std::scoped_lock lock(mutex_);
  dropped.swap(shared_);
}

void Resources::keep(const Node& node, const Scope& scope, Until until, std::shared_ptr<void> value) {
  Kept kept{until, std::move(value)};
  const std::scoped_lock lock(mutex_);
  std::swap(kept_[{&node, scope.rank, scope.worker}], kept);
}

std::shared_ptr<void> Resources::take(const Node& node, const Scope& scope) {
  const std::scoped_lock lock(mutex_);
  return std::move(kept_[{&node, scope.rank, scope.worker}].value);
}

// The threads of a kept input may keep further things until they are stopped.
void Resources::drop(Until reached) {
  for (bool any = true; any;) {
    std::vector<std::shared_ptr<void>> dropped;
    const std::scoped_lock lock(mutex_);
    for (auto& [key, kept] : kept_) {
      if (kept.value && kept.until <= reached) dropped.push_back(std::move(kept.value));
    }
    any = !dropped.empty();
  }
}

void Resources::expect_buffer(const Node& node, const Scope& scope, double bytes) {
  std::unique_lock lock(mutex_);
  bytes_in_buffers_ += bytes - std::exchange(buffers_[{&node, scope.rank, scope.worker}], bytes);
  const double total = bytes_in_buffers_;
  lock.unlock();
  if (total <= static_cast<double>(memory.available)) return;
  warn_once(
      "memory",
      cat("the shuffle buffers will need at least ", fixed(total / 1e9, 1),
          " GB, and this rank's share of the memory is ",
          fixed(static_cast<double>(memory.available) / 1e9, 1),
          " GB; use a smaller shuffle or fewer workers, shuffle before decoding, or use global_shuffle"));
}

void Resources::warn_once(const std::string& topic, const std::string& message) {
  std::unique_lock lock(mutex_);
  const bool first = topics_.insert(topic).second;
  lock.unlock();
  if (first) warn(message);
}

}  // namespace wds::detail
