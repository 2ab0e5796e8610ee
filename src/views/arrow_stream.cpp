#include "views/arrow_stream.hpp"

#include <cstring>

#include "core/elements.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

/// Gives the cell at a place of an array. The place does not include the array's own offset.
using CellReader = std::function<Value(const ArrowArray&, std::int64_t)>;

template <class T>
T element_at(const ArrowArray& array, std::int64_t buffer, std::int64_t index) {
  T element;  // The specification does not promise aligned buffers.
  std::memcpy(&element, static_cast<const char*>(array.buffers[buffer]) + index * std::int64_t{sizeof(T)},
              sizeof(T));
  return element;
}

bool bit_at(const ArrowArray& array, std::int64_t buffer, std::int64_t index) {
  return (element_at<std::uint8_t>(array, buffer, index / 8) >> index % 8 & 1) != 0;
}

bool is_null(const ArrowArray& array, std::int64_t place) {
  return array.null_count != 0 && array.buffers[0] != nullptr && !bit_at(array, 0, array.offset + place);
}

std::string_view chars_at(const ArrowArray& array, std::int64_t buffer, std::int64_t begin,
                          std::int64_t size) {
  return size == 0 ? std::string_view()
                   : std::string_view(static_cast<const char*>(array.buffers[buffer]) + begin, size);
}

std::optional<DType> number_type(const ArrowSchema& schema) {
  constexpr std::string_view letters = "CSILcsilefg";
  constexpr std::array types{DType::uint8,   DType::uint16,  DType::uint32, DType::uint64,
                             DType::int8,    DType::int16,   DType::int32,  DType::int64,
                             DType::float16, DType::float32, DType::float64};
  const std::size_t found = std::strlen(schema.format) == 1 ? letters.find(schema.format[0]) : letters.size();
  return found < letters.size() ? std::optional(types.at(found)) : std::nullopt;
}

/// Where the elements of a text or a list begin, and how many there are. `format` ends in a capital if its
/// offsets have 64 bits, or else has the size that all share.
auto extent_reader(std::string_view format) {
  const std::size_t colon = format.find(':');
  const auto size =
      colon == std::string_view::npos ? std::nullopt : parse_number<std::int64_t>(format.substr(colon + 1));
  return [size, is_large = format.back() < 'a'](const ArrowArray& array, std::int64_t index) {
    if (size) return std::pair(index * *size, *size);
    const auto offset = [&](std::int64_t at) -> std::int64_t {
      return is_large ? element_at<std::int64_t>(array, 1, at) : element_at<std::int32_t>(array, 1, at);
    };
    return std::pair(offset(index), offset(index + 1) - offset(index));
  };
}

/// A view has four words: the size, and then either the text itself or its start, buffer and offset.
std::string_view viewed_chars(const ArrowArray& array, std::int64_t index) {
  constexpr std::int32_t longest_inline = 12;
  const auto word = [&](std::int64_t number) {
    return element_at<std::int32_t>(array, 1, 4 * index + number);
  };
  return word(0) <= longest_inline ? chars_at(array, 1, 16 * index + 4, word(0))
                                   : chars_at(array, 2 + word(2), word(3), word(0));
}

/// The reader of cells that are not null, by their index in the buffers. It is empty for an unknown type.
CellReader value_reader(const ArrowSchema& schema) {
  const std::string_view format = schema.format;
  if (format == "b")
    return [](const ArrowArray& array, std::int64_t index) { return Value(bit_at(array, 1, index)); };
  if (const auto type = number_type(schema)) {
    return [type = *type](const ArrowArray& array, std::int64_t index) {
      const auto size = static_cast<std::int64_t>(size_of(type));
      return element_value(type, chars_at(array, 1, index * size, size).data());
    };
  }
  const auto as_value = [is_text = format.back() == 'u' || format == "U"](std::string_view chars) {
    return is_text ? Value(std::string(chars)) : Value(Bytes::copy_of(chars));
  };
  if (format == "vu" || format == "vz")
    return [=](const ArrowArray& array, std::int64_t index) { return as_value(viewed_chars(array, index)); };
  if (format == "u" || format == "U" || format == "z" || format == "Z" || format.starts_with("w:")) {
    return [=, extent = extent_reader(format)](const ArrowArray& array, std::int64_t index) {
      const auto [begin, size] = extent(array, index);
      return as_value(chars_at(array, array.n_buffers - 1, begin, size));
    };
  }
  const bool is_list = format == "+l" || format == "+L" || format.starts_with("+w:");
  const auto type =
      is_list && schema.children[0]->dictionary == nullptr ? number_type(*schema.children[0]) : std::nullopt;
  if (!type) return {};
  return [type = *type, extent = extent_reader(format)](const ArrowArray& array, std::int64_t index) {
    const ArrowArray& elements = *array.children[0];
    const auto [begin, count] = extent(array, index);
    for (std::int64_t place = begin; place < begin + count; ++place) {
      if (is_null(elements, place)) return Value();  // An array has no way to hold a null.
    }
    const auto size = static_cast<std::int64_t>(size_of(type));
    return Value(
        Array(type, {count},
              Bytes::copy_of(chars_at(elements, 1, (elements.offset + begin) * size, count * size))));
  };
}

CellReader cell_reader(const ArrowSchema& schema) {
  if (std::string_view(schema.format) == "n") return [](const ArrowArray&, std::int64_t) { return Value(); };
  const CellReader own = value_reader(schema);
  const CellReader entries = schema.dictionary != nullptr ? cell_reader(*schema.dictionary) : nullptr;
  if (!own || (schema.dictionary != nullptr && !entries)) return {};
  return [=](const ArrowArray& array, std::int64_t place) {
    if (is_null(array, place)) return Value();
    Value cell = own(array, array.offset + place);
    return entries ? entries(*array.dictionary, cell.integer()) : std::move(cell);
  };
}

}  // namespace

ArrowStream::ArrowStream(ArrowArrayStream& stream, std::string name) : name_(std::move(name)) {
  if (stream.release == nullptr)
    throw UsageError(name_ + ": its Arrow stream has been used up; start a new one for each read");
  stream_.held = std::exchange(stream, {});
  check(stream_.held.get_schema(&stream_.held, &schema_.held));
}

void ArrowStream::check(int status) {
  if (status == 0) return;
  const char* cause = stream_.held.get_last_error(&stream_.held);
  throw DataError(
      cat(name_, ": the table cannot be read: ", cause != nullptr ? printable(cause) : error_text(status),
          "; check it, or write it again"));
}

bool ArrowStream::has_columns() const { return std::string_view(schema_.held.format) == "+s"; }

std::vector<std::string> ArrowStream::columns() const {
  if (!has_columns()) return {"key"};
  std::vector<std::string> names;
  for (const ArrowSchema* column : std::span(schema_.held.children, schema_.held.n_children))
    names.emplace_back(column->name != nullptr ? column->name : "");
  return names;
}

void ArrowStream::read(const std::vector<std::size_t>& columns,
                       const std::function<void(std::span<const Value>)>& use) {
  const bool is_table = has_columns();
  std::vector<CellReader> readers;
  for (const std::size_t column : columns) {
    const ArrowSchema& schema = is_table ? *schema_.held.children[column] : schema_.held;
    if (readers.emplace_back(cell_reader(schema))) continue;
    throw UsageError(cat(name_, ": its column ", quote(this->columns()[column]), " has the Arrow format ",
                         quote(schema.format),
                         "; cast it to booleans, numbers, texts, bytes or lists of numbers"));
  }
  std::vector<Value> row(columns.size());
  while (true) {
    ArrowOwner<ArrowArray> owner;
    const ArrowArray& batch = owner.held;
    check(stream_.held.get_next(&stream_.held, &owner.held));
    if (batch.release == nullptr) return;
    for (std::int64_t place = 0; place < batch.length; ++place) {
      if (is_table && is_null(batch, place)) continue;
      for (std::size_t i = 0; i < row.size(); ++i)
        row[i] = is_table ? readers[i](*batch.children[columns[i]], batch.offset + place)
                          : readers[i](batch, place);
      use(row);
    }
  }
}

}  // namespace wds
