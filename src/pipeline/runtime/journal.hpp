#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "pipeline/resume/logs.hpp"

namespace wds::detail {

/// What a failed item holds in place of its value.
struct Failure {
  std::exception_ptr error{};  ///< Null where the loss has been reported before, or with its shard.
  std::string stage{};
  std::uint32_t samples = 1;  ///< The real samples that are lost with the item.
};

struct LossReport {
  std::uint64_t input = 0;
  Loss loss;
  Failure failure;
};

/// One addition to a stage's log: a loss, a checkpoint, or else the counts. There is one for nearly every
/// item, so the rare kinds lie elsewhere.
struct JournalEntry {
  struct Rare {
    std::optional<LossReport> loss{};
    Checkpoint checkpoint{};
  };
  LogId log;
  Counts counts{};
  std::shared_ptr<const Rare> rare{};

  const LossReport* loss() const { return rare && rare->loss ? &*rare->loss : nullptr; }
};

/// What the stages on one thread have logged since their last item left that thread.
///
/// Entries cross each queue together with the item that depends on them. So they reach the loader's logs when
/// that item is delivered, and what only the prefetch has met never gets there.
class Journal {
 public:
  void add(JournalEntry&& entry) {
    const bool is_loss = entry.loss() != nullptr;
    if (entry.rare || !extend_recent_counts(entry)) entries.push_back(std::move(entry));
    if ((is_loss || entries.size() >= 256) && on_backlog) on_backlog();
  }

  void take_from(Journal& other) {
    for (JournalEntry& entry : other.entries) add(std::move(entry));
    other.entries.clear();
  }

  std::vector<JournalEntry> entries;

  /// Takes the entries that cannot wait for an item. Without it, a stream in which everything fails would
  /// never spend its budget.
  std::function<void()> on_backlog;

 private:
  bool extend_recent_counts(const JournalEntry& entry) {
    const std::size_t oldest = entries.size() - std::min<std::size_t>(entries.size(), 12);
    for (std::size_t i = entries.size(); i-- > oldest;) {
      if (entries[i].log != entry.log) continue;
      Counts& counts = entries[i].counts;
      if (entries[i].rare || counts.each != entry.counts.each) return false;
      if (counts.first_input + counts.inputs != entry.counts.first_input) return false;
      counts.inputs += entry.counts.inputs;
      return true;
    }
    return false;
  }
};

}  // namespace wds::detail
