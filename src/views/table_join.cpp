#include "views/table_join.hpp"

#include <cmath>

#include "io/url.hpp"
#include "views/buckets.hpp"
#include "views/key_matcher.hpp"
#include "views/table_rows.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

using detail::KeyedTable;
using detail::Members;

class TableJoin {
 public:
  TableJoin(const KeyedTable& table, const RowQuery& query, const ShardList& shards, Opener& opener,
            const UseShardRows& use)
      : table_(table),
        options_(table.options),
        query_(query),
        shards_(shards),
        opener_(opener),
        use_(use),
        keys_(shards, opener) {}

  void run() {
    table_.table.beside.empty() ? join_through_buckets() : join_each_shard();
    if (matched_ == 0 && !query_.is_lookup && !some_key_.empty()) {
      const std::string message = cat(table_.table.name, ": none of its keys, such as ", quote(some_key_),
                                      ", is a sample's", how_samples_look(),
                                      "; write them the same way, or if they are a table's values, such as "
                                      "uids, attach that table and name its column");
      // A list of what must never be used may well have nothing of this dataset.
      if (!query_.is_blocklist || query_.needs_samples) throw DataError(message);
      warn(message);
    }
    if (unmatched_ > 0) {
      throw DataError(
          cat(first_unmatched_, unmatched_ > 1 ? cat(", nor ", unmatched_ - 1, " more of its keys") : "",
              how_samples_look(),
              "; correct the keys, or pass over such ones with missing=\"ignore\" (--ignore-missing)"));
    }
  }

  bool has_used_rows() const { return has_used_rows_; }

 private:
  using UseTargets = std::function<void(std::size_t shard, Members&, std::vector<MatchTarget>)>;

  void join_each_shard() {
    each_shards_targets([&](std::size_t shard, Members& members, std::vector<MatchTarget> targets) {
      KeyMatcher matcher(std::move(targets), keys_);
      ShardRows rows(members.weights.size());
      const std::string name = read(shards_[shard].url, [&](const std::string& key, const RowSummary& summary,
                                                            const std::string& file) {
        match(matcher, key, summary, file,
              [&](std::uint64_t position) { rows[position - keys_.start_of(shard)] = summary.text; });
      });
      finish_shard(shard, members, rows, name);
    });
  }

  // Rows and samples meet in buckets by their hashes, and what they find is sorted back by shard.
  void join_through_buckets() {
    constexpr std::uint64_t bytes_in_result_bucket = std::uint64_t{8} << 20U;
    // With this many, a bucket's samples and all buckets' buffers both grow only with the square root.
    RecordBuckets rows(static_cast<std::size_t>(std::sqrt(static_cast<double>(keys_.size())) / 64) + 1);
    std::vector<std::string> files;
    read("", [&](const std::string& key, const RowSummary& summary, const std::string& file) {
      if (files.empty() || files.back() != file) files.push_back(file);
      rows.add(hash_of_key(key) / 2 % rows.count(),
               Record().add(key).add(summary.text).add(2 * (files.size() - 1) + (summary.is_fault ? 1 : 0)));
    });
    RecordBuckets samples(rows.count());
    each_shards_targets([&](std::size_t, Members&, const std::vector<MatchTarget>& targets) {
      for (const MatchTarget& target : targets) {
        samples.add(target.hash / 2 % samples.count(),
                    Record()
                        .add(target.hash)
                        .add(target.check)
                        .add(2 * target.position + (target.is_member ? 1 : 0)));
      }
    });

    RecordBuckets results(std::min<std::uint64_t>(
        shards_.size(), std::max(rows.bytes() / bytes_in_result_bucket, rows.count())));
    const auto bucket_of = [&](std::size_t shard) { return shard * results.count() / shards_.size(); };
    for (std::size_t bucket = 0; bucket < rows.count(); ++bucket) {
      throw_if_stopped(opener_.stop());
      KeyMatcher matcher(take_targets(samples, bucket), keys_);
      rows.drain(bucket, [&](Record& record) {
        const std::string_view key = record.take_text();
        RowSummary summary{std::string(record.take_text())};
        const std::uint64_t origin = record.take_number();
        summary.is_fault = origin % 2 == 1;
        match(matcher, key, summary, files[origin / 2], [&](std::uint64_t position) {
          results.add(bucket_of(keys_.shard_at(position)), Record().add(position).add(summary.text));
        });
      });
    }
    if (unmatched_ > 0) return;
    for (std::size_t first = 0, end = 0; first < shards_.size(); first = end) {
      while (end < shards_.size() && bucket_of(end) == bucket_of(first)) ++end;
      finish_shards(first, end, results, bucket_of(first));
    }
  }

  static std::vector<MatchTarget> take_targets(RecordBuckets& samples, std::size_t bucket) {
    std::vector<MatchTarget> targets;
    samples.drain(bucket, [&](Record& record) {
      MatchTarget& target =
          targets.emplace_back(MatchTarget{record.take_number(), record.take_number(), record.take_number()});
      target.is_member = target.position % 2 == 1;
      target.position /= 2;
    });
    return targets;
  }

  void finish_shards(std::size_t first, std::size_t end, RecordBuckets& results, std::size_t bucket) {
    std::vector<std::string> by_shard(end - first);
    results.drain(bucket, [&](Record& record) {
      const std::uint64_t position = record.take_number();
      by_shard[keys_.shard_at(position) - first] += Record().add(position).add(record.take_text()).bytes();
    });
    for (std::size_t shard = first; shard < end; ++shard) {
      Members members(opener_, shards_[shard]);
      ShardRows rows(members.weights.size());
      for (Record found(std::move(by_shard[shard - first])); !found.is_used_up();) {
        const std::uint64_t number = found.take_number() - keys_.start_of(shard);
        rows[number] = found.take_text();
      }
      finish_shard(shard, members, rows, table_.table.name);
    }
  }

  /// The samples by their keys, or else by their cells in the column `on` of an earlier table.
  void each_shards_targets(const UseTargets& use) {
    const auto use_targets = [&](std::size_t shard, Members& members, const ShardRows& cells) {
      std::vector<MatchTarget> targets;
      for (std::size_t number = 0; number < members.weights.size(); ++number) {
        MatchTarget target{members.key_hashes[number], 0, keys_.start_of(shard) + number,
                           members.weights[number] > 0};
        if (!options_.on.empty()) {
          if (cells[number].value_or("").empty()) continue;
          if (some_cell_.empty()) some_cell_ = *cells[number];
          target.hash = hash_of_key(*cells[number]);
          target.check = check_of(*cells[number]);
        }
        targets.push_back(target);
      }
      use(shard, members, std::move(targets));
    };
    if (options_.on.empty()) {
      for (std::size_t shard = 0; shard < shards_.size(); ++shard) {
        Members members(opener_, shards_[shard]);
        use_targets(shard, members, {});
      }
      return;
    }
    const auto as_text = [&](std::span<const Value> cells) {
      const std::optional<std::string> text = text_of_cell(cells[0]);
      if (text || cells[0].kind() == Value::Kind::none) return RowSummary{text.value_or("")};
      return RowSummary{cat("its ", quote(options_.on), " is ", shown_cell(cells[0]),
                            "; match by a column of texts or whole numbers"),
                        true};
    };
    join_rows(
        *table_.earlier,
        {.columns = {options_.on}, .summarise = as_text, .searches_earlier_tables = true, .is_lookup = true},
        shards_, opener_, use_targets);
  }

  template <class Use>
  std::string read(const std::string& shard_url, Use use) {
    std::vector<std::string> columns{options_.key};
    columns.insert(columns.end(), query_.columns.begin(), query_.columns.end());
    return read_rows(table_.table, columns, shard_url, opener_,
                     [&](std::span<const Value> cells, const std::string& file) {
                       if (cells[0].kind() == Value::Kind::none && !query_.needs_samples) return;
                       const std::optional<std::string> key = text_of_cell(cells[0]);
                       // The number 12 could stand for "12" or for "000012", and a wrong guess would match
                       // nothing.
                       if (!key || (cells[0].kind() == Value::Kind::integer && options_.on.empty())) {
                         throw UsageError(cat(file, ": it has the key ", shown_cell(cells[0]),
                                              ", which is no text", how_samples_look(),
                                              "; convert the keys to such texts, with any leading zeros"));
                       }
                       if (key == key_of_missing_rows && query_.treats_missing_as_null) {
                         missing_row_ = query_.summarise(cells.subspan(1)).text;
                         return;
                       }
                       if (some_key_.empty()) some_key_ = *key;
                       use(*key, query_.summarise ? query_.summarise(cells.subspan(1)) : RowSummary(), file);
                     });
  }

  /// Calls `found(position)` for each sample that is to get the row.
  template <class Found>
  void match(KeyMatcher& matcher, std::string_view key, const RowSummary& summary, const std::string& file,
             Found found) {
    const auto& [targets, is_repeat] = matcher.match(key);
    matched_ += targets.size();
    if (targets.empty() && query_.needs_samples && unmatched_++ == 0)
      first_unmatched_ = cat(file, ": no sample has the key ", quote(key));
    if (is_repeat && !query_.is_blocklist) {
      throw DataError(cat(file, ": the key ", quote(key),
                          " is repeated; keep one row for each key, and use weighted() for samples that are "
                          "to come several times"));
    }
    const MatchTarget* member = nullptr;
    for (const MatchTarget* target : targets) {
      if (target->is_member && summary.is_fault)
        throw DataError(cat(file, ", key ", quote(key), ": ", summary.text));
      if (target->is_member && member != nullptr && options_.on.empty() && !query_.is_blocklist) {
        throw DataError(
            cat(file, ": its key ", quote(key), " is repeated among the samples, in ",
                shown(shards_[keys_.shard_at(member->position)].url), " and in ",
                shown(shards_[keys_.shard_at(target->position)].url),
                "; give the samples distinct keys, or each shard a table of its own, with beside()"));
      }
      if (target->is_member) member = target;
      if (target->is_member || (query_.is_lookup && !summary.is_fault)) found(target->position);
    }
  }

  void finish_shard(std::size_t shard, Members& members, ShardRows& rows, const std::string& name) {
    for (std::size_t number = 0; number < rows.size() && !query_.is_lookup; ++number) {
      if (rows[number] || members.weights[number] == 0) continue;
      if (options_.missing == Missing::keep) {
        if (query_.treats_missing_as_null)
          rows[number] =
              missing_row_ ? *missing_row_ : query_.summarise(std::vector<Value>(query_.columns.size())).text;
        continue;
      }
      if (options_.missing == Missing::error) {
        throw DataError(cat(name, ": it has no row for ", keys_.at(keys_.start_of(shard) + number).place(),
                            some_key_.empty() ? "" : cat(", and its keys look like ", quote(some_key_)),
                            "; write the keys as the samples have them, add the row, or give with_table the "
                            "option missing, to keep or drop such samples"));
      }
      members.weights[number] = 0;
    }
    has_used_rows_ = true;
    use_(shard, members, rows);
  }

  std::string how_samples_look() {
    if (!options_.on.empty())
      return some_cell_.empty()
                 ? ""
                 : cat(" (the column ", quote(options_.on), " has such values as ", quote(some_cell_), ")");
    return keys_.size() == 0 ? "" : cat(" (the samples have such keys as ", quote(keys_.at(0).key), ")");
  }

  const KeyedTable& table_;
  const TableOptions& options_;
  const RowQuery& query_;
  const ShardList& shards_;
  Opener& opener_;
  const UseShardRows& use_;
  SampleKeys keys_;
  bool has_used_rows_ = false;
  std::uint64_t matched_ = 0;
  std::uint64_t unmatched_ = 0;
  std::string first_unmatched_;
  std::string some_key_;  // Examples for messages.
  std::string some_cell_;
  std::optional<std::string> missing_row_;
};

bool has_columns(const KeyedTable& table, const RowQuery& query, const Shard& shard, Opener& opener) {
  struct Found {};
  std::vector<std::string> columns{table.options.key};
  columns.insert(columns.end(), query.columns.begin(), query.columns.end());
  try {
    read_rows(table.table, columns, shard.url, opener,
              [](std::span<const Value>, const std::string&) { throw Found(); });
  } catch (const MissingColumn&) {
    return false;
  } catch (const Found&) {
  }
  return true;
}

/// A table of new captions for some samples often has the old columns too, and would hide the table for all.
void refuse_partial_column(const KeyedTable& table, const RowQuery& query, const Shard& shard,
                           Opener& opener) {
  if (table.options.missing != Missing::keep || !table.earlier || !has_columns(table, query, shard, opener))
    return;
  for (const KeyedTable* earlier = table.earlier.get(); earlier != nullptr;
       earlier = earlier->earlier.get()) {
    if (!has_columns(*earlier, query, shard, opener)) continue;
    throw UsageError(cat(table.table.name, ", which may lack rows, and ", earlier->table.name,
                         " both have a column for ", quote(query.columns[0]),
                         "; use the earlier table before you attach the later one, or rename the column"));
  }
}

}  // namespace

void join_rows(const KeyedTable& table, const RowQuery& query, const ShardList& shards, Opener& opener,
               const UseShardRows& use) {
  std::string failures;
  for (const KeyedTable* candidate = &table; candidate != nullptr; candidate = candidate->earlier.get()) {
    if (query.searches_earlier_tables) refuse_partial_column(*candidate, query, shards[0], opener);
    TableJoin join(*candidate, query, shards, opener, use);
    try {
      return join.run();
    } catch (const MissingColumn& error) {
      failures += cat(failures.empty() ? "" : ". Also ", error.what());
      if (!query.searches_earlier_tables || join.has_used_rows()) break;
    }
  }
  throw UsageError(failures);
}

}  // namespace wds
