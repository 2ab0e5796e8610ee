#pragma once

#include "audio/sound.hpp"
#include "image/resize/view.hpp"
#include "video/video_file.hpp"

/// A video's frames and its sound, as arrays.
namespace wds::video {

/// The name of a format in which frames can be given. Throws `UsageError` for any other.
std::string checked_name(const image::Format& format);

struct Frames {
  Array pixels;
  std::optional<Array> box;  ///< If the options ask for it.
};

/// Decodes frames into one array, in any order and with repeats. With a draw, all get the crop of the first.
Frames decode_frames(VideoFile& video, const std::vector<std::size_t>& numbers,
                     const image::ResizeOptions& options, image::SharedDraw* draw,
                     const DecodeContext& context);

/// The times of the frames with those numbers.
Array times_of(const std::vector<double>& times, const std::vector<std::size_t>& numbers);

/// It has no frames if the video has no sound track.
audio::Sound sound_track(const Bytes& bytes, const audio::Conversion& conversion,
                         const DecodeContext& context);

/// The sound between two times of the video. A video without a sound track gives an empty array.
Array sound_between(const audio::Sound& sound, double from, double to, const Limits& limits);

}  // namespace wds::video
