#pragma once

#include "support/testing.hpp"

namespace test {

using Rows = std::vector<std::vector<Value>>;

/// A table with these columns, the first of which is "key". `rows_of` gets the file that is asked for.
inline Table table_from(const Keys& columns, const std::function<Rows(const std::string& file)>& rows_of,
                        const std::string& ending = "") {
  const auto read = [=](const TableRequest& request, TableSink& sink) {
    sink.start_file("scores.csv", columns);
    for (const std::vector<Value>& row : rows_of(request.file)) {
      std::vector<Value> cells;
      for (const std::string& column : request.columns) {
        const std::size_t number = std::ranges::find(columns, column) - columns.begin();
        cells.push_back(number < row.size() ? row[number] : Value());
      }
      sink.add(cells);
    }
  };
  return {"scores.csv", read, ending};
}

inline Table table_of(const Keys& columns, const Rows& rows) {
  return table_from(columns, [=](const std::string&) { return rows; });
}

inline std::size_t number_of(const std::string& key) { return std::stoul(key.substr(key.find('-') + 1)); }

inline Keys those(Keys keys, const std::function<bool(std::size_t number)>& keep) {
  std::erase_if(keys, [&](const std::string& key) { return !keep(number_of(key)); });
  return keys;
}

inline Shards weighted_by(const Shards& shards, const Keys& keys,
                          const std::function<double(std::size_t number)>& weight) {
  std::vector<double> weights;
  for (const std::string& key : keys) weights.push_back(weight(number_of(key)));
  return shards.weighted(key_list(keys, weights), {});
}

inline std::map<std::string, std::size_t> times_of(const Keys& keys) {
  std::map<std::string, std::size_t> times;
  for (const std::string& key : keys) ++times[key];
  return times;
}

}  // namespace test
