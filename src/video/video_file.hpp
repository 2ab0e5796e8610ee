#pragma once

#include "ffmpeg/backend.hpp"
#include "image/pixels.hpp"
#include "wds/video.hpp"

namespace wds::video {

/// The frames of a video in memory, numbered in the order in which they are shown.
class VideoFile {
 public:
  /// Throws `UsageError` if FFmpeg is missing, since no video at all could then be read.
  VideoFile(std::string_view file, const DecodeContext& context);

  /// When each frame is shown, in seconds. There is at least one.
  const std::vector<double>& times() const { return times_; }

  /// When a frame gives way to the next. The last is taken to last as long as the one before it.
  double end_of(std::size_t frame) const;

  /// The same times from the first frame on, and how long the video lasts.
  Recording recording() const;

  /// Decodes the frames with those numbers, which must ascend, and no others than they depend on.
  void decode(const std::vector<std::size_t>& wanted,
              const std::function<void(std::size_t number, const ffmpeg::Frame&)>& use);

  /// A frame's pixels, turned upright. All have the size of the first. They last until the next call.
  image::Pixels pixels_of(const ffmpeg::Frame& frame, int channels);

 private:
  void list_frames();
  std::size_t keyframe_for(std::size_t frame) const;

  std::unique_ptr<ffmpeg::VideoTrack> track_;
  const Limits& limits_;
  std::vector<std::int64_t> stamps_;    // Of each frame.
  std::vector<std::size_t> packet_of_;  // For each frame.
  std::vector<double> times_;
  /// Whether the packets say when their frames are shown. In an AVI they do not, and frames are counted
  /// instead.
  bool has_stamps_ = true;
  int orientation_ = 1;

  std::optional<image::Pixels> pixels_;
  Bytes padded_rows_;
};

/// The numbers of a clip's frames in a video whose frames have those times.
std::vector<std::size_t> choose_frames(const std::vector<double>& times, const ClipOptions& clip,
                                       Random& random);

/// The same for a clip in a window. The times count from the first frame.
std::vector<std::size_t> frames_in_window(const std::vector<double>& times, const ClipOptions& clip,
                                          const Window& window);

/// How long such a clip lasts.
inline double seconds_of(const ClipOptions& clip, const Window& window) {
  return clip.rate ? clip.frames / *clip.rate : window.seconds();
}

}  // namespace wds::video
