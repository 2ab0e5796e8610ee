#include "codec/npy_header.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

/// A text, a number or word, or a tuple, list or dictionary. A dictionary's parts are names and values in
/// turns.
struct Literal {
  std::string_view source;
  std::vector<Literal> parts{};

  bool is_text() const { return source.ends_with('\'') || source.ends_with('"'); }
  std::string_view text() const {
    const std::size_t start = source.find(source.back()) + 1;
    return is_text() ? source.substr(start, source.size() - 1 - start) : "";
  }
};

Literal take_literal(std::string_view& rest, int depth) {
  constexpr int deepest = 64;
  rest = trim(rest);
  if (rest.starts_with("u'")) rest.remove_prefix(1);  // Python 2 marked its texts.
  if (rest.empty() || depth > deepest) refuse_npy("its header is damaged");
  const std::string_view start = rest;
  Literal literal;
  std::size_t end = 1;
  if (const std::size_t bracket = std::string_view("([{").find(rest[0]); bracket != std::string_view::npos) {
    rest = trim(rest.substr(1));
    while (!rest.starts_with(")]}"[bracket])) {
      literal.parts.push_back(take_literal(rest, depth + 1));
      rest = trim(rest);
      if (rest.starts_with(',') || rest.starts_with(':')) rest = trim(rest.substr(1));
    }
  } else if (rest[0] == '\'' || rest[0] == '"') {
    while (end < rest.size() && rest[end] != rest[0]) end += rest[end] == '\\' ? 2 : 1;
    ++end;
  } else {
    end = rest.find_first_of(",:)]} ");
  }
  if (end == 0 || end > rest.size()) refuse_npy("its header is damaged");
  rest.remove_prefix(end);
  literal.source = start.substr(0, rest.data() - start.data());
  return literal;
}

Shape shape_in(const Literal& tuple) {
  if (!tuple.source.starts_with('(')) refuse_npy("its shape is no tuple");
  Shape shape;
  for (const Literal& part : tuple.parts) {
    // Python 2 ended a long number with an L.
    const auto extent = parse_number<std::int64_t>(part.source.substr(0, part.source.find('L')));
    if (!extent || shape.size() == NpyHeader::most_dimensions)
      refuse_npy("its shape is not up to 64 numbers");
    shape.push_back(*extent);
  }
  return shape;
}

/// A code is a byte order, a letter and a size. Dates and spans of time add a unit, as in "<M8[ns]".
std::int64_t bytes_of_code(std::string_view code) {
  static const std::set<std::string_view> numbers{"b1", "u1", "u2", "u4",  "u8", "i1",  "i2",  "i4", "i8",
                                                  "f2", "f4", "f8", "f16", "c8", "c16", "c32", "M8", "m8"};
  static const std::set<std::string_view> units{"Y]",  "M]",  "W]",  "D]",  "h]",  "m]", "s]",
                                                "ms]", "us]", "ns]", "ps]", "fs]", "as]"};
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O'))
    throw DataError(
        "its element type 'O' is not supported, since Python objects are stored as a pickle; "
        "save it as numbers or texts");
  const std::string_view type = code.substr(0, code.find('['));
  const std::size_t unit = std::min(code.find_first_not_of("0123456789", type.size() + 1), code.size());
  const bool unit_fits =
      type == code || ((type == "M8" || type == "m8") && units.contains(code.substr(unit)));
  const auto size = parse_number<std::uint32_t>(type.substr(std::min<std::size_t>(1, type.size())));
  if (!size || !unit_fits || (!numbers.contains(type) && type.find_first_of("SUV") != 0))
    refuse_npy(cat("NumPy has no element type ", quote(code.substr(0, 40))));
  return std::int64_t{*size} * (type[0] == 'U' ? 4 : 1);
}

/// A record is a list of its members, each with a name, a type and perhaps a shape.
std::int64_t bytes_of_type(const Literal& type) {
  if (type.is_text()) return bytes_of_code(type.text());
  if (!type.source.starts_with('[')) refuse_npy("its element type is no text and no list");
  std::int64_t bytes = 0;
  for (const Literal& member : type.parts) {
    if (member.parts.size() < 2) refuse_npy("a member of its records has no type");
    Shape extents = member.parts.size() > 2 ? shape_in(member.parts[2]) : Shape();
    extents.push_back(bytes_of_type(member.parts[1]));
    if (__builtin_add_overflow(bytes, size_of(DType::uint8, extents), &bytes))
      refuse_npy("its records are too large");
  }
  return bytes;
}

}  // namespace

void refuse_npy(const std::string& cause) {
  throw DataError(cat("not a valid npy array: ", cause, "; save it again"));
}

NpyHeader NpyHeader::parse(std::string_view text) {
  const Literal dictionary = take_literal(text, 0);
  const auto entry = [&](std::string_view name) -> const Literal& {
    for (std::size_t i = 0; i + 1 < dictionary.parts.size(); i += 2) {
      if (dictionary.parts[i].text() == name) return dictionary.parts[i + 1];
    }
    refuse_npy(cat("its header has no ", name));
  };
  const Literal& type = entry("descr");
  return {std::string(type.source), std::string(type.text()), bytes_of_type(type),
          entry("fortran_order").source == "True", shape_in(entry("shape"))};
}

}  // namespace wds
