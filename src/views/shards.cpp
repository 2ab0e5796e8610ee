// The methods of `Shards` that make and save views.

#include "format/catalog/catalog.hpp"
#include "format/selection.hpp"
#include "format/view/view_file.hpp"
#include "io/url.hpp"
#include "views/steps.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

using detail::KeyedTable;
using detail::KeyedTablePtr;

const KeyedTablePtr& required(const KeyedTablePtr& table, const char* method, const std::string& column) {
  if (table) return table;
  throw UsageError(cat(method, " needs a table for ", quote(column),
                       "; put with_table() before it, also after a saved view, which keeps no table"));
}

KeyedTablePtr as_key_list(Table keys, const KeyOptions& options, Missing unlisted,
                          const KeyedTablePtr& earlier) {
  return std::make_shared<const KeyedTable>(
      KeyedTable{std::move(keys),
                 {.on = options.column, .missing = unlisted},
                 options.column.empty() ? nullptr : required(earlier, "the option column", options.column)});
}

}  // namespace

Shards Shards::with_step(std::shared_ptr<const detail::ViewStep> step, bool reads_table) const {
  Shards shards = *this;
  // The new step checks the rows of the only table as well, so that need not be read twice.
  if (reads_table && !last_table_->earlier && view_steps_.back()->only_checks_rows())
    shards.view_steps_.pop_back();
  shards.view_steps_.push_back(std::move(step));
  return shards;
}

Shards Shards::joined_with(Shards other, const JoinOptions& options) const {
  Shards shards = options.missing == Missing::drop ? with_step(detail::joined_samples_step()) : *this;
  other.join_options_ = options;
  for (std::string& field : other.join_options_.replace) field = lower_case(field);
  shards.joined_.push_back(std::move(other));
  return shards;
}

Shards Shards::only(std::vector<std::string> keys) const { return only(key_list(std::move(keys)), {}); }

Shards Shards::only(Table keys, const KeyOptions& options) const {
  return with_step(detail::keys_step(as_key_list(std::move(keys), options, Missing::drop, last_table_), true,
                                     options.ignore_missing));
}

Shards Shards::without(std::vector<std::string> keys) const { return without(key_list(std::move(keys)), {}); }

Shards Shards::without(Table keys, const KeyOptions& options) const {
  return with_step(detail::keys_step(as_key_list(std::move(keys), options, Missing::keep, last_table_), false,
                                     options.ignore_missing));
}

Shards Shards::with_table(Table table, const TableOptions& options) const {
  if (!options.on.empty()) required(last_table_, "the option on", options.on);
  for (const auto& [field, column] : options.columns) {
    if (field.empty() || field.starts_with("__") || field.find('/') != std::string::npos)
      throw UsageError(cat(quote(field), " cannot name a field; use a name such as 'txt' or 'score.json'"));
  }
  const auto keyed = std::make_shared<const KeyedTable>(KeyedTable{std::move(table), options, last_table_});
  Shards shards = with_step(detail::table_step(keyed));
  shards.last_table_ = keyed;
  return shards;
}

Shards Shards::where(const std::string& column, const std::function<bool(const Value&)>& keep) const {
  return with_step(detail::where_step(required(last_table_, "where()", column), column, keep), true);
}

Shards Shards::weighted(const std::string& column) const {
  return with_step(detail::weighted_step(required(last_table_, "weighted()", column), column, false), true);
}

Shards Shards::weighted(Table weights, const KeyOptions& options) const {
  return with_step(detail::weighted_step(as_key_list(std::move(weights), options, Missing::keep, last_table_),
                                         "weight", !options.ignore_missing));
}

Shards Shards::balanced(const std::string& column) const {
  return with_step(detail::balanced_step(required(last_table_, "balanced()", column), column), true);
}

void Shards::save(const std::string& url, const IoOptions& io) const {
  if (!lower_case(url).ends_with(".json") || (!local_path(url) && scheme_of(url) != "s3")) {
    throw UsageError(shown(url) +
                     ": a view is known by its ending, and is saved on a disk or in S3; give it a name such "
                     "as top.view.json");
  }
  ShardList list = describe_shards(*this, {.need = Need::keys}, io);
  Opener opener(io);
  if (!std::ranges::all_of(list, view_of)) detail::joined_samples_step()->apply(list, opener, false);
  write_view_file(url, list, opener);
}

std::uint64_t Shards::count(const IoOptions& io) const {
  std::uint64_t total = 0;
  for (const Shard& shard : catalog_shards(*this, {.need = Need::counts}, io))
    total += detail::samples_in(shard).value_or(0);
  return total;
}

}  // namespace wds
