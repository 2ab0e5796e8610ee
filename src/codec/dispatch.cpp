// Chooses the decoder or encoder for a field by its name.

#include <algorithm>
#include <array>

#include "codec/formats.hpp"
#include "codec/saved_tensor.hpp"
#include "core/errors.hpp"
#include "core/field_names.hpp"
#include "core/text.hpp"
#include "format/tar/archive_writer.hpp"
#include "format/tar/decompress.hpp"
#include "wds/codec/decoder.hpp"
#include "wds/codec/encoder.hpp"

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

/// The first of `handlers` with an extension that is `field`, or what follows one of its dots.
template <class Handlers>
const typename Handlers::value_type* handler_for(const Handlers& handlers, std::string_view field) {
  for (const auto& handler : handlers) {
    for (const std::string_view extension : handler.extensions) {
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

/// Returns the decoder that was used, if it was one of `decoders`.
const Decoder* decode_field(Field& field, const std::vector<Decoder>& decoders, DecodeContext& context) {
  const std::string_view name = without_gz(field.name);
  if (name.size() < field.name.size()) {
    field.value = gunzip_whole(field.value.bytes(), context.limits.unpacked_bytes);
  }
  const Decoder* given = decoder_for(decoders, name, *context.sample);
  if (given == nullptr) given = handler_for(decoders, field.name);
  if (given != nullptr) {
    field.value = given->decode(field.value.bytes(), context);
  } else if (const FieldFormat* format = handler_for(field_formats, name);
             format != nullptr && format->decode != nullptr) {
    // Datasets use this name for text as often as for numbers.
    const bool textual_id = name == "id" && !parse_number<std::int64_t>(trim(field.value.bytes().view()));
    field.value = (textual_id ? decode_text : format->decode)(field.value.bytes(), context.limits);
  }
  return given;
}

void refuse_second_crop(const Sample& sample, const std::vector<Decoder>& decoders, const Decoder& unused) {
  for (const Field& field : sample.fields) {
    const Decoder* first = decoder_for(decoders, without_gz(field.name), sample.fields);
    if (first == nullptr || first == &unused || !first->required) continue;
    if (!unused.applies_to(field.name) && decoder_for({unused}, field.name, sample.fields) == nullptr)
      continue;
    throw UsageError(cat("two decoders want the field ", quote(field.name),
                         ", which can be decoded once; for several crops of one picture, use multi_crop()"));
  }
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
  if (format != nullptr && !(text && name == "id")) return Bytes::copy_of(format->encode(value));
  if (text) return Bytes::copy_of(encode_text(value));
  throw UsageError(cat("no encoder for this extension takes ", value.describe(),
                       "; end the name with one that suits it, such as .npy for an array, .json for a number "
                       "or .cls for a class, or else pass bytes or give the writer an encoder"));
}

}  // namespace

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

void decode(Sample& sample, const std::vector<Decoder>& decoders, DecodeContext context) {
  const std::uint64_t sample_key = context.random.bits();
  std::vector<bool> used(decoders.size());
  std::vector<std::string> removed;
  context.sample = &sample.fields;
  const auto decode_one = [&](std::ptrdiff_t number) {
    Field& field = sample.fields.begin()[number];
    context.random = Random(decoders.empty() ? 0 : hash_of(field.name, sample_key));
    context.field = field.name;
    try {
      if (const Decoder* given = decode_field(field, decoders, context)) used[given - decoders.data()] = true;
    } catch (const std::exception&) {
      rethrow_at(cat(sample.place(), ", field ", quote(field.name)));
    }
    if (std::exchange(context.removes_field, false)) removed.push_back(field.name);
    for (Field& further : std::exchange(context.further, {}))
      sample.fields.set(std::move(further.name), std::move(further.value));
  };
  // A crop may take other fields with it, so it must see them before a general decoder does.
  const auto fields = std::ssize(sample.fields);
  const bool has_required = std::ranges::any_of(decoders, &Decoder::required);
  const auto is_required = [&](const std::string& name) {
    const Decoder* given = has_required ? decoder_for(decoders, without_gz(name), sample.fields) : nullptr;
    return given != nullptr && given->required;
  };
  for (const bool required : {true, false}) {
    for (std::ptrdiff_t number = 0; number < fields && (has_required || !required); ++number) {
      const Field& field = sample.fields.begin()[number];
      if (field.value.kind() == Value::Kind::bytes && is_required(field.name) == required) decode_one(number);
    }
  }
  for (std::size_t i = 0; i < decoders.size(); ++i) {
    if (!decoders[i].required || used[i]) continue;
    refuse_second_crop(sample, decoders, decoders[i]);
    throw DataError(cat(sample.place(), ": ", decoders[i].name, " finds no undecoded field ",
                        quote(join(decoders[i].extensions, ";")),
                        "; name one of the sample's fields: ", printable(join(sample.fields.names()))));
  }
  for (const std::string& name : removed) sample.fields.erase(name);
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
