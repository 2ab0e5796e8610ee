#include "wds/core/array.hpp"

#include <array>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

struct DTypeFacts {
  std::string_view name;
  std::size_t size;
};

constexpr std::array<DTypeFacts, 15> dtype_facts{{{"bool", 1},
                                                  {"uint8", 1},
                                                  {"uint16", 2},
                                                  {"uint32", 4},
                                                  {"uint64", 8},
                                                  {"int8", 1},
                                                  {"int16", 2},
                                                  {"int32", 4},
                                                  {"int64", 8},
                                                  {"float16", 2},
                                                  {"float32", 4},
                                                  {"float64", 8},
                                                  {"bfloat16", 2},
                                                  {"complex64", 8},
                                                  {"complex128", 16}}};

}  // namespace

std::string_view name_of(DType dtype) { return dtype_facts.at(static_cast<std::size_t>(dtype)).name; }

std::size_t size_of(DType dtype) { return dtype_facts.at(static_cast<std::size_t>(dtype)).size; }

std::size_t size_of(DType dtype, const Shape& shape) {
  auto size = static_cast<std::int64_t>(size_of(dtype));
  for (const std::int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(size, extent, &size)) {
      throw DataError(cat("the array shape [", join(shape), "] is negative or too large"));
    }
  }
  return static_cast<std::size_t>(size);
}

Array::Array(DType dtype, Shape shape, const Allocator& allocate) : dtype_(dtype), shape_(std::move(shape)) {
  const std::size_t size = size_of(dtype_, shape_);
  bytes_ = allocate ? allocate(size).slice(0, size) : Bytes::allocate_aligned(size);
}

Array::Array(DType dtype, Shape shape, Bytes bytes)
    : dtype_(dtype), shape_(std::move(shape)), bytes_(std::move(bytes)) {
  if (const std::size_t needed = size_of(dtype_, shape_); bytes_.size() != needed) {
    throw UsageError(cat("an array of ", describe(), " needs ", needed, " bytes, not ", bytes_.size()));
  }
}

Array Array::row(std::size_t index) const {
  if (shape_.empty() || index >= static_cast<std::size_t>(shape_[0])) {
    throw UsageError(cat("an array of ", describe(), " has no row ", index));
  }
  const std::size_t stride = bytes_.size() / static_cast<std::size_t>(shape_[0]);
  return {dtype_, Shape(shape_.begin() + 1, shape_.end()), bytes_.slice(index * stride, stride)};
}

std::string Array::describe() const { return cat(name_of(dtype_), "[", join(shape_), "]"); }

void Array::require(DType dtype) const {
  if (dtype != dtype_) {
    throw UsageError(
        cat("the array holds ", name_of(dtype_), ", not ", name_of(dtype), "; ask for that type"));
  }
}

}  // namespace wds
