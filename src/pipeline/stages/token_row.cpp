#include "pipeline/stages/token_row.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "core/json_tree.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// The shape of `values`, but for so many tokens.
Shape with_tokens(const Array& values, std::size_t tokens) {
  Shape shape = values.shape();
  shape[0] = static_cast<std::int64_t>(tokens);
  return shape;
}

Array filled_row(const Array& row, double fill) {
  return filled_array(row.dtype(), row.shape(), fill, [&](std::size_t) { return row.bytes(); });
}

/// Tokens are often stored as a JSON list.
Array array_of_json(const JsonTree& list, const std::string& field) {
  const auto all = [&](bool (JsonTree::*is)() const noexcept) {
    return list.is_array() && std::all_of(list.begin(), list.end(), std::mem_fn(is));
  };
  if (all(&JsonTree::is_number_integer)) return Array::of(list.get<std::vector<std::int64_t>>());
  if (all(&JsonTree::is_number)) return Array::of(list.get<std::vector<double>>());
  if (all(&JsonTree::is_boolean)) return Array::of(list.get<std::vector<bool>>());
  throw UsageError(
      cat("the JSON in ", quote(field), " is no list of numbers; take the tokens out of it in a map"));
}

/// Compilers make vector code of the loop over a block, whose length they know.
void number_tokens(std::int32_t* segments, std::int64_t* positions, std::size_t count, std::int32_t segment) {
  constexpr std::size_t block = 16;
  std::size_t done = 0;
  const auto number = [&](std::size_t tokens) {
    for (std::size_t i = 0; i < tokens; ++i) {
      segments[done + i] = segment;
      positions[done + i] = static_cast<std::int64_t>(done + i);
    }
    done += tokens;
  };
  while (count - done >= block) number(block);
  number(count - done);
}

}  // namespace

TokenFields::TokenFields(std::string stage, AlignedField tokens, std::vector<AlignedField> aligned,
                         bool fills)
    : stage_(std::move(stage)), fields_{std::move(tokens)}, fills_(fills) {
  for (AlignedField& field : aligned) {
    if (contains(field.name))
      throw UsageError(cat(stage_, "() is given the field ", quote(field.name), " twice; name it once"));
    fields_.push_back(std::move(field));
  }
}

bool TokenFields::contains(std::string_view name) const {
  return std::ranges::count(fields_, name, &AlignedField::name) > 0;
}

Identity TokenFields::settings() const {
  std::vector<std::string> aligned;
  for (std::size_t i = 1; i < fields_.size(); ++i) aligned.push_back(printable(fields_[i].name));
  return {{"stage", stage_}, {"aligned", join(aligned)}, {"separator", or_null(fields_[0].separator)}};
}

void TokenFields::prepare(Sample& document) const {
  for (auto& [name, value] : document.fields) {
    if (value.kind() == Value::Kind::json && contains(name))
      value = array_of_json(value.ordered_json(), name);
  }
  const std::size_t count = document[tokens()].array().size();
  for (const AlignedField& field : fields_) {
    const Array& values = document[field.name].array();
    if (values.shape().empty() || (&field == fields_.data() && values.shape().size() > 1))
      throw DataError(
          cat("field ", quote(field.name), " is ", values.describe(), "; make it one-dimensional in a map"));
    if (std::cmp_not_equal(values.shape()[0], count)) {
      throw DataError(cat("field ", quote(field.name), " has ", values.shape()[0], " values and ",
                          quote(tokens()), " has ", count, "; give it one for each token"));
    }
    const bool is_filled = fills_ || (fields_[0].separator && !field.separator);
    if (is_filled && !field.fill && values.dtype() != DType::boolean) {
      throw UsageError(cat(stage_, "() would fill the field ", quote(field.name),
                           " with 0, which may be one of its values; name it in an AlignedField with a fill, "
                           "such as -100 for labels or 0 for a mask"));
    }
    if (!fields_[0].separator) continue;
    const Array ended = filled_array(values.dtype(), with_tokens(values, count + 1),
                                     field.separator.value_or(field.fill.value_or(0)));
    std::copy_n(values.bytes().data(), values.bytes().size(), ended.bytes().data());
    document.fields.set(field.name, ended);
  }
}

TokenRow::TokenRow(const TokenFields& fields, std::size_t length, const Sample& first, BatchMemory& memory,
                   std::uint64_t position)
    : fields_(fields),
      row_{.key = first.key, .url = first.url, .offset = first.offset},
      segments_(filled_row(memory.row(position, 0, DType::int32, {static_cast<std::int64_t>(length)}), 0)),
      positions_(filled_row(memory.row(position, 1, DType::int64, segments_.shape()), 0)) {
  std::size_t column = 2;
  for (const AlignedField& field : fields.all()) {
    const Array& values = first[field.name].array();
    row_.fields.set(field.name,
                    filled_row(memory.row(position, column++, values.dtype(), with_tokens(values, length)),
                               field.fill.value_or(0)));
  }
}

void TokenRow::put(const Sample& document, std::size_t from, std::size_t count, std::size_t place) {
  for (const AlignedField& field : fields_.all()) {
    const Array& own = document[field.name].array();
    const Array& all = row_[field.name].array();
    const bool has_same_axes =
        std::equal(own.shape().begin() + 1, own.shape().end(), all.shape().begin() + 1, all.shape().end());
    if (count > 0 && (own.dtype() != all.dtype() || !has_same_axes)) {
      throw DataError(cat(document.place(), ": its tokens in ", quote(field.name), " are ", own.describe(),
                          " and those of their row ", all.describe(), "; convert them to one type in a map"));
    }
    const std::size_t width = all.bytes().size() / segments_.size();
    std::copy_n(own.bytes().data() + from * width, count * width, all.bytes().data() + place * width);
  }
  number_tokens(segments_.values<std::int32_t>().data() + place,
                positions_.values<std::int64_t>().data() + place, count, ++documents_);
  // The place of a document that was lost during a resume counts as a sequence of its own.
  if (std::cmp_greater(place, offsets_.back())) offsets_.push_back(static_cast<std::int32_t>(place));
  offsets_.push_back(static_cast<std::int32_t>(place + count));
}

Sample TokenRow::finish() && {
  row_.fields.set(fields_.tokens() + ".segment", std::move(segments_));
  row_.fields.set(fields_.tokens() + ".position", std::move(positions_));
  row_.fields.set(fields_.tokens() + ".offsets", Array::of(offsets_));
  return std::move(row_);
}

}  // namespace wds::detail
