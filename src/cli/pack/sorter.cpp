#include "cli/pack/sorter.hpp"

#include <algorithm>
#include <queue>

#include "core/text.hpp"

namespace wds::cli {
namespace {

/// Goes through one sorted run, which is a series of blocks. Each is its size, and then keys and records in
/// turn.
class RunReader {
 public:
  RunReader(const Spool& spool, std::uint64_t begin, std::uint64_t end)
      : spool_(&spool), at_(begin), end_(end) {}

  bool advance() {
    if (block_.is_used_up()) {
      if (at_ == end_) return false;
      const std::uint64_t size = Record(spool_->read(at_, sizeof size)).take_number();
      block_ = Record(spool_->read(at_ + sizeof size, size));
      at_ += sizeof size + size;
    }
    key = block_.take_text();
    record = block_.take_text();
    return true;
  }

  std::string key;
  std::string record;

 private:
  const Spool* spool_;
  std::uint64_t at_;
  std::uint64_t end_;
  Record block_;
};

}  // namespace

void Sorter::add(std::string key, const Record& record) {
  constexpr std::size_t run_bytes = std::size_t{4} << 20U;
  unsorted_bytes_ += key.size() + record.bytes().size() + sizeof unsorted_[0];
  unsorted_.emplace_back(std::move(key), record.bytes());
  if (unsorted_bytes_ > run_bytes) end_run();
}

void Sorter::end_run() {
  constexpr std::size_t block_bytes = std::size_t{8} << 10U;
  std::ranges::stable_sort(unsorted_, {}, &std::pair<std::string, std::string>::first);
  Record block;
  for (std::size_t i = 0; i < unsorted_.size(); ++i) {
    block.add(unsorted_[i].first).add(unsorted_[i].second);
    if (block.bytes().size() > block_bytes || i + 1 == unsorted_.size())
      runs_.append(Record().add(std::exchange(block, {}).bytes()).bytes());
  }
  run_ends_.push_back(runs_.size());
  unsorted_.clear();
  unsorted_bytes_ = 0;
}

void Sorter::each(const std::function<void(const std::string&, Record)>& use) {
  end_run();
  unsorted_.shrink_to_fit();
  std::vector<RunReader> readers;
  const auto is_later = [&](std::size_t a, std::size_t b) {
    return std::tie(readers[a].key, a) > std::tie(readers[b].key, b);
  };
  std::priority_queue<std::size_t, std::vector<std::size_t>, decltype(is_later)> next(is_later);
  for (std::size_t run = 0; run < run_ends_.size(); ++run) {
    if (readers.emplace_back(runs_, run == 0 ? 0 : run_ends_[run - 1], run_ends_[run]).advance())
      next.push(run);
  }
  while (!next.empty()) {
    const std::size_t run = next.top();
    next.pop();
    use(readers[run].key, Record(std::move(readers[run].record)));
    if (readers[run].advance()) next.push(run);
  }
}

std::string Sorter::key_of(std::uint64_t number) { return hex(number); }

}  // namespace wds::cli
