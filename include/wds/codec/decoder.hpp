#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "wds/codec/recording.hpp"
#include "wds/core/limits.hpp"
#include "wds/core/random.hpp"
#include "wds/core/sample.hpp"

namespace wds {

/// What a decoder may use besides the bytes.
struct DecodeContext {
  Random random{0};  ///< This field's own generator, for augmentation.
  Limits limits{};
  /// Memory for a result that has the same shape in every sample. Where a batch follows, it is the
  /// sample's row in that batch, which saves a copy.
  std::function<Array(DType, Shape)> allocate = [](DType dtype, Shape shape) {
    return Array(dtype, std::move(shape));
  };
  /// Set once nobody waits for the result any more. A slow decoder should give up then, with any exception.
  std::stop_token stop{};

  std::string_view field{};        ///< The name of the field that is being decoded.
  const Fields* sample = nullptr;  ///< All of the sample's fields, of which some may be decoded already.
  /// For a required decoder or one with a list: the other undecoded fields that it takes, in natural order.
  /// It may give their values as `further` fields, as a crop does so that all get one draw. Otherwise it is
  /// called for each.
  std::vector<std::string> companions{};
  /// Further fields that the decoder gives to the sample, such as a crop's box, or a mask that it has
  /// cropped.
  Fields further{};
  bool removes_field = false;  ///< Set by a decoder whose further fields replace the one that it was given.

  /// The `companions`, with their bytes.
  Fields companion_fields() const;

  /// Returns the value of `field` among `values`, and makes the others `further` fields.
  Value give(Fields values);
};

/// Turns the bytes of some fields into values. It is called from several threads at once.
struct Decoder {
  using Function = std::function<Value(const Bytes&, DecodeContext&)>;

  std::string name{};  ///< With its settings; a saved state records it.
  /// It applies to fields that end in one of these, in lower case, or that match a pattern such as "*.jpg".
  std::vector<std::string> extensions{};
  Function decode{};
  bool required = false;  ///< A sample that has no such field is an error. Such decoders run first.
  bool in_states = true;  ///< Without it, a state resumes both with this decoder and without.
  /// If it is set, the values of all its fields become one list of this name, in natural order: "2.jpg"
  /// comes before "10.jpg". A sample with no such field gets an empty list.
  std::string into{};
  /// For `Pipeline::windows`: opens all its fields as recordings. `videos` are those of the other decoders.
  std::function<Timeline(const Fields& own, const std::vector<Recording>& videos, const DecodeContext&)>
      open{};
  bool needs_videos = false;  ///< It is opened after the decoders that do not.

  bool applies_to(std::string_view field) const;
};

/// Whether a field's name, less any `.gz`, ends in the extension of an image.
bool is_image_field(std::string_view field);

/// The extensions that make a field an image.
const std::vector<std::string>& image_extensions();

/// Whether the field ends in one of the `video_extensions`.
bool is_video_field(std::string_view field);

/// The extensions that make a field a video.
const std::vector<std::string>& video_extensions();

/// Decodes `safetensors` fields to named arrays. Also decodes `pth` and `pt` fields from `torch.save` that
/// hold a tensor, or dicts and lists of tensors, numbers and texts. It reads their pickle as data and runs
/// none of it.
Decoder tensors();

/// A decoder of the user's own, for fields with one of the extensions in a list such as "wav;flac".
/// An extension matches whole dotted parts: "png" and "seg.png" both match the field "seg.png".
/// One for "jpg" also takes "jpeg", unless the sample has both or another decoder names only that.
Decoder decoder(std::string_view extensions, std::function<Value(const Bytes&)> decode);

struct SeriesOptions {
  std::optional<double> rate{};  ///< Rows a second.
  /// In place of a rate: a field with the time of each row in seconds, or a video with a frame for each. By
  /// default it is a video of the window that has as many frames as there are rows.
  std::string times{};
  /// Takes only so many rows, evenly over the window, at the times at which a clip of as many takes frames.
  std::optional<int> count{};
};

/// For `Pipeline::windows`: takes a window's rows of arrays that have a row for each moment, such as a
/// robot's actions. The field may also hold named arrays, as an `npz` does. The window gains "<field>.times".
/// Where the recording ends early, its last row is repeated, and "<field>.length" counts the real ones.
Decoder series(std::string_view field, const SeriesOptions& options = {});

/// Decodes each field that is still bytes: with the first of `decoders` that applies, else by the default
/// for its extension. A `.gz` field is unpacked first. Other fields stay bytes. Throws `DataError`.
/// In a row of `packed_samples`, it decodes each sample in that way.
void decode(Sample& sample, const std::vector<Decoder>& decoders = {}, DecodeContext context = {});

}  // namespace wds
