#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pipeline/batch_memory.hpp"
#include "pipeline/program.hpp"

namespace wds::detail {

/// What a map may use for one item.
struct Bench {
  Random random;
  const LoaderOptions& options;
  BatchMemory& memory;
  std::uint64_t position;
  std::size_t& columns;  ///< How many arrays this item has taken from `memory`.
};

/// Work on one item at a time. Neighbouring maps run as one task on the pool.
struct Map {
  std::string kind{};
  std::function<void(Item&, Bench&)> work{};
  bool light = false;     ///< Not worth a trip to the pool on its own.
  bool skippable = true;  ///< Its errors are the fault of one item.
  std::shared_ptr<const std::vector<std::string>> wanted_fields{};  ///< All that it looks at or hands on.

  // Set by `add_map`.
  std::uint64_t salt = 0;
  std::shared_ptr<Tally> tally{};
};

struct Maps {
  std::vector<Map> list;
  bool keeps_slots = false;
};

/// Adds a map, whose output `program.flow` already describes.
void add_map(Program& program, Map map);

}  // namespace wds::detail
