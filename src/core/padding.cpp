#include "wds/core/padding.hpp"

#include "core/common_type.hpp"
#include "core/elements.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

const Array& array_in(const Sample& sample, std::string_view field, std::size_t least_dimensions) {
  const Value* value = sample.fields.find(field);
  if (value == nullptr) {
    throw DataError(cat(sample.place(), ": there is no field ", quote(field),
                        "; name one of: ", printable(join(sample.fields.names()))));
  }
  if (value->kind() != Value::Kind::array || value->array().shape().size() < least_dimensions) {
    throw UsageError(cat(sample.place(), ": field ", quote(field), " is ", value->describe(),
                         ", not an array of ", least_dimensions,
                         " or more dimensions; decode it, or make one in a map"));
  }
  return value->array();
}

/// Copies `from` into the leading corner of `to`, which is no smaller in any dimension.
void copy_into_corner(const Array& from, const Array& to) {
  if (std::equal(from.shape().begin() + 1, from.shape().end(), to.shape().begin() + 1)) {
    std::copy_n(from.bytes().data(), from.bytes().size(), to.bytes().data());
    return;
  }
  for (std::int64_t row = 0; row < from.shape()[0]; ++row) copy_into_corner(from.row(row), to.row(row));
}

Shape common_shape(const std::vector<Sample>& samples, const std::string& field, std::int64_t multiple) {
  const Array& first = array_in(samples[0], field, 1);
  Shape shape = first.shape();
  for (const Sample& sample : samples) {
    const Array& array = array_in(sample, field, 1);
    if (array.dtype() != first.dtype() || array.shape().size() != shape.size()) {
      throw DataError(cat("cannot pad (", samples[0].place(), ") and (", sample.place(), ") alike: field ",
                          quote(field), " is ", first.describe(), " in one and ", array.describe(),
                          " in the other; convert it in a map"));
    }
    for (std::size_t i = 0; i < shape.size(); ++i) shape[i] = std::max(shape[i], array.shape()[i]);
  }
  shape[0] = (shape[0] + multiple - 1) / multiple * multiple;
  return shape;
}

// The rows of one block stack without another copy.
void pad_field(std::vector<Sample>& samples, const std::string& field, const Padding& padding,
               const Allocator& allocate) {
  convert_to_common_type(samples, field);
  Shape shape = common_shape(samples, field, std::max<std::int64_t>(1, padding.multiple));
  shape.insert(shape.begin(), static_cast<std::int64_t>(samples.size()));
  const Array block = filled_array(samples[0][field].array().dtype(), shape, padding.value, allocate);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const Array own = samples[i][field].array();
    copy_into_corner(own, block.row(i));
    samples[i].fields.set(field, block.row(i));
    samples[i].fields.set(field + ".length", own.shape()[0]);
    if (own.shape().size() > 1) samples[i].fields.set(field + ".shape", Array::of(own.shape()));
  }
}

BucketOf by_limits(std::vector<double> limits, std::function<double(const Sample&)> measure) {
  if (!std::is_sorted(limits.begin(), limits.end()))
    throw UsageError(cat("the bucket limits ", join(limits), " do not ascend; sort them"));
  return [limits = std::move(limits), measure = std::move(measure)](const Sample& sample) -> std::size_t {
    return std::lower_bound(limits.begin(), limits.end(), measure(sample)) - limits.begin();
  };
}

}  // namespace

Batch collate(std::vector<Sample> samples, const Padding& padding, const Allocator& allocate) {
  if (samples.empty()) return {};
  for (const std::string& field : padding.fields) pad_field(samples, field, padding, allocate);
  return collate(std::move(samples), allocate);
}

std::size_t length_of(const Sample& sample, std::string_view field, std::size_t axis) {
  return array_in(sample, field, axis + 1).shape()[axis];
}

BucketOf by_length(std::string field, std::vector<double> limits, std::size_t axis) {
  return by_limits(std::move(limits), [field = std::move(field), axis](const Sample& sample) {
    return static_cast<double>(length_of(sample, field, axis));
  });
}

std::size_t detail::ShapeBucket::operator()(const Sample& sample) const {
  constexpr unsigned exact_in_json = 52;  // States hold these numbers.
  return hash_of(join(array_in(sample, field, 1).shape())) >> (64 - exact_in_json);
}

BucketOf by_shape(std::string field) { return detail::ShapeBucket{std::move(field)}; }

BucketOf by_aspect_ratio(std::string field, std::vector<double> limits) {
  return by_limits(std::move(limits), [field = std::move(field)](const Sample& sample) {
    const Shape& shape = array_in(sample, field, 2).shape();
    return static_cast<double>(shape[1]) / static_cast<double>(std::max<std::int64_t>(1, shape[0]));
  });
}

}  // namespace wds
