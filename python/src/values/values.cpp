#include "values/values.hpp"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <unordered_set>

#include "core/json_tree.hpp"
#include "core/text.hpp"
#include "values/exceptions.hpp"
#include "values/objects.hpp"
#include "wds/core/error.hpp"
#include "wds/core/limits.hpp"

namespace wds::python {
namespace {

nb::module_ numpy() { return nb::module_::import_("numpy"); }

nb::module_ bfloat16_support() { return nb::module_::import_("libwds._bfloat16"); }

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const char letter = name_of(dtype)[0];
  const Code code = letter == 'b'   ? Code::Bool
                    : letter == 'u' ? Code::UInt
                    : letter == 'i' ? Code::Int
                    : letter == 'c' ? Code::Complex
                                    : Code::Float;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<DType> dtype_like(nb::handle numpy_type) {
  const char kind = text_of(numpy_type.attr("kind"))[0];
  if (kind == 'V' && nb::cast<bool>(bfloat16_support().attr("is_bfloat16")(numpy_type)))
    return DType::bfloat16;
  const auto size = nb::cast<std::size_t>(numpy_type.attr("itemsize"));
  for (int number = 0; number <= static_cast<int>(DType::complex128); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (dtype != DType::bfloat16 && name_of(dtype)[0] == kind && size_of(dtype) == size) return dtype;
  }
  return std::nullopt;
}

nb::object json_to_python(const JsonTree& value) {
  if (value.is_object()) {
    nb::dict members;
    for (const auto& member : value.items()) members[to_str(member.key())] = json_to_python(member.value());
    return members;
  }
  if (value.is_array()) {
    nb::list elements;
    for (const JsonTree& element : value) elements.append(json_to_python(element));
    return elements;
  }
  if (value.is_string()) return to_str(value.get_ref<const std::string&>());
  if (value.is_boolean()) return nb::bool_(value.get<bool>());
  if (value.is_number_unsigned()) return nb::int_(value.get<std::uint64_t>());
  if (value.is_number_integer()) return nb::int_(value.get<std::int64_t>());
  if (value.is_number_float()) return nb::float_(value.get<double>());
  if (is_long_integer(value)) return nb::int_(to_str(digits_of(value)));
  if (value.is_binary()) return nb::bytes(value.get_binary().data(), value.get_binary().size());
  return nb::none();
}

bool is_sequence(nb::handle object) {
  return nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object);
}

JsonTree object_from(const nb::dict& dict, std::uint64_t depth);

JsonTree json_from(nb::handle object, std::uint64_t depth = 0) {
  if (depth > Limits().json_depth)
    throw UsageError(cat("the value is nested more than ", Limits().json_depth, " deep; flatten it"));
  if (object.is_none()) return nullptr;
  if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
  if (nb::isinstance<nb::float_>(object)) return nb::cast<double>(object);
  if (nb::isinstance<nb::str>(object)) return text_of(object);
  if (nb::isinstance<nb::int_>(object)) {
    if (std::int64_t number = 0; nb::try_cast(object, number)) return number;
    if (std::uint64_t number = 0; nb::try_cast(object, number)) return number;
    return long_integer(
        text_of(nb::handle(reinterpret_cast<PyObject*>(&PyLong_Type)).attr("__repr__")(object)));
  }
  if (nb::isinstance<nb::bytes>(object)) {
    const auto bytes = nb::borrow<nb::bytes>(object);
    return JsonTree::binary({bytes.c_str(), bytes.c_str() + bytes.size()});
  }
  if (is_sequence(object)) {
    JsonTree elements = JsonTree::array();
    for (const nb::handle element : object) elements.push_back(json_from(element, depth + 1));
    return elements;
  }
  if (nb::isinstance<nb::dict>(object)) return object_from(nb::borrow<nb::dict>(object), depth);
  if (nb::hasattr(object, "tolist")) return json_from(object.attr("tolist")(), depth + 1);
  throw UsageError(
      cat("a ", nb::inst_name(object).c_str(), " cannot be stored; pass bytes, or give an encoder"));
}

JsonTree object_from(const nb::dict& dict, std::uint64_t depth) {
  JsonMembers members;
  bool names_may_meet = false;
  for (const auto& [key, value] : dict) {
    const JsonTree name = json_from(key, depth + 1);
    names_may_meet = names_may_meet || !name.is_string();
    members.emplace_back(name.is_string()        ? name.get<std::string>()
                         : is_long_integer(name) ? digits_of(name)
                                                 : name.dump(),
                         json_from(value, depth + 1));
  }
  std::unordered_set<std::string_view> names;
  for (const auto& [name, value] : members) {
    if (names_may_meet && !names.insert(name).second)
      throw UsageError(cat("two keys of a dict would both be stored as ", quote(name), "; rename one"));
  }
  return object_of(std::move(members));
}

nb::module_ numpy_types() { return nb::module_::import_("libwds._numpy_types"); }

nb::object numpy_to_python(const NumpyArray& array) {
  nb::list shape;
  for (const std::int64_t extent : array.shape) shape.append(extent);
  return numpy_types().attr("array_from_bytes")(
      to_str(array.descr), shape,
      to_python(Array(DType::uint8, {static_cast<std::int64_t>(array.bytes.size())}, array.bytes)));
}

NumpyArray numpy_from(nb::handle array) {
  Shape shape;
  for (const nb::handle extent : array.attr("shape")) shape.push_back(nb::cast<std::int64_t>(extent));
  return {text_of(numpy_types().attr("descr_of")(array)), shape, bytes_from(array.attr("tobytes")())};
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
  nb::object made = nb::ndarray<nb::numpy>(array.bytes().data(), shape.size(), shape.data(), owner, nullptr,
                                           dlpack_type(array.dtype()))
                        .cast();
  // These would come as longlong and ulonglong, which NumPy and torch tell from int64 and uint64.
  const bool is_long = array.dtype() == DType::int64 || array.dtype() == DType::uint64;
  return is_long ? made.attr("view")(name_of(array.dtype()).data()) : made;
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
      return json_to_python(value.ordered_json());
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
    case Value::Kind::numpy:
      return numpy_to_python(value.numpy());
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
  if (PyLong_CheckExact(object.ptr())) return json_from(object);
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
    if (nb::isinstance(object, numpy().attr("ndarray"))) return numpy_from(object);
    throw UsageError("only plain tensors on the CPU can be stored; call detach() and cpu(), or pass bytes");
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
  JsonTree value = json_from(object);
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float()) return value.get<double>();
  if (value.is_number_integer() && !value.is_number_unsigned()) return value.get<std::int64_t>();
  return value;
}

}  // namespace wds::python
