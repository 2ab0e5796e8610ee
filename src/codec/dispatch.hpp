#pragma once

#include "wds/codec/decoder.hpp"

namespace wds {

/// The first of `decoders` that takes the field of that name in this sample, or null.
const Decoder* decoder_of(const std::vector<Decoder>& decoders, std::string_view field, const Fields& sample);

/// The names of the fields that one of `decoders` takes, in natural order.
std::vector<std::string> fields_of(const Decoder& decoder, const std::vector<Decoder>& decoders,
                                   const Fields& sample);

/// A field's bytes, which are unpacked if its name ends in `.gz`.
Bytes unpacked(const Field& field, const Limits& limits);

/// What the unpacked bytes of a field become without a decoder. Most stay bytes.
Value decode_by_extension(std::string_view field, const Bytes& bytes, const Limits& limits);

/// A decoder of whole recordings, which `windows` refuses in favour of `other`.
Decoder refused_in_windows(Decoder whole, const char* other);

}  // namespace wds
