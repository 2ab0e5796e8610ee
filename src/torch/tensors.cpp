#include <ATen/ops/from_blob.h>

#include <map>

#include "codec/saved_tensor.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/torch.hpp"

namespace wds {
namespace {

at::ScalarType scalar_type(DType dtype) {
  static const std::map<DType, at::ScalarType> types{{DType::boolean, at::kBool},
                                                     {DType::uint8, at::kByte},
                                                     {DType::int8, at::kChar},
                                                     {DType::int16, at::kShort},
                                                     {DType::int32, at::kInt},
                                                     {DType::int64, at::kLong},
                                                     {DType::float16, at::kHalf},
                                                     {DType::float32, at::kFloat},
                                                     {DType::float64, at::kDouble},
                                                     {DType::bfloat16, at::kBFloat16},
                                                     {DType::complex64, at::kComplexFloat},
                                                     {DType::complex128, at::kComplexDouble}};
  if (const auto found = types.find(dtype); found != types.end()) return found->second;
  throw UsageError(cat("libtorch has no full support for ", name_of(dtype),
                       "; convert the array to a signed type in a map"));
}

}  // namespace

at::Tensor to_tensor(const Array& array) {
  return at::from_blob(
      array.bytes().data(), array.shape(), [owner = array.bytes()](void*) {},
      at::TensorOptions(scalar_type(array.dtype())));
}

at::Tensor to_tensor(const Value& value) {
  if (value.kind() == Value::Kind::integer)
    return to_tensor(Array::of(std::vector{value.integer()})).reshape({});
  if (value.kind() == Value::Kind::real) return to_tensor(Array::of(std::vector{value.real()})).reshape({});
  if (value.kind() == Value::Kind::list && !value.list().empty() &&
      value.list()[0].kind() == Value::Kind::bytes) {
    throw UsageError(
        "the field is a list of undecoded bytes, not an array; add .decode() before .batched(), with a "
        "decoder for images");
  }
  return to_tensor(value.array());
}

at::Tensor mask_tensor(const Batch& batch) { return to_tensor(Array::of(batch.mask)); }

Decoder tensor_decoder() {
  return {"tensor", {"pth", "pt"}, [](const Bytes& bytes, DecodeContext& context) {
            return decode_saved_tensors(bytes, context.limits, true);
          }};
}

}  // namespace wds
