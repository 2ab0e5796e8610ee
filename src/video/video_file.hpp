#pragma once

#include "ffmpeg/backend.hpp"
#include "image/pixels.hpp"
#include "wds/core/error.hpp"
#include "wds/video.hpp"

namespace wds::video {

/// A packet has not given the frame that it stands for.
struct MissingFrame : DataError {
  using DataError::DataError;
};

/// The frames of a video in memory, numbered in the order in which they are shown.
class VideoFile {
 public:
  /// Throws `UsageError` if FFmpeg is missing, since no video at all could then be read.
  VideoFile(std::string_view file, const DecodeContext& context);

  /// Calls `work`, which decodes some frames. The frames are listed from the packets, and in rare files some
  /// of those give no picture. If `work` meets one, they are listed anew by decoding all, and it is called
  /// again.
  template <class Work>
  auto with_true_frames(const Work& work) {
    try {
      return work();
    } catch (const MissingFrame&) {
      keep_frames_that_decode();
      return work();
    }
  }

  /// When each frame is shown, in seconds. There is at least one.
  const std::vector<double>& times() const { return times_; }

  /// When a frame gives way to the next. The last is taken to last as long as the one before it.
  double end_of(std::size_t frame) const;

  /// The same times from the first frame on, and how long the video lasts.
  Recording recording() const;

  /// Decodes the frames with those numbers, which must ascend, and no others than they depend on.
  void decode(const std::vector<std::size_t>& wanted, const std::function<void(std::size_t number)>& use);

  /// The frame that `use` has just been given, upright and as from `image::in_format`. It has the size of the
  /// video's first frame, and lasts until the next call. All calls must name the same format.
  Array picture(const image::Format& format);

 private:
  void list_frames();
  void begin_at_first_picture();
  void keep_frames_that_decode();
  void count_frames_unless_in_order(const std::vector<ffmpeg::Frame>& shown);
  void keep_frames(const std::function<bool(std::size_t frame)>& is_kept);
  std::size_t keyframe_for(std::size_t frame) const;

  std::unique_ptr<ffmpeg::VideoTrack> track_;
  std::vector<std::int64_t> stamps_;    // Of each frame.
  std::vector<std::size_t> packet_of_;  // For each frame.
  std::vector<double> times_;
  /// Whether the packets say when their frames are shown. In an AVI they do not, nor where the
  /// clock jumps back, and frames are counted instead.
  bool has_stamps_ = true;
  int orientation_ = 1;
  ffmpeg::Frame first_{};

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
