#pragma once

#include "module.hpp"
#include "values/arguments.hpp"
#include "values/items.hpp"
#include "wds/pipeline/loader_options.hpp"
#include "wds/pipeline/steps.hpp"

namespace wds::python {

/// A pipeline whose item type is known only at run time. It checks what `Pipeline<T>` has the compiler check.
struct Plan {
  detail::PlanPtr steps{};
  Unit unit = Unit::shard;
  Unit listed_unit = Unit::shard;  ///< What `unlisted` gives.
  bool holds_objects = false;      ///< Whether a Python function may have left arrays in the fields.

  /// The plan with one more step, which may give another unit.
  Plan then(detail::Step step, std::optional<Unit> output = {}) const;

  /// What becomes of Python's arrays and tensors in the fields that a stage does not name.
  enum class Others { adopted, stay };

  /// The plan with the step that makes Python's arrays the engine's, if any may be left. In the fields
  /// named as `sequences`, lists of numbers become arrays too.
  Plan with_own_arrays(std::vector<std::string> sequences = {}, Others others = Others::adopted) const;
};

/// The argument "size", which is a number or the result of `global_batch`.
BatchSize batch_size_in(const Arguments& arguments);

/// The stages that call Python. Functions get a seed for their random numbers, and then the item.
Plan add_map(const Plan& plan, const Arguments& arguments);
Plan add_select(const Plan& plan, const Arguments& arguments);
Plan add_flat_map(const Plan& plan, const Arguments& arguments);
Plan add_map_dict(const Plan& plan, const Arguments& arguments);
Plan add_lookup(const Plan& plan, const Arguments& arguments);
Plan add_to_tuple(const Plan& plan, const Arguments& arguments);
Plan add_collate(const Plan& plan, const Arguments& arguments, LastBatch last);
Plan add_listed(const Plan& plan, const Arguments& arguments, LastBatch last);
Plan add_unlisted(const Plan& plan, const Arguments& arguments);
Plan add_cached(const Plan& plan, const Arguments& arguments);
Plan add_packed(const Plan& plan, const Arguments& given);
Plan add_packed_samples(const Plan& plan, const Arguments& given);
Plan add_windows(const Plan& plan, const Arguments& given);
Plan add_generator(const Plan& plan, const Arguments& arguments);

/// Adds a last function that does not show in the state, such as the copy to a device.
Plan add_finish(const Plan& plan, const Arguments& arguments);

}  // namespace wds::python
