#pragma once

#include <optional>
#include <string_view>

#include "wds/audio.hpp"
#include "wds/image.hpp"

/// Video, through FFmpeg's libraries, which are loaded when the first video is. Link `wds::video`. The
/// content of a field decides its format. Frames are turned as players turn them, and converted by the
/// stream's own colour matrix and range. Their shape is [frames, ...], followed by that of the image format.
namespace wds::video {

/// Decodes every field with the extension of a video to named values: all its "frames", and their "times" in
/// seconds. With `sound`, it also has the sound track's "waveform" and "rate", as `audio::decoder` gives
/// them. The waveform of a video without sound has no frames.
Decoder decoder(image::Format format = image::rgb8, std::optional<audio::Conversion> sound = {});

/// The same "frames" and "times" for a range of time: all frames that are on the screen in it, or with a
/// `rate` so many a second. Times count from the first frame. It ends early if the video does.
Fields decode(const Bytes& file, const TimeRange& range = {}, std::optional<double> rate = {},
              image::Format format = image::rgb8, const Limits& limits = {});

/// The seconds from the first frame to the end of the last. It decodes none.
double duration(const Bytes& file, const Limits& limits = {});

/// Where a clip's frames lie in the video.
enum class Start {
  random,
  beginning,
  middle,
  spread  ///< Evenly from the first frame to the last, whatever the stride or the rate.
};

/// What becomes of a video that is too short for the clip.
enum class WhenShort { repeat_last, loop, fail };

struct ClipOptions {
  int frames = 16;
  int stride = 1;  ///< It takes every n-th frame.
  /// In place of the stride, frames a second. It takes the frame that is on the screen at each of those
  /// times.
  std::optional<double> rate{};
  Start start = Start::random;
  WhenShort when_short = WhenShort::repeat_last;
  /// Adds "<field>.waveform", the sound from the clip's first frame to the end of its last.
  std::optional<audio::Conversion> sound{};
};

/// Decodes only a clip of `field` (or of the alternatives in "mp4;webm"), to a plain array of whole frames.
/// The sample gains "<field>.times", the frames' times in seconds. All fields that it matches get the
/// frames of the same times. In `Pipeline::windows` a clip starts with the window, and without a rate its
/// frames lie evenly over it.
Decoder clip(std::string_view field, const ClipOptions& clip, image::Format format = image::rgb8);

/// The same with one crop for all frames, as the functions of `wds::image` take it. The frames are written
/// straight into their batch.
Decoder random_resized_crop(std::string_view field, const ClipOptions& clip, image::Size size,
                            const image::CropOptions& options = {});
Decoder resize_center_crop(std::string_view field, const ClipOptions& clip, int shorter_side,
                           image::Size size, const image::ResizeOptions& options = {});

}  // namespace wds::video
