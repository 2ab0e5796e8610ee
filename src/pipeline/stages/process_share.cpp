// Ends the pipeline of a process that gives one run of its rank's items.

#include "pipeline/runtime/cursor.hpp"
#include "pipeline/stages/implied.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

class RangeCursor final : public UnaryCursor {
 public:
  RangeCursor(const Node& own, const Scope& where, ProcessShare process)
      : UnaryCursor(own, where), range_(length_of_input(), process.index, process.count) {}

  std::optional<Item> next(Access access) override {
    if (position() == range_.count) return std::nullopt;
    input.return_to(range_.first + position(), access);
    return input.next(access);
  }
  std::uint64_t seek(std::uint64_t target, Access /*access*/) override {
    return std::min(target, range_.count);
  }
  Length length() override { return Length::exactly(range_.count); }

 private:
  std::uint64_t length_of_input() const {
    if (const auto items = Input(*node.inputs[0], scope.probe()).length().known()) return *items;
    throw UsageError("this epoch has no length to divide among the DataLoader's workers; use num_workers=0");
  }

  Share range_;
};

class RangeOfProcess final : public Stage {
 public:
  explicit RangeOfProcess(ProcessShare process)
      : Stage("share", Preserves::handing_on(Preserves::Count::ratio)), process_(process) {
    preserves.reads_to_end = false;
  }

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", kind}, {"index", process_.index}, {"count", process_.count}};
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<RangeCursor>(node, scope, process_);
  }

 private:
  ProcessShare process_;
};

}  // namespace

StagePtr range_of_process_stage(ProcessShare process) { return std::make_shared<RangeOfProcess>(process); }

}  // namespace wds::detail
