#pragma once

#include "wds/core/sample.hpp"

/// A row of `packed_samples` holds each field of its samples as a list, with an entry for each sample. The
/// entry of a sample that lacks the field has no value.
namespace wds {

inline constexpr std::string_view row_keys = "__keys__";
inline constexpr std::string_view row_urls = "__urls__";

inline bool is_packed_row(const Sample& sample) {
  const Value* keys = sample.fields.find(row_keys);
  return keys != nullptr && keys->kind() == Value::Kind::list;
}

/// Gives a row the lists of these samples. Throws `UsageError` if it already has a field of such a name.
void add_lists(Fields& row, std::vector<Sample> samples);

/// Takes the lists out of a row, and gives its samples. A list with no values stays.
std::vector<Sample> take_lists(Fields& row);

/// Gives each row the lists that only others have, so that they can share a batch.
void complete_lists(std::vector<Sample>& rows);

}  // namespace wds
