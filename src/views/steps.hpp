#pragma once

#include "views/table_join.hpp"

/// The steps that make a view, one for each method of `Shards`.
namespace wds::detail {

using ViewStepPtr = std::shared_ptr<const ViewStep>;
using KeyedTablePtr = std::shared_ptr<const KeyedTable>;

/// Keeps the samples that a list of keys has, or else all the others.
ViewStepPtr keys_step(KeyedTablePtr keys, bool keeps_listed, bool ignore_missing);

/// Checks that the samples have rows, and adds the table's `columns` as fields.
ViewStepPtr table_step(KeyedTablePtr table);

ViewStepPtr where_step(KeyedTablePtr table, const std::string& column,
                       const std::function<bool(const Value&)>& keep);
ViewStepPtr weighted_step(KeyedTablePtr table, const std::string& column, bool needs_samples);
ViewStepPtr balanced_step(KeyedTablePtr table, const std::string& column);

/// Drops the samples that a companion lacks, if it is joined with `Missing::drop`. Otherwise it only makes
/// the shards a view.
ViewStepPtr joined_samples_step();

}  // namespace wds::detail
