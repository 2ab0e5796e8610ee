#include "codec/saved_tensor.hpp"

#include <map>

#include "codec/formats.hpp"
#include "codec/pickle.hpp"
#include "codec/zip.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

[[noreturn]] void refuse_tensor(const std::string& cause) {
  throw DataError(cat("not plain tensors from torch.save (", cause,
                      "); pickles are never run, so store other objects as npy, npz or json"));
}

Array widen_bfloat16(const Array& halves) {
  Array wide(DType::float32, halves.shape());
  const auto* in = reinterpret_cast<const std::uint16_t*>(halves.bytes().data());
  auto* out = reinterpret_cast<std::uint32_t*>(wide.bytes().data());
  for (std::size_t i = 0; i < halves.size(); ++i) out[i] = std::uint32_t{in[i]} << 16U;
  return wide;
}

/// Turns the objects of the file's pickle into values, with the tensors' elements from its other members.
class SavedFile {
 public:
  SavedFile(const Bytes& bytes, const Limits& limits, bool widens)
      : files_(unzip(bytes, limits)), limits_(limits), widens_(widens) {}

  Value read() {
    const std::string_view pickled = member("/data.pkl");
    // A shared object is copied for each use, so a small file could describe far more than memory holds.
    objects_left_ = 4 * pickled.size();
    bytes_left_ = limits_.array_bytes;
    return value_of(Pickle(pickled).root(), 0);
  }

 private:
  using Object = Pickle::Object;
  using Kind = Object::Kind;

  std::string_view member(const std::string& ending) const {
    for (const Field& file : files_) {
      if (file.name.ends_with(ending)) return file.value.bytes().view();
    }
    refuse_tensor(cat("it has no ", quote(ending)));
  }

  void spend(std::uint64_t bytes) {
    if (bytes > bytes_left_)
      throw DataError(
          cat("its tensors are past the limit of ", limits_.array_bytes, " bytes; raise limits.array_bytes"));
    bytes_left_ -= bytes;
  }

  Value value_of(const Object& object, std::uint64_t depth) {
    if (depth > limits_.json_depth || objects_left_-- == 0)
      refuse_tensor("it contains itself, or nests too deeply");
    if (object.kind == Kind::constant) {
      spend(object.value.kind() == Value::Kind::text ? object.value.text().size() : 0);
      return object.value;
    }
    if (object.kind == Kind::sequence) {
      Value::List list;
      for (const Object* part : object.parts) list.push_back(value_of(*part, depth + 1));
      return list;
    }
    if (object.kind == Kind::dict) return dict_of(object, depth);
    const std::string name = object.kind == Kind::reference ? "storage" : object.value.text();
    if (object.kind == Kind::call && name.starts_with("torch._utils._rebuild_tensor_v"))
      return tensor_of(object.parts);
    if (object.kind == Kind::call && (name == "torch._utils._rebuild_parameter" || name == "torch.Size") &&
        !object.parts.empty())
      return value_of(*object.parts[0], depth + 1);
    refuse_tensor(cat("its pickle holds a ", quote(name)));
  }

  Value dict_of(const Object& dict, std::uint64_t depth) {
    if (dict.parts.size() / 2 > limits_.sample_fields)
      throw DataError(
          cat("a dict in it has over ", limits_.sample_fields, " entries; raise limits.sample_fields"));
    Fields named;
    for (std::size_t i = 0; i < dict.parts.size(); i += 2) {
      const Value key = value_of(*dict.parts[i], depth + 1);
      const std::string name = key.kind() == Value::Kind::integer ? cat(key.integer()) : text_of(key);
      if (named.contains(name)) refuse_tensor(cat("a dict has the key ", quote(name), " twice"));
      named.set(name, value_of(*dict.parts[i + 1], depth + 1));
    }
    return named;
  }

  static const std::string& text_of(const Value& value) {
    if (value.kind() != Value::Kind::text) refuse_tensor("a key or a name in it is no text");
    return value.text();
  }

  static std::int64_t number_of(const Object* object) {
    if (object->value.kind() != Value::Kind::integer || object->value.integer() < 0)
      refuse_tensor("a tensor's size is damaged");
    return object->value.integer();
  }

  static Shape numbers_of(const Object* tuple) {
    constexpr std::size_t most_tensor_axes = 64;
    if (tuple->parts.size() > most_tensor_axes) refuse_tensor("a tensor has too many dimensions");
    Shape extents;
    for (const Object* part : tuple->parts) extents.push_back(number_of(part));
    return extents;
  }

  static DType dtype_named(const std::string& name) {
    static const std::map<std::string, DType> types{{"torch.BoolStorage", DType::boolean},
                                                    {"torch.ByteStorage", DType::uint8},
                                                    {"torch.CharStorage", DType::int8},
                                                    {"torch.ShortStorage", DType::int16},
                                                    {"torch.IntStorage", DType::int32},
                                                    {"torch.LongStorage", DType::int64},
                                                    {"torch.HalfStorage", DType::float16},
                                                    {"torch.FloatStorage", DType::float32},
                                                    {"torch.DoubleStorage", DType::float64},
                                                    {"torch.BFloat16Storage", DType::bfloat16},
                                                    {"torch.uint16", DType::uint16},
                                                    {"torch.uint32", DType::uint32},
                                                    {"torch.uint64", DType::uint64},
                                                    {"torch.ComplexFloatStorage", DType::complex64},
                                                    {"torch.ComplexDoubleStorage", DType::complex128}};
    if (!types.contains(name)) refuse_tensor(cat("the element type ", quote(name), " is not supported"));
    return types.at(name);
  }

  /// The arguments are the storage, the offset, the shape and the strides, then two about gradients. Newer
  /// types follow those with the type. The storage is described by "storage", its type and its key.
  Array tensor_of(const std::vector<Object*>& arguments) {
    if (arguments.size() < 4 || arguments[0]->kind != Kind::reference || arguments[0]->parts.size() < 3)
      refuse_tensor("a tensor's description is damaged");
    if (arguments.size() > 6 && arguments.back()->kind != Kind::name)
      refuse_tensor("a tensor is a lazily negated or conjugated view");
    const DType dtype =
        dtype_named(text_of((arguments.size() > 6 ? arguments[6] : arguments[0]->parts[1])->value));
    const std::int64_t offset = number_of(arguments[1]);
    const Shape shape = numbers_of(arguments[2]);
    const Shape strides = numbers_of(arguments[3]);
    if (strides.size() != shape.size()) refuse_tensor("a tensor's description is damaged");
    const bool widens = widens_ && dtype == DType::bfloat16;
    spend(checked_size(dtype, shape, limits_));
    if (size_of(dtype, shape) == 0) return {widens ? DType::float32 : dtype, shape};

    const std::string_view data = member("/data/" + text_of(arguments[0]->parts[2]->value));
    std::int64_t last = offset;
    for (std::size_t d = 0; d < shape.size(); ++d) {
      std::int64_t reach = 0;
      if (__builtin_mul_overflow(shape[d] - 1, strides[d], &reach) ||
          __builtin_add_overflow(last, reach, &last))
        last = INT64_MAX;
    }
    if (static_cast<std::size_t>(last) >= data.size() / size_of(dtype))
      refuse_tensor("a tensor reaches outside its storage");
    const Array array =
        gather(dtype, shape, strides, data.substr(static_cast<std::size_t>(offset) * size_of(dtype)));
    return widens ? widen_bfloat16(array) : array;
  }

  Fields files_;
  const Limits& limits_;
  bool widens_;
  std::uint64_t objects_left_ = 0;
  std::uint64_t bytes_left_ = 0;
};

}  // namespace

Value decode_saved_tensors(const Bytes& bytes, const Limits& limits, bool widens) {
  if (!bytes.view().starts_with("PK")) refuse_tensor("it is not in the zip format of PyTorch 1.6 and later");
  return SavedFile(bytes, limits, widens).read();
}

}  // namespace wds
