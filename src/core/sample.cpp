#include "wds/core/sample.hpp"

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

Value row_of(const Field& column, std::size_t index, std::size_t rows) {
  const Value& value = column.value;
  if (value.kind() == Value::Kind::list && value.list().size() == rows) return value.list()[index];
  if (value.kind() != Value::Kind::array || value.array().shape().empty() ||
      static_cast<std::size_t>(value.array().shape()[0]) != rows) {
    throw UsageError(cat("field ", quote(column.name), " of a batch of ", rows, " is ", value.describe(),
                         "; give it one row for each sample, or erase it"));
  }
  const Array& array = value.array();
  if (array.shape().size() == 1 && array.dtype() == DType::int64) return array.values<std::int64_t>()[index];
  if (array.shape().size() == 1 && array.dtype() == DType::float64) return array.values<double>()[index];
  return array.row(index);
}

}  // namespace

std::string Sample::place() const {
  if (url.empty()) return key.empty() ? "a sample that a stage made without a key" : "sample " + quote(key);
  return cat(printable(url), ", byte ", offset, ", sample ", quote(key));
}

std::size_t Batch::real_size() const {
  return size() - static_cast<std::size_t>(std::count(mask.begin(), mask.end(), false));
}

Sample Batch::sample(std::size_t index) const {
  if (index >= size()) throw UsageError(cat("a batch of ", size(), " has no row ", index));
  Sample sample{.key = keys[index]};
  for (const Field& column : fields) sample.fields.set(column.name, row_of(column, index, size()));
  if (index < urls.size()) sample.url = urls[index];
  if (index < offsets.size()) sample.offset = offsets[index];
  sample.padding = index < mask.size() && !mask[index];
  return sample;
}

}  // namespace wds
