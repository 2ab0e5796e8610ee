#include "values/values.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "values/exceptions.hpp"
#include "values/objects.hpp"
#include "wds/core/error.hpp"
#include "wds/core/limits.hpp"

namespace wds::python {
namespace {

using nlohmann::json;

nb::module_ numpy() { return nb::module_::import_("numpy"); }

nb::module_ bfloat16_support() { return nb::module_::import_("libwds._bfloat16"); }

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const char letter = name_of(dtype)[0];
  const Code code = letter == 'b'   ? Code::Bool
                    : letter == 'u' ? Code::UInt
                    : letter == 'i' ? Code::Int
                                    : Code::Float;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<DType> dtype_like(nb::handle numpy_type) {
  const char kind = text_of(numpy_type.attr("kind"))[0];
  if (kind == 'V' && nb::cast<bool>(bfloat16_support().attr("is_bfloat16")(numpy_type)))
    return DType::bfloat16;
  const auto size = nb::cast<std::size_t>(numpy_type.attr("itemsize"));
  for (int number = 0; number <= static_cast<int>(DType::float64); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (name_of(dtype)[0] == kind && size_of(dtype) == size) return dtype;
  }
  return std::nullopt;
}

nb::object json_to_python(const json& value) {
  if (value.is_object()) {
    nb::dict members;
    for (const auto& member : value.items()) members[to_str(member.key())] = json_to_python(member.value());
    return members;
  }
  if (value.is_array()) {
    nb::list elements;
    for (const json& element : value) elements.append(json_to_python(element));
    return elements;
  }
  if (value.is_string()) return to_str(value.get_ref<const std::string&>());
  if (value.is_boolean()) return nb::bool_(value.get<bool>());
  if (value.is_number_unsigned()) return nb::int_(value.get<std::uint64_t>());
  if (value.is_number_integer()) return nb::int_(value.get<std::int64_t>());
  if (value.is_number_float()) return nb::float_(value.get<double>());
  if (value.is_binary()) return nb::bytes(value.get_binary().data(), value.get_binary().size());
  return nb::none();
}

bool is_sequence(nb::handle object) {
  return nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object);
}

json json_from(nb::handle object, std::uint64_t depth = 0) {
  if (depth > Limits().json_depth)
    throw UsageError(cat("the value is nested more than ", Limits().json_depth, " deep; flatten it"));
  if (object.is_none()) return nullptr;
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (nb::isinstance<nb::float_>(object)) return nb::cast<double>(object);
  if (nb::isinstance<nb::str>(object)) return text_of(object);
  if (nb::isinstance<nb::int_>(object)) {
    if (std::int64_t number = 0; nb::try_cast(object, number)) return number;
    if (std::uint64_t number = 0; nb::try_cast(object, number)) return number;
    throw UsageError("an integer does not fit into 64 bits; store it as text");
  }
  if (nb::isinstance<nb::bytes>(object)) {
    const auto bytes = nb::borrow<nb::bytes>(object);
    return json::binary({bytes.c_str(), bytes.c_str() + bytes.size()});
  }
  json result = is_sequence(object) ? json::array() : json::object();
  if (is_sequence(object)) {
    for (const nb::handle element : object) result.push_back(json_from(element, depth + 1));
  } else if (nb::isinstance<nb::dict>(object)) {
    for (const auto& [key, value] : nb::borrow<nb::dict>(object)) {
      const json name = json_from(key, depth + 1);
      const std::string text = name.is_string() ? name.get<std::string>() : name.dump();
      if (!result.emplace(text, json_from(value, depth + 1)).second)
        throw UsageError(cat("two keys of a dict would both be stored as ", quote(text), "; rename one"));
    }
  } else if (nb::hasattr(object, "tolist")) {
    return json_from(object.attr("tolist")(), depth + 1);
  } else {
    throw UsageError(
        cat("a ", nb::inst_name(object).c_str(), " cannot be stored; pass bytes, or give an encoder"));
  }
  return result;
}

/// Whether it is an array or a tensor, but not one of NumPy's scalars.
bool has_axes(nb::handle object) { return nb::hasattr(object, "__dlpack__"); }

std::optional<Array> copy_of_array(nb::handle object, const ArrayAllocator& allocate) {
  nb::object source;
  try {
    const bool is_torchs = !nb::hasattr(object, "__array_interface__") && nb::hasattr(object, "dtype");
    source = (is_torchs ? bfloat16_support().attr("as_array") : numpy().attr("asarray"))(object);
  } catch (nb::python_error& error) {  // A tensor may be on a GPU, need gradients or have a type of its own.
    if (error.matches(PyExc_TypeError) || error.matches(PyExc_RuntimeError)) return std::nullopt;
    throw;
  }
  const std::optional<DType> dtype = dtype_like(source.attr("dtype"));
  if (!dtype) return std::nullopt;
  Shape shape;
  for (const nb::handle extent : source.attr("shape")) shape.push_back(nb::cast<std::int64_t>(extent));
  Array array = allocate ? allocate(*dtype, shape) : Array(*dtype, shape);
  numpy().attr("copyto")(to_python(array), source);
  return array;
}

}  // namespace

nb::object to_python(const Array& array) {
  if (array.dtype() == DType::bfloat16)
    return bfloat16_support().attr("from_bits")(
        to_python(Array(DType::uint16, array.shape(), array.bytes())));
  const std::vector<std::size_t> shape(array.shape().begin(), array.shape().end());
  const nb::capsule owner(new Bytes(array.bytes()),
                          [](void* bytes) noexcept { delete static_cast<Bytes*>(bytes); });
  return nb::ndarray<nb::numpy>(array.bytes().data(), shape.size(), shape.data(), owner, nullptr,
                                dlpack_type(array.dtype()))
      .cast();
}

nb::object to_python(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::none:
      break;
    case Value::Kind::bytes:
      return nb::bytes(value.bytes().data(), value.bytes().size());
    case Value::Kind::text:
      return to_str(value.text());
    case Value::Kind::integer:
      return nb::int_(value.integer());
    case Value::Kind::real:
      return nb::float_(value.real());
    case Value::Kind::json:
      return json_to_python(value.json());
    case Value::Kind::array:
      return to_python(value.array());
    case Value::Kind::list: {
      nb::list elements;
      for (const Value& element : value.list()) elements.append(to_python(element));
      return elements;
    }
    case Value::Kind::named: {
      nb::dict members;
      for (const Field& field : value.named()) members[to_str(field.name)] = to_python(field.value);
      return members;
    }
    case Value::Kind::object:
      return nb::borrow(object_in(value));
  }
  return nb::none();
}

Value from_python(nb::handle object) {
  if (object.is_none()) return {};
  if (PyBytes_CheckExact(object.ptr())) return bytes_from(object);
  if (PyUnicode_CheckExact(object.ptr())) return text_of(object);
  if (PyFloat_CheckExact(object.ptr())) return nb::cast<double>(object);
  if (std::int64_t number = 0; PyLong_CheckExact(object.ptr()) && nb::try_cast(object, number)) return number;
  return kept_object(object);
}

Value kept_object(nb::handle object) {
  return Value::of_object(Object(object), memory_of(object), [](const std::any& kept) -> std::any {
    return with_python([&] { return Object(unshared(std::any_cast<const Object&>(kept).get())); });
  });
}

nb::handle object_in(const Value& value) {
  return value.kind() == Value::Kind::object ? std::any_cast<const Object&>(value.object()).get()
                                             : nb::handle();
}

std::optional<Array> array_from(nb::handle object, const ArrayAllocator& allocate) {
  const bool is_array = nb::hasattr(object, "__dlpack__") || nb::isinstance<nb::bool_>(object) ||
                        nb::isinstance(object, numpy().attr("generic"));
  return is_array ? copy_of_array(object, allocate) : std::nullopt;
}

Bytes bytes_from(nb::handle buffer) {
  const auto bytes = nb::steal<nb::bytes>(PyBytes_FromObject(buffer.ptr()));
  if (!bytes.is_valid()) throw nb::python_error();
  return Bytes::copy_of({bytes.c_str(), bytes.size()});
}

Bytes borrowed_bytes(nb::handle buffer) {
  if (!nb::isinstance<nb::bytes>(buffer)) return bytes_from(buffer);
  auto* data = reinterpret_cast<std::byte*>(PyBytes_AsString(buffer.ptr()));
  return {{std::shared_ptr<std::byte>(), data}, nb::len(buffer)};
}

Value storable_from(nb::handle object) {
  if (nb::isinstance<nb::bytes>(object) || nb::isinstance<nb::bytearray>(object) ||
      PyMemoryView_Check(object.ptr()))
    return bytes_from(object);
  if (has_axes(object)) {
    if (std::optional<Array> array = copy_of_array(object, {})) return std::move(*array);
    throw UsageError(
        "only arrays of numbers or booleans on the CPU can be stored; convert it, or pass bytes");
  }
  const auto any_has_axes = [](nb::handle elements) {
    return std::any_of(elements.begin(), elements.end(), has_axes);
  };
  if (nb::isinstance<nb::dict>(object) && any_has_axes(object.attr("values")())) {
    Fields named;
    for (const auto& [name, value] : nb::borrow<nb::dict>(object))
      named.set(text_of(name), storable_from(value));
    return named;
  }
  if (is_sequence(object) && any_has_axes(object)) {
    Value::List elements;
    for (const nb::handle element : object) elements.push_back(storable_from(element));
    return elements;
  }
  json value = json_from(object);
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float()) return value.get<double>();
  if (value.is_number_integer() && !value.is_number_unsigned()) return value.get<std::int64_t>();
  return value;
}

}  // namespace wds::python
