#include "core/common_type.hpp"

#include <algorithm>

#include "core/elements.hpp"
#include "core/field_names.hpp"
#include "core/json_tree.hpp"
#include "core/text.hpp"

namespace wds {
namespace {

bool is_integer(const Value& value) { return value.kind() == Value::Kind::integer; }

bool is_text(const Value& value) { return value.kind() == Value::Kind::text; }

bool is_json_integer(const Value& value) {
  return value.kind() == Value::Kind::json &&
         (value.ordered_json().is_number_integer() || is_long_integer(value.ordered_json()));
}

template <DType... Types>
bool is_array_of(const Value& value) {
  return value.kind() == Value::Kind::array && ((value.array().dtype() == Types) || ...);
}

/// NumPy's scalars come as arrays without dimensions.
bool is_real(const Value& value) {
  return value.kind() == Value::Kind::real ||
         (is_array_of<DType::float16, DType::float32, DType::float64>(value) &&
          value.array().shape().empty());
}

bool is_whole(const Value& value) {
  return is_integer(value) || (is_array_of<DType::uint8, DType::uint16, DType::uint32, DType::int8,
                                           DType::int16, DType::int32, DType::int64>(value) &&
                               value.array().shape().empty());
}

Value as_real(const Value& value) {
  if (value.kind() == Value::Kind::array) return real_elements(value.array())[0];
  return is_integer(value) ? static_cast<double>(value.integer()) : value.real();
}

Value as_real_array(const Value& value) {
  return Array(DType::float64, value.array().shape(), Array::of(real_elements(value.array())).bytes());
}

}  // namespace

void convert_to_common_type(std::vector<Sample>& samples, std::string_view field) {
  std::vector<Value*> column;
  for (Sample& sample : samples) {
    if (Value* value = sample.fields.find(field)) column.push_back(value);
  }
  const auto convert_mixture = [&](auto is_one, auto is_other, auto convert) {
    const auto ones = std::ranges::count_if(column, [&](const Value* value) { return is_one(*value); });
    const auto others = std::ranges::count_if(column, [&](const Value* value) { return is_other(*value); });
    if (ones == 0 || others == 0 || ones + others != std::ssize(column)) return;
    for (Value* value : column) *value = convert(*value);
  };
  convert_mixture(is_whole, is_real, as_real);
  convert_mixture(is_array_of<DType::int64>, is_array_of<DType::float64>, as_real_array);
  convert_mixture(is_integer, is_json_integer,
                  [](const Value& value) { return is_integer(value) ? JsonTree(value.integer()) : value; });
  if (is_id_field(field))
    convert_mixture(is_integer, is_text,
                    [](const Value& value) { return is_integer(value) ? cat(value.integer()) : value; });
}

}  // namespace wds
