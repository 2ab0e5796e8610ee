#include "video/video_file.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "wds/core/error.hpp"

namespace wds::video {
namespace {

/// A display matrix as an EXIF orientation. It sends (x, y) to (ax + cy, bx + dy).
int orientation_of(const std::array<std::int32_t, 9>& matrix) {
  const auto [a, b, c, d] = std::array<std::int64_t, 4>{matrix[0], matrix[1], matrix[3], matrix[4]};
  if (std::abs(b) > std::abs(a)) return b < 0 ? (c < 0 ? 7 : 8) : (c < 0 ? 6 : 5);
  return a < 0 ? (d < 0 ? 3 : 2) : (d < 0 ? 4 : 1);
}

}  // namespace

VideoFile::VideoFile(std::string_view file, const DecodeContext& context)
    : track_(ffmpeg::backend("video").open_video(file, context)), limits_(context.limits) {
  if (!track_) throw DataError("the file has no video track; replace it, or decode it as sound");
  if (const auto matrix = track_->display_matrix()) orientation_ = orientation_of(*matrix);
  list_frames();
  if (times_.empty()) throw DataError(track_->damage("it has no frames"));
}

void VideoFile::list_frames() {
  const auto& packets = track_->packets();
  has_stamps_ = track_->container() != "avi" && std::ranges::none_of(packets, [](const auto& packet) {
                  return packet.pts == ffmpeg::no_timestamp;
                });
  std::vector<std::pair<std::int64_t, std::size_t>> frames;
  std::int64_t next_stamp = 0;
  for (std::size_t number = 0; number < packets.size(); ++number) {
    const ffmpeg::Packet& packet = packets[number];
    const std::int64_t stamp = has_stamps_                          ? packet.pts
                               : packet.dts != ffmpeg::no_timestamp ? packet.dts
                                                                    : next_stamp;
    next_stamp = static_cast<std::int64_t>(static_cast<std::uint64_t>(stamp) +
                                           std::max<std::int64_t>(1, packet.duration));
    if (!packet.is_hidden) frames.emplace_back(stamp, number);
  }
  std::ranges::sort(frames);

  // An H.264 decoder that must find out how far frames are reordered drops some on the way.
  constexpr std::size_t deepest = 16;
  std::size_t reordering = 0;
  for (std::size_t frame = 0; frame < frames.size(); ++frame) {
    const auto [stamp, packet] = frames[frame];
    const auto later = std::span(frames).subspan(frame, std::min(deepest + 1, frames.size() - frame));
    reordering = std::max<std::size_t>(
        reordering,
        std::ranges::count_if(later, [own = packet](const auto& other) { return other.second < own; }));
    if (has_stamps_ && !stamps_.empty() && stamps_.back() == stamp) continue;
    stamps_.push_back(stamp);
    packet_of_.push_back(packet);
    times_.push_back(track_->seconds(stamp));
  }
  if (track_->codec() == "h264") track_->set_reordering(static_cast<int>(has_stamps_ ? reordering : 4));
}

double VideoFile::end_of(std::size_t frame) const {
  if (frame + 1 < times_.size()) return times_[frame + 1];
  return times_[frame] +
         (frame > 0 ? times_[frame] - times_[frame - 1] : track_->seconds(track_->packets()[0].duration));
}

Recording VideoFile::recording() const {
  Recording own{.seconds = end_of(times_.size() - 1) - times_[0], .times = times_};
  for (double& time : own.times) time -= times_[0];
  return own;
}

// A frame that is shown before its keyframe also depends on the group before that.
std::size_t VideoFile::keyframe_for(std::size_t frame) const {
  const auto& packets = track_->packets();
  std::size_t number = has_stamps_ ? packet_of_[frame] : 0;
  while (number > 0 && !(packets[number].is_keyframe && packets[number].pts <= stamps_[frame])) --number;
  return number;
}

void VideoFile::decode(const std::vector<std::size_t>& wanted,
                       const std::function<void(std::size_t, const ffmpeg::Frame&)>& use) {
  const auto& packets = track_->packets();
  std::vector<bool> is_wanted(packets.size());
  for (const std::size_t frame : wanted) is_wanted[packet_of_[frame]] = true;
  auto next = wanted.begin();
  std::size_t counted = 0;
  // In these codecs a packet may be a hidden frame, with no picture of its own. The next picture stands for
  // it.
  const std::string_view codec = track_->codec();
  const bool may_hide = codec == "vp8" || codec == "vp9" || codec == "av1";
  const auto shows = [&](const ffmpeg::Frame& frame, std::size_t number) {
    return !has_stamps_ ? number == counted
           : may_hide   ? stamps_[number] <= frame.pts
                        : stamps_[number] == frame.pts;
  };
  const ffmpeg::VideoTrack::UseFrame on_frame = [&](const ffmpeg::Frame& frame) {
    for (; next != wanted.end() && shows(frame, *next); ++next) use(*next, frame);
    ++counted;
  };
  // In H.264 alone, nothing at all can depend on a frame that is marked as no reference.
  const bool can_skip = has_stamps_ && codec == "h264";

  std::size_t earliest_failure = packets.size();
  while (next != wanted.end()) {
    std::size_t first = keyframe_for(*next);
    while (first > 0 && (first >= earliest_failure || !packets[first].is_keyframe)) --first;
    std::size_t last = has_stamps_ ? packet_of_[*next] : packets.size() - 1;
    auto after = next + 1;
    for (; after != wanted.end() && (packet_of_[*after] <= last + 1 || keyframe_for(*after) <= last + 1);
         ++after)
      last = std::max(last, packet_of_[*after]);
    for (std::size_t number = first; number <= last && next < after; ++number) {
      // Frames that are shown before the keyframe cannot be decoded. H.264 must still count them.
      if (first > 0 && packets[number].pts < packets[first].pts && !can_skip) continue;
      track_->decode(number, can_skip && !is_wanted[number], on_frame);
    }
    track_->drain(on_frame);
    // Some keyframes of H.264 give sound pictures only a few frames later. Then the one before them is tried.
    earliest_failure = next < after ? first : packets.size();
    if (next < after && first == 0)
      throw DataError(track_->damage("a frame that it lists could not be decoded"));
  }
}

// FFmpeg's vector code writes whole blocks of pixels, so it needs rows with room at their ends.
image::Pixels VideoFile::pixels_of(const ffmpeg::Frame& frame, int channels) {
  constexpr std::size_t block = 32;
  image::check_size(frame.width, frame.height, limits_);
  if (!pixels_) pixels_.emplace(frame.width, frame.height, channels);
  const image::Pixels& pixels = pixels_.value();
  const std::size_t stride = (pixels.width + block - 1) / block * block * channels;
  const bool needs_padding = stride != pixels.stride();
  if (needs_padding && padded_rows_.size() == 0)
    padded_rows_ = Bytes::allocate_aligned(stride * (pixels.height + 1));
  std::uint8_t* rows = needs_padding ? reinterpret_cast<std::uint8_t*>(padded_rows_.data()) : pixels.row(0);
  track_->convert_frame({rows, stride, pixels.width, pixels.height, channels});
  for (int y = 0; needs_padding && y < pixels.height; ++y)
    std::memcpy(pixels.row(y), rows + y * stride, pixels.stride());
  return image::turned(pixels, orientation_);
}

}  // namespace wds::video
