#include <cmath>

#include "support/testing.hpp"

namespace {

using nlohmann::json;

Value decoded(const std::string& field, std::string_view content, const Limits& limits = {}) {
  Sample sample{.key = "k", .fields = {{field, Bytes::copy_of(content)}}};
  decode(sample, {}, {.limits = limits});
  return sample[field];
}

std::string decoding_error(const std::string& field, std::string_view content, const Limits& limits = {}) {
  return error_of<DataError>([&] { decoded(field, content, limits); });
}

std::string stored(const std::string& field, const Value& value) {
  return std::string(encode({field, value}).view());
}

std::string npy_file(const std::string& header, const std::string& data) {
  return cat("\x93NUMPY\x01", std::string{0, static_cast<char>(header.size()), 0}, header, data);
}

Array random_array(Random& random) {
  Shape shape(random.below(4));
  for (std::int64_t& extent : shape) extent = static_cast<std::int64_t>(random.below(4));
  Array array(static_cast<DType>(1 + random.below(11)), shape);
  for (std::byte& byte : array.bytes().span()) byte = static_cast<std::byte>(random.bits());
  return array;
}

json random_json(Random& random, int depth = 0) {
  const std::uint64_t kind = random.below(depth < 3 ? 7 : 5);
  if (kind < 5)
    return json{nullptr, true, static_cast<std::int64_t>(random.bits()), random.uniform(-1e9, 1e9),
                "NaN \"猫\\"}[kind];
  json parts = kind == 5 ? json::array() : json::object();
  for (std::uint64_t left = random.below(4); left > 0; --left)
    (kind == 5 ? parts.emplace_back() : parts[cat("k", left)]) = random_json(random, depth + 1);
  return parts;
}

std::string spelled(const Value& value) {
  return value.array().describe() + std::string(value.array().bytes().view());
}

}  // namespace

TEST_CASE("integers are read as Python reads them, however they were saved") {
  CHECK(decoded("cls", "-3\r\n").integer() == -3);
  CHECK(decoded("left.cls", "\xef\xbb\xbf +1_000 ").integer() == 1000);
  CHECK(decoded("id", "a7").text() == "a7");
  CHECK(decoded("user.id", "0012").text() == "0012");
  CHECK(decoded("id", "-12\r\n").integer() == -12);
  for (const char* wrong : {"", "cat", "1.5", "1 2", "+-1", "1__0", "99999999999999999999"}) {
    CHECK(decoding_error("cls", wrong) == Mentions("'k'", "'cls'", "not a 64-bit integer"));
  }
}

TEST_CASE("text must be UTF-8") {
  CHECK(decoded("txt", "\xef\xbb\xbfnaïve\r\n").text() == "naïve\r\n");
  CHECK(decoding_error("txt", "na\xefve") == Mentions("UTF-8", "byte 2"));
}

TEST_CASE("JSON keeps Python's NaN and infinities, in both directions") {
  const std::string text = R"({"a":[null,NaN,-Infinity,"NaN \" null",Infinity,null]})";
  const json value = decoded("json", "\xef\xbb\xbf" + text + "\r\n").json();
  CHECK(std::isnan(value["a"][1].get<double>()));
  CHECK(value["a"][5].is_null());
  CHECK(stored("json", value) == text);
  CHECK(stored("json", "quoted") == "\"quoted\"");
  CHECK(decoding_error("json", "{\"a\": }") == Mentions("not valid JSON", "column 7"));
}

TEST_CASE("JSON keeps the order of its members and every digit of its integers") {
  const std::string text = R"({"y":1,"x":{"hash":-123456789012345678901234567890,"a":[]}})";
  const Value value = decoded("json", text);
  CHECK(stored("json", value) == text);
  CHECK(value.ordered_json().begin().key() == "y");
  CHECK(value.json().dump() == R"({"x":{"a":[],"hash":"-123456789012345678901234567890"},"y":1})");
}

TEST_CASE("an array of texts keeps NumPy's type, and comes out row-major") {
  const Value value =
      decoded("npy", npy_file("{'descr': '|S2', 'fortran_order': True, 'shape': (2, 2), }", "a1b1a2b2"));
  CHECK(value.describe() == "an array of '|S2'[2, 2]");
  CHECK(decoded("npy", stored("npy", value)).numpy().bytes.view() == "a1a2b1b2");
  CHECK(error_of<UsageError>([&] { value.array(); }) == Mentions(".numpy()"));
  CHECK(decoding_error("npy", npy_file("{'descr': '<M8[week]', 'fortran_order': False, 'shape': ()}",
                                       "12345678")) == Mentions("no element type"));
}

TEST_CASE("deep nesting and huge announced sizes are refused") {
  CHECK(decoding_error("json", std::string(1'000'000, '[')) == Mentions("limits.json_depth"));
  CHECK(decoding_error("mp", std::string(1'000'000, '\x91')) == Mentions("limits.json_depth"));
  CHECK(decoding_error("cbor", std::string(1'000'000, '\x7f')) == Mentions("limits.json_depth"));
  CHECK(decoding_error("mp", "\xdd\xff\xff\xff\xff") == Mentions("not valid MessagePack"));
  CHECK(decoding_error("npy", npy_file("{'descr': '<f8', 'fortran_order': False, 'shape': (99999, 99999)}",
                                       "")) == Mentions("limits.array_bytes"));
  CHECK(decoding_error("txt.gz", stored("txt.gz", std::string(100'000, 'x')), {.unpacked_bytes = 1000}) ==
        Mentions("limits.unpacked_bytes"));
  const Value zeros = Fields{{"a", Array::of(std::vector<int>(10'000))}};
  CHECK(decoding_error("npz", stored("npz", zeros), {.unpacked_bytes = 1000}) ==
        Mentions("limits.unpacked_bytes"));
}

TEST_CASE("npy arrays come out row-major and in this machine's byte order") {
  const std::string data{0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6};
  const Array array =
      decoded("npy", npy_file("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }", data)).array();
  CHECK(array.describe() == "int16[2, 3]");
  CHECK(std::vector(array.values<std::int16_t>().begin(), array.values<std::int16_t>().end()) ==
        std::vector<std::int16_t>{1, 2, 3, 4, 5, 6});
  CHECK(decoding_error("npy", npy_file("{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", data)) ==
        Mentions("'O' is not supported"));
}

TEST_CASE("every format gives back what was encoded, and notices a cut") {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const Value array = random_array(random);
    const Value other = random_array(random);
    const json tree{{"root", random_json(random)}};
    CAPTURE(seed);
    for (const char* field : {"npy", "npy.gz"})
      CHECK(spelled(decoded(field, stored(field, array))) == spelled(array));
    CHECK(spelled(decoded("ten", stored("ten", Value::List{array, other})).list().at(1)) == spelled(other));
    CHECK(spelled(decoded("npz", stored("npz", Fields{{"a", array}, {"é", other}})).named()["é"]) ==
          spelled(other));
    for (const char* field : {"json", "mp", "cbor", "json.gz"})
      CHECK(decoded(field, stored(field, tree)).json() == tree);

    for (const auto& [field, value] : Fields{{"npy", array},
                                             {"ten", array},
                                             {"npz", Fields{{"a", array}}},
                                             {"mp", tree},
                                             {"cbor", tree},
                                             {"json.gz", tree}}) {
      const std::string whole = stored(field, value);
      CHECK(decoding_error(field, whole.substr(0, 1 + random.below(whole.size() - 1))) == Mentions(field));
    }
  }
}

TEST_CASE("pickles and unknown fields stay bytes, and a user's decoder comes first") {
  CHECK(decoded("pkl", "cos\nsystem\n").kind() == Value::Kind::bytes);
  Sample sample{.fields = {{"a.txt", Bytes::copy_of("abc")},
                           {"notxt", Bytes::copy_of("abc")},
                           {"txt.gz", encode({"txt.gz", "abcd"})}}};
  decode(sample, {decoder("TXT;other", [](const Bytes& bytes) { return bytes.size(); })});
  CHECK(sample["a.txt"].integer() == 3);
  CHECK(sample["txt.gz"].integer() == 4);
  CHECK(sample["notxt"].kind() == Value::Kind::bytes);
}

TEST_CASE("bytes that are gzipped already are not packed again") {
  const std::string packed = stored("txt.gz", "hello");
  CHECK(stored("txt.gz", Bytes::copy_of(packed)) == packed);
}
