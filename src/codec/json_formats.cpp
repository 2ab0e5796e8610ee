#include <cmath>
#include <unordered_map>

#include "codec/formats.hpp"
#include "codec/python_json.hpp"
#include "core/json_tree.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

using Json = JsonTree;

[[noreturn]] void refuse_depth(std::uint64_t limit) {
  throw DataError(cat("it nests deeper than the limit of ", limit, "; raise limits.json_depth"));
}

/// As in Python, a name that comes twice keeps its first place and its last value.
void merge_repeated_names(JsonMembers& members) {
  constexpr std::size_t few = 32;
  std::unordered_map<std::string, std::size_t> places;
  std::size_t kept = 0;
  for (std::size_t i = 0; i < members.size(); ++i) {
    std::size_t place = 0;
    if (members.size() > few) place = places.try_emplace(members[i].first, kept).first->second;
    while (members.size() <= few && place < kept && members[place].first != members[i].first) ++place;
    if (place != i) members[place] = std::move(members[i]);
    kept = std::max(kept, place + 1);
  }
  members.resize(kept);
}

/// nlohmann's parser gives up at a number that no double holds.
struct NumberOverflow : std::exception {};

/// Builds a tree as nlohmann's own parser does, but bounds its depth and trusts no announced size.
class TreeBuilder final : public Json::json_sax_t {
 public:
  /// `nulls` says what each null in the text stands for, in order.
  TreeBuilder(const char* format, const Limits& limits, std::vector<Json> nulls = {})
      : format_(format), deepest_(limits.json_depth), nulls_(std::move(nulls)) {}

  Json take() { return std::move(root_); }

  bool null() override { return add(next_null_ < nulls_.size() ? nulls_[next_null_++] : Json()); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& text) override {
    return add(!text.empty() && is_integer_text(text) ? long_integer(text) : Json(value));
  }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& value) override { return add(std::move(value)); }
  bool start_object(std::size_t /*size*/) override { return open(true); }
  bool start_array(std::size_t /*size*/) override { return open(false); }

  bool end_object() override {
    merge_repeated_names(open_.back().members);
    return close(object_of(std::move(open_.back().members)));
  }

  bool end_array() override { return close(std::move(open_.back().elements)); }

  bool key(string_t& name) override {
    open_.back().members.emplace_back(std::move(name), nullptr);
    return true;
  }

  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& error) override {
    constexpr int number_overflow = 406;
    if (error.id == number_overflow && nulls_.empty()) throw NumberOverflow();
    const std::string_view message = error.what();
    throw DataError(cat("not valid ", format_, ": ", printable(message.substr(message.find(']') + 2, 200)),
                        format_ == std::string_view("JSON")
                            ? "; write it again"
                            : "; write it again with only what JSON could hold, such as texts for keys, or "
                              "give it a decoder of your own"));
  }

 private:
  struct Container {
    bool is_object;
    JsonMembers members{};
    Json::array_t elements{};
  };

  bool add(Json value) {
    (open_.empty()            ? root_
     : open_.back().is_object ? open_.back().members.back().second
                              : open_.back().elements.emplace_back()) = std::move(value);
    return true;
  }

  bool open(bool is_object) {
    if (open_.size() >= deepest_) refuse_depth(deepest_);
    open_.push_back({is_object});
    return true;
  }

  bool close(Json container) {
    open_.pop_back();
    return add(std::move(container));
  }

  const char* format_;
  std::uint64_t deepest_;
  std::vector<Json> nulls_;
  std::size_t next_null_ = 0;
  Json root_;
  std::vector<Container> open_;
};

/// Gives bytes to nlohmann's binary reader, and stops it before it overflows the stack: it recurses on
/// nested CBOR strings without telling the builder.
struct GuardedBytes {
  // NOLINTBEGIN(readability-identifier-naming)
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;
  // NOLINTEND(readability-identifier-naming)

  char operator*() const {
    constexpr std::uintptr_t most_stack = std::uintptr_t{2} << 20U;
    if (stack_top - reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) > most_stack)
      refuse_depth(deepest);
    return *at;
  }
  GuardedBytes& operator++() {
    ++at;
    return *this;
  }
  bool operator==(const GuardedBytes& other) const { return at == other.at; }

  const char* at;
  std::uintptr_t stack_top;
  std::uint64_t deepest;
};

Value decode_binary(const Bytes& bytes, const Limits& limits, Json::input_format_t format, const char* name) {
  TreeBuilder builder(name, limits);
  const auto top = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  Json::sax_parse(GuardedBytes{bytes.view().begin(), top, limits.json_depth},
                  GuardedBytes{bytes.view().end(), top, 0}, &builder, format);
  return builder.take();
}

Json as_json(const Value& value) {
  switch (value.kind()) {
    case Value::Kind::text:
      return encode_text(value);
    case Value::Kind::integer:
      return value.integer();
    case Value::Kind::real:
      return value.real();
    default:
      return value.ordered_json();
  }
}

/// As `dump`, which would turn NaN and the infinities into null.
void write_json(const Json& json, std::string& text) {
  if (json.is_structured()) {
    text += json.is_array() ? '[' : '{';
    for (auto member = json.begin(); member != json.end(); ++member) {
      if (member != json.begin()) text += ',';
      if (json.is_object()) text += Json(member.key()).dump() + ':';
      write_json(*member, text);
    }
    text += json.is_array() ? ']' : '}';
  } else if (json.is_number_float() && !std::isfinite(json.get<double>())) {
    text += std::isnan(json.get<double>()) ? "NaN" : json > 0 ? "Infinity" : "-Infinity";
  } else if (is_long_integer(json)) {
    text += digits_of(json);
  } else if (json.is_binary()) {
    throw UsageError("JSON cannot hold binary data; use a field that ends in .mp or .cbor");
  } else {
    text += json.dump();
  }
}

/// For MessagePack and CBOR.
Json as_binary_json(const Value& value) {
  Json json = as_json(value);
  for (std::vector<const Json*> left{&json}; !left.empty();) {
    const Json& own = *left.back();
    left.pop_back();
    if (is_long_integer(own))
      throw UsageError(
          "an integer does not fit into 64 bits; store it as text, or in a field that ends in .json");
    for (auto part = own.begin(); own.is_structured() && part != own.end(); ++part) left.push_back(&*part);
  }
  return json;
}

Value parse_json_text(std::string_view text, const Limits& limits, bool has_python_numbers) {
  std::string rewritten;
  std::vector<Json> nulls;
  if (has_python_numbers) {
    text = rewritten = without_python_numbers(text, nulls);
    nulls.emplace_back();  // The builder then reports any further overflow as an error.
  }
  if (text.find("\\ud") != std::string_view::npos || text.find("\\uD") != std::string_view::npos)
    text = rewritten = without_lone_surrogates(std::string(text));
  TreeBuilder builder("JSON", limits, std::move(nulls));
  Json::sax_parse(text, &builder);
  return builder.take();
}

}  // namespace

Value decode_json(const Bytes& bytes, const Limits& limits) try {
  const std::string_view text = bytes.view();
  return parse_json_text(text, limits, text.find("NaN") < text.size() || text.find("Infinity") < text.size());
} catch (const NumberOverflow&) {
  return parse_json_text(bytes.view(), limits, true);
}

std::string encode_json(const Value& value) {
  std::string text;
  try {
    write_json(as_json(value), text);
  } catch (const Json::exception&) {
    throw UsageError("a string in the JSON is not valid UTF-8; convert it");
  }
  return text;
}

Value decode_msgpack(const Bytes& bytes, const Limits& limits) {
  return decode_binary(bytes, limits, Json::input_format_t::msgpack, "MessagePack");
}

std::string encode_msgpack(const Value& value) {
  std::string packed;
  Json::to_msgpack(as_binary_json(value), packed);
  return packed;
}

Value decode_cbor(const Bytes& bytes, const Limits& limits) {
  return decode_binary(bytes, limits, Json::input_format_t::cbor, "CBOR");
}

std::string encode_cbor(const Value& value) {
  std::string packed;
  Json::to_cbor(as_binary_json(value), packed);
  return packed;
}

}  // namespace wds
