#include <map>
#include <mutex>

#include "pipeline/program.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// What one worker has read so far.
struct Recording {
  std::vector<Item> items;
  bool whole = false;
};

/// Lives as long as the loader.
class Recordings {
 public:
  std::shared_ptr<Recording> of(unsigned worker) {
    const std::scoped_lock lock(mutex_);
    return by_worker_.try_emplace(worker, std::make_shared<Recording>()).first->second;
  }

 private:
  std::mutex mutex_;
  std::map<unsigned, std::shared_ptr<Recording>> by_worker_;
};

/// Its input is always pass 0, so that an epoch does not depend on which one happened to run first.
class CachedStage final : public Cursor {
 public:
  CachedStage(const Node& node, const Scope& scope, const std::shared_ptr<Recordings>& recordings,
              Unshare unshare)
      : upstream_(Stream::before(node, in_first_pass(scope))),
        recording_(scope.probe ? std::make_shared<Recording>() : recordings->of(scope.worker)),
        unshare_(unshare),
        key_(scope.key) {}

  std::optional<Item> next() override {
    if (seek(position() + 1) == position()) return std::nullopt;
    Item item = recording_->items[position()];
    if (item.status == Item::Status::present) unshare_(item);
    item.seed = Random::key(key_, position());  // later augmentation still differs in each pass
    return item;
  }

  std::uint64_t seek(std::uint64_t target) override {
    auto& [items, whole] = *recording_;
    while (!whole && items.size() < target) {
      upstream_.seek(items.size());
      std::optional<Item> item = upstream_.next();
      whole = !item;
      if (item) items.push_back(std::move(*item));
    }
    return std::min<std::uint64_t>(target, items.size());
  }

  Length length() override { return upstream_.length(); }

 private:
  static Scope in_first_pass(Scope scope) {
    scope.epoch = 0;
    return scope;
  }

  Stream upstream_;
  std::shared_ptr<Recording> recording_;
  Unshare unshare_;
  std::uint64_t key_;
};

}  // namespace

Step cached_step(Unshare unshare) {
  return [unshare](Program& program) {
    if (program.flow.endless)
      throw UsageError("cached() would fill the memory, since its input never ends; put it before repeat()");
    program.flow.resampled = false;  // a later with_epoch must go on through the recording
    program.describe("cached");
    program.add<CachedStage>("cached", std::make_shared<Recordings>(), unshare).keeps_items = true;
  };
}

}  // namespace wds::detail
