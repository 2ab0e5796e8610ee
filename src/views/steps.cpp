#include "views/steps.hpp"

#include <cmath>
#include <cstring>
#include <unordered_set>

#include "format/catalog/sidecars.hpp"
#include "format/tar/sample_parser.hpp"
#include "io/url.hpp"
#include "views/table_rows.hpp"
#include "wds/codec/decoder.hpp"
#include "wds/codec/encoder.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {
namespace {

/// Collects the parts of a new view, and refuses one with no sample.
class NewView {
 public:
  explicit NewView(const ShardList& shards) : shards_(shards), writer_("the view") {}

  void add(const Members& members, std::string_view fields = {}) {
    parts_.push_back(writer_.add(shards_[parts_.size()], members.contents, members.weights, fields));
  }

  /// `cause` names the step.
  std::vector<ViewPart> finish(const std::string& cause) {
    std::uint64_t members = 0;
    for (const ViewPart& part : parts_) members += part.members;
    if (writer_.length() > 0 && writer_.length() < members / 20) {
      warn(cat(cause, " leaves ", writer_.length(), " of ", members,
               " samples in each pass; a weight is the times that a sample comes, so if that is too few, "
               "scale the weights to a mean of about 1"));
    }
    if (writer_.length() > 0) return std::move(parts_);
    throw UsageError(cat(cause, " leaves no sample of ", shown(shards_[0].url),
                         shards_.size() > 1 ? cat(" and the ", shards_.size() - 1, " other shards") : "",
                         ", so the view is empty; check the condition, the keys or the weights"));
  }

 private:
  const ShardList& shards_;
  ViewPartWriter writer_;
  std::vector<ViewPart> parts_;
};

/// A step that multiplies each member's weight by a number that follows from its row.
class FactorStep final : public ViewStep {
 public:
  FactorStep(KeyedTablePtr table, RowQuery query, std::string action)
      : table_(std::move(table)), query_(std::move(query)), action_(std::move(action)) {}

  /// The usual factors take no room in temporary files.
  static RowSummary summary_of(double factor) {
    return {factor == 1   ? ""
            : factor == 0 ? "0"
                          : std::string(reinterpret_cast<const char*>(&factor), sizeof factor)};
  }

 private:
  std::vector<ViewPart> work_out(const ShardList& shards, Opener& opener, bool /*random*/) const override {
    NewView view(shards);
    join_rows(*table_, query_, shards, opener, [&](std::size_t, Members& members, const ShardRows& rows) {
      for (std::size_t number = 0; number < rows.size(); ++number) {
        if (!rows[number] || rows[number]->empty()) continue;
        double factor = 0;
        if (rows[number]->size() == sizeof factor) std::memcpy(&factor, rows[number]->data(), sizeof factor);
        members.weights[number] =
            static_cast<float>(std::min(double{members.weights[number]} * factor, 1e30));
      }
      view.add(members);
    });
    return view.finish(cat(table_->table.name, ": ", action_));
  }

  KeyedTablePtr table_;
  RowQuery query_;
  std::string action_;
};

std::optional<double> number_in(const Value& cell) {
  if (cell.kind() == Value::Kind::integer) return static_cast<double>(cell.integer());
  if (cell.kind() == Value::Kind::real) return cell.real();
  if (cell.kind() != Value::Kind::text) return std::nullopt;
  const std::string_view text = trim(cell.text());
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// pandas turns whole numbers into reals in a column that has a null.
Value whole_if_possible(const Value& cell) {
  const bool is_whole = cell.kind() == Value::Kind::real && std::abs(cell.real()) < 0x1p53 &&
                        std::trunc(cell.real()) == cell.real();
  return is_whole ? Value(static_cast<std::int64_t>(cell.real())) : cell;
}

class BalancedStep final : public ViewStep {
 public:
  BalancedStep(KeyedTablePtr table, std::string column)
      : table_(std::move(table)), column_(std::move(column)) {}

 private:
  static constexpr std::uint64_t no_class = UINT64_MAX;

  RowSummary label_in(const Value& cell) const {
    if (const auto label = text_of_cell(whole_if_possible(cell))) return {*label};
    return {cat("its ", quote(column_), " is ", shown_cell(cell),
                ", which is no class; balance by texts or whole numbers, and leave out nulls with where()"),
            true};
  }

  // The classes' sizes are known only at the end, so each sample's class waits in a temporary file.
  std::vector<ViewPart> work_out(const ShardList& shards, Opener& opener, bool /*random*/) const override {
    std::unordered_map<std::string, std::uint64_t> numbers;
    std::vector<double> totals;
    Spool spool;
    std::vector<std::uint64_t> starts{0};
    const RowQuery query{.columns = {column_},
                         .summarise = [&](std::span<const Value> cells) { return label_in(cells[0]); },
                         .searches_earlier_tables = true};
    join_rows(*table_, query, shards, opener, [&](std::size_t, Members& members, const ShardRows& rows) {
      Record classes;
      for (std::size_t number = 0; number < rows.size(); ++number) {
        const std::uint64_t own =
            rows[number] ? numbers.try_emplace(*rows[number], numbers.size()).first->second : no_class;
        totals.resize(numbers.size());
        if (own != no_class) totals[own] += double{members.weights[number]};
        classes.add(members.weights[number] > 0 ? own : no_class - 1);
      }
      spool.append(classes.bytes());
      starts.push_back(spool.size());
    });
    double share = 0;
    for (const double total : totals) share += total;
    share /= static_cast<double>(std::max<std::size_t>(1, totals.size()));

    NewView view(shards);
    for (std::size_t shard = 0; shard < shards.size(); ++shard) {
      Members members(opener, shards[shard]);
      Record classes(spool.read(starts[shard], starts[shard + 1] - starts[shard]));
      for (float& weight : members.weights) {
        const std::uint64_t own = classes.take_number();
        if (own != no_class)
          weight = own < totals.size() ? static_cast<float>(double{weight} * share / totals[own]) : 0;
      }
      view.add(members);
    }
    return view.finish(cat(table_->table.name, ": balanced(", quote(column_), ")"));
  }

  KeyedTablePtr table_;
  std::string column_;
};

/// A text is stored as it is, but must decode as its field's extension says.
Bytes stored_cell(const std::string& field, const Value& cell) {
  if (cell.kind() == Value::Kind::text) {
    Sample sample{.fields = {{field, encode({field, Bytes::copy_of(cell.text())})}}};
    Bytes bytes = sample[field].bytes();
    decode(sample, {}, {});
    return bytes;
  }
  const std::optional<double> number = number_in(cell);
  if (!number || !field.ends_with("npy"))
    return encode({field, field.ends_with("cls") ? whole_if_possible(cell) : cell});
  const Array array = cell.kind() == Value::Kind::real ? Array::of(std::vector{*number})
                                                       : Array::of(std::vector{cell.integer()});
  return encode({field, array.row(0)});
}

class TableStep final : public ViewStep {
 public:
  explicit TableStep(KeyedTablePtr table) : table_(std::move(table)) {}

  bool only_checks_rows() const override { return table_->options.columns.empty(); }

 private:
  static constexpr std::string_view dropped = "-";  // No record is this short.

  static RowQuery query_for_fields(const TableOptions& options) {
    RowQuery query;
    for (const auto& [field, column] : options.columns) query.columns.push_back(column);
    query.summarise = [&options](std::span<const Value> cells) -> RowSummary {
      Record fields;
      auto cell = cells.begin();
      for (const auto& [field, column] : options.columns) {
        const Value& value = *cell++;
        if (value.kind() != Value::Kind::none) {
          try {
            fields.add(lower_case(field)).add(stored_cell(lower_case(field), value).view());
          } catch (const Error& error) {
            return {cat("its ", quote(column), " does not suit its field: ", error.what()), true};
          }
        } else if (options.missing == Missing::drop) {
          return {std::string(dropped)};
        } else if (options.missing == Missing::error) {
          return {
              cat("its ", quote(column),
                  " is null; fill it, or give with_table the option missing, to keep or drop such samples"),
              true};
        }
      }
      return {fields.bytes()};
    };
    return query;
  }

  static std::string fields_in(const ShardRows& rows) {
    std::vector<std::string> records;
    for (const auto& row : rows) records.push_back(row == dropped ? "" : row.value_or(""));
    return encode_added_fields(records);
  }

  /// Training may be under way, so a bad row costs only its own sample.
  static std::string fields_beside(const KeyedTable& table, const Shard& shard, Opener& opener) {
    RowQuery query = query_for_fields(table.options);
    query.is_lookup = true;
    query.summarise = [&, summarise = query.summarise](std::span<const Value> cells) {
      RowSummary summary = summarise(cells);
      if (!summary.is_fault) return summary;
      const std::string file = shown(beside_shard(shard.url, table.table.beside));
      return RowSummary{Record().add("").add(cat(file, ": ", summary.text)).bytes()};
    };
    std::string fields;
    join_rows(table, query, {shard}, opener,
              [&](std::size_t, Members&, const ShardRows& rows) { fields = fields_in(rows); });
    return fields;
  }

  /// Random access would read a shard's table again for each sample.
  std::optional<AddedFields> late_fields(bool random) const override {
    if (random || only_checks_rows() || table_->table.beside.empty() || !table_->options.on.empty())
      return std::nullopt;
    AddedFields late;
    late.make = [table = table_](Opener& opener, const Shard& shard) {
      return fields_beside(*table, shard, opener);
    };
    return late;
  }

  std::vector<ViewPart> work_out(const ShardList& shards, Opener& opener, bool random) const override {
    const bool stores_fields = !only_checks_rows() && !late_fields(random);
    const bool reads_columns = stores_fields || table_->options.missing == Missing::drop;
    // A wrong column would otherwise show only when a rank opens a shard.
    if (!reads_columns && !only_checks_rows()) fields_beside(*table_, shards[0], opener);
    NewView view(shards);
    join_rows(*table_, reads_columns ? query_for_fields(table_->options) : RowQuery(), shards, opener,
              [&](std::size_t, Members& members, const ShardRows& rows) {
                for (std::size_t number = 0; number < rows.size(); ++number) {
                  if (rows[number] == dropped) members.weights[number] = 0;
                }
                view.add(members, stores_fields ? fields_in(rows) : "");
              });
    return view.finish(table_->table.name + ": dropping the samples that it has no row for");
  }

  KeyedTablePtr table_;
};

class JoinedSamplesStep final : public ViewStep {
 private:
  static std::vector<std::string> keys_in(const Shard& shard, Opener& opener) {
    SampleParser parser(opener, shard.url, {.allow_missing_end_marker = true});
    std::vector<std::string> keys;
    while (const auto sample = parser.next(false)) keys.push_back(sample->key);
    return keys;
  }

  template <class Key>
  static void keep_those_in(const std::vector<Key>& theirs, const std::vector<Key>& own, Weights& weights) {
    const std::unordered_set<Key> present(theirs.begin(), theirs.end());
    for (std::size_t number = 0; number < weights.size(); ++number) {
      if (!present.contains(own.at(number))) weights[number] = 0;
    }
  }

  std::vector<ViewPart> work_out(const ShardList& shards, Opener& opener, bool /*random*/) const override {
    NewView view(shards);
    for (const Shard& shard : shards) {
      Members members(opener, shard);
      const std::vector<std::uint64_t>& hashes = members.key_hashes;
      for (const Shard& companion : companions_of(shard)) {
        if (companion.ties->join.missing != Missing::drop) continue;
        // Samples that are made of one file share a hash, so only their keys tell them apart.
        if (std::unordered_set(hashes.begin(), hashes.end()).size() < hashes.size()) {
          keep_those_in(keys_in(companion, opener), keys_in(shard, opener), members.weights);
        } else {
          keep_those_in(Members(opener, companion).key_hashes, hashes, members.weights);
        }
      }
      view.add(members);
    }
    return view.finish("joined_with()");
  }
};

}  // namespace

ViewStepPtr joined_samples_step() { return std::make_shared<JoinedSamplesStep>(); }

ViewStepPtr keys_step(KeyedTablePtr keys, bool keeps_listed, bool ignore_missing) {
  const RowQuery query{
      .summarise = [=](std::span<const Value>) { return FactorStep::summary_of(keeps_listed ? 1 : 0); },
      .needs_samples = !ignore_missing,
      .is_blocklist = !keeps_listed};
  return std::make_shared<FactorStep>(std::move(keys), query, keeps_listed ? "only()" : "without()");
}

ViewStepPtr table_step(KeyedTablePtr table) { return std::make_shared<TableStep>(std::move(table)); }

ViewStepPtr where_step(KeyedTablePtr table, const std::string& column,
                       const std::function<bool(const Value&)>& keep) {
  const auto summarise = [=](std::span<const Value> cells) -> RowSummary {
    const Value& cell = cells[0];
    if (cell.kind() == Value::Kind::none) return FactorStep::summary_of(0);
    if (keep) return FactorStep::summary_of(keep(cell) ? 1 : 0);
    if (cell.kind() == Value::Kind::integer && (cell.integer() == 0 || cell.integer() == 1))
      return FactorStep::summary_of(static_cast<double>(cell.integer()));
    return {cat(quote(column), " is ", shown_cell(cell),
                ", which is neither true nor false; give where() a condition"),
            true};
  };
  return std::make_shared<FactorStep>(std::move(table),
                                      RowQuery{.columns = {column},
                                               .summarise = summarise,
                                               .searches_earlier_tables = true,
                                               .treats_missing_as_null = true},
                                      cat("where(", quote(column), ")"));
}

ViewStepPtr weighted_step(KeyedTablePtr table, const std::string& column, bool needs_samples) {
  const auto summarise = [](std::span<const Value> cells) -> RowSummary {
    const std::optional<double> weight = number_in(cells[0]);
    if (weight && std::isfinite(*weight) && *weight >= 0) return FactorStep::summary_of(*weight);
    return {cat("its weight is ", shown_cell(cells[0]), weight < 0 && weight ? ", which is negative" : "",
                "; give a finite number of 0 or more, or leave such samples out with where() first"),
            true};
  };
  const RowQuery query{.columns = {column},
                       .summarise = summarise,
                       .searches_earlier_tables = true,
                       .needs_samples = needs_samples};
  return std::make_shared<FactorStep>(std::move(table), query, cat("weighted(", quote(column), ")"));
}

ViewStepPtr balanced_step(KeyedTablePtr table, const std::string& column) {
  return std::make_shared<BalancedStep>(std::move(table), column);
}

}  // namespace wds::detail
