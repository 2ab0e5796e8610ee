#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "wds/core/value.hpp"

namespace wds {

/// Turns the values of some fields into bytes.
struct Encoder {
  std::vector<std::string> extensions{};  ///< It applies to fields that end in one of these, in lower case.
  std::function<Bytes(const Value&)> encode{};
};

/// The stored form of a field. Bytes are taken as already encoded, and packed if the field ends in `.gz`.
/// Any other value goes to the first of `encoders` that applies, else to the default for its extension;
/// text under any other extension becomes UTF-8. Throws `UsageError` for a value that does not fit.
Bytes encode(const Field& field, const std::vector<Encoder>& encoders = {});

}  // namespace wds
