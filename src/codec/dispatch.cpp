// Chooses the decoder or encoder for a field by its name.

#include "codec/dispatch.hpp"

#include <algorithm>
#include <array>

#include "codec/formats.hpp"
#include "codec/saved_tensor.hpp"
#include "core/field_names.hpp"
#include "core/text.hpp"
#include "format/tar/archive_writer.hpp"
#include "format/tar/decompress.hpp"
#include "wds/codec/decoder.hpp"
#include "wds/codec/encoder.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

struct FieldFormat {
  std::array<std::string_view, 7> extensions;
  Value (*decode)(const Bytes&, const Limits&);
  std::string (*encode)(const Value&);
};

constexpr std::array<FieldFormat, 9> field_formats{{
    {{"txt", "text", "transcript"}, decode_text, encode_text},
    {{"cls", "cls2", "class", "count", "index", "inx", "id"}, decode_integer, encode_integer},
    {{"json", "jsn"}, decode_json, encode_json},
    {{"npy"}, decode_npy, encode_npy},
    {{"npz"}, decode_npz, encode_npz},
    {{"ten", "tb", "tenbin"}, decode_tenbin, encode_tenbin},
    {{"mp", "msg", "msgpack"}, decode_msgpack, encode_msgpack},
    {{"cbor"}, decode_cbor, encode_cbor},
    {{"safetensors"}, nullptr, encode_safetensors},  // Only `tensors()` decodes it.
}};

/// The first of `handlers` with an extension that is `field`, follows one of its dots, or matches it.
template <class Handlers>
const typename Handlers::value_type* handler_for(const Handlers& handlers, std::string_view field) {
  for (const auto& handler : handlers) {
    for (const std::string_view extension : handler.extensions) {
      if (is_field_pattern(extension) && names_field(std::string(extension), field)) return &handler;
      if (extension.empty() || !field.ends_with(extension)) continue;
      if (field.size() == extension.size() || field[field.size() - extension.size() - 1] == '.')
        return &handler;
    }
  }
  return nullptr;
}

std::string_view without_gz(std::string_view field) {
  return field.ends_with(".gz") ? field.substr(0, field.size() - 3) : field;
}

/// The first decoder for a field. One for "jpg" also takes "jpeg", unless the sample has both or another
/// decoder tells them apart.
const Decoder* decoder_for(const std::vector<Decoder>& decoders, std::string_view field,
                           const Fields& sample) {
  const Decoder* exact = handler_for(decoders, field);
  if (decoders.empty() || exact == decoders.data()) return exact;
  for (const std::string& spelling : other_spellings(field)) {
    const Decoder* other = handler_for(decoders, spelling);
    if (other == nullptr || sample.contains(spelling)) continue;
    if (exact == nullptr || (other < exact && exact->applies_to(spelling))) return other;
  }
  return exact;
}

Bytes gzipped(const Bytes& bytes) {
  std::string packed;
  ArchiveWriter writer(ArchiveWriter::Format::raw, "gzip", [&](std::string_view part) { packed += part; });
  writer.add("data", bytes.view());
  writer.close();
  return Bytes::copy_of(packed);
}

Bytes encode_plain(std::string_view name, const Value& value, const std::vector<Encoder>& encoders) {
  if (value.kind() == Value::Kind::bytes) return value.bytes();
  if (const Encoder* given = handler_for(encoders, name)) return given->encode(value);
  const FieldFormat* format = handler_for(field_formats, name);
  const bool text = value.kind() == Value::Kind::text;
  if (format != nullptr && !(text && is_id_field(name))) return Bytes::copy_of(format->encode(value));
  if (text) return Bytes::copy_of(encode_text(value));
  throw UsageError(cat("no encoder for this extension takes ", value.describe(),
                       "; end the name with one that suits it, such as .npy for an array, .json for a number "
                       "or .cls for a class, or else pass bytes or give the writer an encoder"));
}

}  // namespace

const Decoder* decoder_of(const std::vector<Decoder>& decoders, std::string_view field,
                          const Fields& sample) {
  const Decoder* given = decoder_for(decoders, without_gz(field), sample);
  return given != nullptr ? given : handler_for(decoders, field);
}

std::vector<std::string> fields_of(const Decoder& decoder, const std::vector<Decoder>& decoders,
                                   const Fields& sample) {
  std::vector<std::string> names;
  for (const Field& field : sample) {
    if (decoder_of(decoders, field.name, sample) == &decoder) names.push_back(field.name);
  }
  std::sort(names.begin(), names.end(), is_naturally_before);
  return names;
}

Bytes unpacked(const Field& field, const Limits& limits) {
  const Bytes& bytes = field.value.bytes();
  return field.name.ends_with(".gz") ? gunzip_whole(bytes, limits.unpacked_bytes) : bytes;
}

Value decode_by_extension(std::string_view field, const Bytes& bytes, const Limits& limits) {
  const std::string_view name = without_gz(field);
  const FieldFormat* format = handler_for(field_formats, name);
  if (format == nullptr || format->decode == nullptr) return bytes;
  // An id such as "0012" is a text, since its number would lose the zeros.
  const std::string_view digits = trim(without_bom(bytes.view()));
  const bool textual_id = is_id_field(name) && digits != cat(parse_number<std::int64_t>(digits).value_or(0));
  return (textual_id ? decode_text : format->decode)(bytes, limits);
}

Decoder refused_in_windows(Decoder whole, const char* other) {
  whole.open = [other](const Fields&, const std::vector<Recording>&, const DecodeContext&) -> Timeline {
    throw UsageError(cat("this decoder gives whole recordings; for a window, use ", other));
  };
  return whole;
}

bool Decoder::applies_to(std::string_view field) const {
  const std::span<const Decoder> self(this, 1);
  return handler_for(self, without_gz(field)) != nullptr || handler_for(self, field) != nullptr;
}

const std::vector<std::string>& image_extensions() {
  static const std::vector<std::string> extensions{"jpg",  "jpeg", "jpe", "jfif", "png",  "apng",
                                                   "webp", "gif",  "bmp", "tif",  "tiff", "ppm",
                                                   "pgm",  "pbm",  "pnm", "jp2",  "j2k",  "avif"};
  return extensions;
}

bool is_image_field(std::string_view field) {
  static const Decoder images{.extensions = image_extensions()};
  return images.applies_to(field);
}

const std::vector<std::string>& video_extensions() {
  static const std::vector<std::string> extensions{"mp4", "m4v",  "mov", "mkv", "webm", "avi",
                                                   "mpg", "mpeg", "ogv", "wmv", "flv",  "3gp"};
  return extensions;
}

bool is_video_field(std::string_view field) {
  static const Decoder videos{.extensions = video_extensions()};
  return videos.applies_to(field);
}

Decoder tensors() {
  return {"tensors", {"safetensors", "pth", "pt"}, [](const Bytes& bytes, DecodeContext& context) {
            return without_gz(context.field).ends_with("safetensors")
                       ? decode_safetensors(bytes, context.limits)
                       : decode_saved_tensors(bytes, context.limits);
          }};
}

Decoder decoder(std::string_view extensions, std::function<Value(const Bytes&)> decode) {
  return {std::string(extensions), field_alternatives({std::string(extensions)}),
          [decode = std::move(decode)](const Bytes& bytes, DecodeContext&) { return decode(bytes); }};
}

Bytes encode(const Field& field, const std::vector<Encoder>& encoders) {
  const std::string_view name = without_gz(field.name);
  try {
    Bytes plain = encode_plain(name, field.value, encoders);
    const bool packed_already = field.value.kind() == Value::Kind::bytes && is_gzip(plain.view());
    return name.size() == field.name.size() || packed_already ? plain : gzipped(plain);
  } catch (const UsageError& error) {
    throw UsageError(cat("field ", quote(field.name), ": ", error.what()));
  }
}

}  // namespace wds
