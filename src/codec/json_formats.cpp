#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "codec/formats.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

using Json = nlohmann::json;

[[noreturn]] void refuse_depth(std::uint64_t limit) {
  throw DataError(cat("it nests deeper than the limit of ", limit, "; raise limits.json_depth"));
}

/// Builds a tree as nlohmann's own parser does, but bounds its depth and trusts no announced size.
class TreeBuilder final : public Json::json_sax_t {
 public:
  /// `nulls` says what each null in the text stands for, in order.
  TreeBuilder(const char* format, const Limits& limits, std::vector<Json> nulls = {})
      : format_(format), deepest_(limits.json_depth), nulls_(std::move(nulls)) {}

  Json take() { return std::move(root_); }

  bool may_round_integers = true;

  bool null() override { return add(next_null_ < nulls_.size() ? nulls_[next_null_++] : Json()); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& text) override {
    if (!may_round_integers && text.find_first_not_of("-0123456789") == std::string::npos)
      throw DataError(cat("the integer ", quote(text), " does not fit into 64 bits; put it in quotes"));
    return add(value);
  }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& value) override { return add(std::move(value)); }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return end_array(); }

  bool end_array() override {
    open_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    slot_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view message = error.what();
    throw DataError(cat("not valid ", format_, ": ", printable(message.substr(message.find(']') + 2, 200)),
                        "; write it again"));
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) slot_ = &open_.back()->emplace_back();
    *slot_ = std::move(value);
    return true;
  }

  bool open(Json container) {
    if (open_.size() >= deepest_) refuse_depth(deepest_);
    add(std::move(container));
    open_.push_back(slot_);
    return true;
  }

  const char* format_;
  std::uint64_t deepest_;
  std::vector<Json> nulls_;
  std::size_t next_null_ = 0;
  Json root_;
  Json* slot_ = &root_;
  std::vector<Json*> open_;
};

/// Rewrites Python's NaN and Infinity, which JSON lacks, to null, and lists what each null then means.
std::string without_python_numbers(std::string_view text, std::vector<Json>& nulls) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const std::array<std::pair<std::string_view, Json>, 4> words{
      {{"null", nullptr}, {"NaN", std::nan("")}, {"Infinity", infinity}, {"-Infinity", -infinity}}};
  std::string plain;
  bool in_string = false;
  while (!text.empty()) {
    const auto* word = in_string ? words.end() : std::find_if(words.begin(), words.end(), [&](const auto& w) {
      return text.starts_with(w.first);
    });
    std::size_t used = in_string && text[0] == '\\' ? std::min<std::size_t>(2, text.size()) : 1;
    if (word != words.end()) {
      used = word->first.size();
      nulls.push_back(word->second);
    }
    if (text[0] == '"') in_string = !in_string;
    plain += word != words.end() ? "null" : text.substr(0, used);
    text.remove_prefix(used);
  }
  return plain;
}

/// A program that cuts a UTF-16 text in the middle of an emoji leaves half of a pair of escapes. Python reads
/// that, and UTF-8 cannot hold it, so it becomes the replacement character.
std::string without_lone_surrogates(std::string text) {
  const auto half_at = [&](std::size_t at) -> unsigned {
    const bool is_escape = at + 6 <= text.size() && text[at] == '\\' && text[at + 1] == 'u';
    const unsigned code =
        is_escape ? parse_number<unsigned>(std::string_view(text).substr(at + 2, 4), 16).value_or(0) : 0;
    return code & 0xfc00U;
  };
  constexpr unsigned first_half = 0xd800;
  constexpr unsigned second_half = 0xdc00;
  for (std::size_t at = text.find('\\'); at < text.size(); at = text.find('\\', at + 2)) {
    if (half_at(at) == first_half && half_at(at + 6) == second_half) {
      at += 6;
    } else if (half_at(at) == first_half || half_at(at) == second_half) {
      text.replace(at + 2, 4, "fffd");
    }
  }
  return text;
}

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
      return value.json();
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
  } else if (json.is_binary()) {
    throw UsageError("JSON cannot hold binary data; use a field that ends in .mp or .cbor");
  } else {
    text += json.dump();
  }
}

Value parse_json_text(const Bytes& bytes, const Limits& limits, bool may_round_integers) {
  std::string_view text = bytes.view();
  std::string rewritten;
  std::vector<Json> nulls;
  if (text.find("NaN") != std::string_view::npos || text.find("Infinity") != std::string_view::npos) {
    text = rewritten = without_python_numbers(text, nulls);
  }
  if (text.find("\\ud") != std::string_view::npos || text.find("\\uD") != std::string_view::npos)
    text = rewritten = without_lone_surrogates(std::string(text));
  TreeBuilder builder("JSON", limits, std::move(nulls));
  builder.may_round_integers = may_round_integers;
  Json::sax_parse(text, &builder);
  return builder.take();
}

}  // namespace

Value decode_json(const Bytes& bytes, const Limits& limits) { return parse_json_text(bytes, limits, true); }

Value decode_json_exactly(const Bytes& bytes, const Limits& limits) {
  return parse_json_text(bytes, limits, false);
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
  Json::to_msgpack(as_json(value), packed);
  return packed;
}

Value decode_cbor(const Bytes& bytes, const Limits& limits) {
  return decode_binary(bytes, limits, Json::input_format_t::cbor, "CBOR");
}

std::string encode_cbor(const Value& value) {
  std::string packed;
  Json::to_cbor(as_json(value), packed);
  return packed;
}

}  // namespace wds
