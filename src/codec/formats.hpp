#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "wds/core/limits.hpp"
#include "wds/core/value.hpp"

// The built-in field formats. Decoders throw `DataError` and encoders `UsageError`; callers add the place.
namespace wds {

Value decode_text(const Bytes& bytes, const Limits& limits);
std::string encode_text(const Value& value);

Value decode_integer(const Bytes& bytes, const Limits& limits);
std::string encode_integer(const Value& value);

Value decode_json(const Bytes& bytes, const Limits& limits);
std::string encode_json(const Value& value);

Value decode_msgpack(const Bytes& bytes, const Limits& limits);
std::string encode_msgpack(const Value& value);

Value decode_cbor(const Bytes& bytes, const Limits& limits);
std::string encode_cbor(const Value& value);

Value decode_npy(const Bytes& bytes, const Limits& limits);
std::string encode_npy(const Value& value);

Value decode_npz(const Bytes& bytes, const Limits& limits);
std::string encode_npz(const Value& value);

Value decode_tenbin(const Bytes& bytes, const Limits& limits);
std::string encode_tenbin(const Value& value);

Value decode_safetensors(const Bytes& bytes, const Limits& limits);
std::string encode_safetensors(const Value& value);

/// NumPy's code for a type, such as "f4", and back.
std::string numpy_code(DType dtype);
DType dtype_from_numpy(std::string_view code);

/// The bytes in an array, after checking them against `limits.array_bytes`.
std::size_t checked_size(DType dtype, const Shape& shape, const Limits& limits);

/// A row-major copy of the elements in `data`, which lie `strides` elements apart in each dimension.
Array gather(DType dtype, const Shape& shape, const Shape& strides, std::string_view data);

}  // namespace wds
