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

/// Whether all packets say when they are shown, and the clock does not start again as in joined streams.
bool has_one_clock(const std::vector<ffmpeg::Packet>& packets, const ffmpeg::VideoTrack& track) {
  constexpr double longest_lead = 60;  // seconds
  std::int64_t latest = ffmpeg::no_timestamp;
  std::int64_t keyframe = latest;
  for (const ffmpeg::Packet& packet : packets) {
    if (packet.is_hidden) continue;
    // The frames that are shown before a keyframe directly follow it, and are near to it.
    const bool is_early =
        packet.is_keyframe
            ? packet.pts < latest
            : packet.pts < keyframe &&
                  (keyframe < latest || track.seconds(keyframe) - track.seconds(packet.pts) > longest_lead);
    if (packet.pts == ffmpeg::no_timestamp || is_early) return false;
    if (packet.is_keyframe) keyframe = packet.pts;
    latest = std::max(latest, packet.pts);
  }
  return true;
}

}  // namespace

VideoFile::VideoFile(std::string_view file, const DecodeContext& context)
    : track_(ffmpeg::backend("video").open_video(file, context)) {
  if (!track_) throw DataError("the file has no video track; replace it, or decode it as sound");
  if (const auto matrix = track_->display_matrix()) orientation_ = orientation_of(*matrix);
  list_frames();
  begin_at_first_picture();
  if (times_.empty()) throw DataError(track_->damage("it has no frames"));
  image::checked_pixels(first_.width, first_.height, context.limits);
}

void VideoFile::list_frames() {
  std::vector<ffmpeg::Packet> packets = track_->packets();
  // Matroska has no times before zero, so in a cut the frames that were shown before its first have none.
  for (std::size_t number = 1;
       track_->container().starts_with("matroska") && number < packets.size() &&
       packets[0].pts != ffmpeg::no_timestamp && packets[number].pts == ffmpeg::no_timestamp;
       ++number)
    packets[number].is_hidden = true;
  has_stamps_ = track_->container() != "avi" && has_one_clock(packets, *track_);
  std::vector<std::pair<std::int64_t, std::size_t>> frames;
  std::int64_t next_stamp = 0;
  for (std::size_t number = 0; number < packets.size(); ++number) {
    const ffmpeg::Packet& packet = packets[number];
    const bool goes_on =
        packet.dts != ffmpeg::no_timestamp && (frames.empty() || packet.dts > frames.back().first);
    const std::int64_t stamp = has_stamps_ ? packet.pts : goes_on ? packet.dts : next_stamp;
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

void VideoFile::keep_frames(const std::function<bool(std::size_t)>& is_kept) {
  std::size_t kept = 0;
  for (std::size_t frame = 0; frame < times_.size(); ++frame) {
    if (!is_kept(frame)) continue;
    stamps_[kept] = stamps_[frame];
    packet_of_[kept] = packet_of_[frame];
    times_[kept++] = times_[frame];
  }
  stamps_.resize(kept);
  packet_of_.resize(kept);
  times_.resize(kept);
}

// A video that was cut out of a longer one may begin with frames that depend on what was cut off.
void VideoFile::begin_at_first_picture() {
  const std::vector<ffmpeg::Frame> first = track_->first_frames(1);
  if (first.empty()) return keep_frames([](std::size_t) { return false; });
  first_ = first[0];
  // An AVI that was copied into another container has the times of decoding in place of those of showing.
  constexpr std::size_t enough = 16;
  if (has_stamps_ && std::ranges::is_sorted(packet_of_) && track_->may_reorder())
    count_frames_unless_in_order(track_->first_frames(enough));
  // After a complaint, only those before the first packet's own frame may be missing.
  const std::int64_t start =
      track_->take_complaint().empty() ? first_.pts : std::min(first_.pts, track_->packets()[0].pts);
  if (has_stamps_) keep_frames([&](std::size_t frame) { return stamps_[frame] >= start; });
}

void VideoFile::count_frames_unless_in_order(const std::vector<ffmpeg::Frame>& shown) {
  const auto is_known = [&](const ffmpeg::Frame& frame) {
    return std::ranges::binary_search(stamps_, frame.pts);
  };
  std::int64_t latest = ffmpeg::no_timestamp;
  for (const ffmpeg::Frame& frame : shown) {
    if (is_known(frame) && std::exchange(latest, frame.pts) > frame.pts) has_stamps_ = false;
  }
}

void VideoFile::keep_frames_that_decode() {
  std::vector<ffmpeg::Frame> shown;
  const ffmpeg::VideoTrack::UseFrame note = [&](const ffmpeg::Frame& frame) { shown.push_back(frame); };
  track_->take_complaint();
  for (std::size_t number = 0; number < track_->packets().size(); ++number)
    track_->decode(number, false, note);
  track_->drain(note);
  if (const std::string complaint = track_->take_complaint(); !complaint.empty())
    throw DataError(track_->damage(complaint));
  count_frames_unless_in_order(shown);
  std::ranges::sort(shown, {}, &ffmpeg::Frame::pts);
  keep_frames([&](std::size_t frame) {
    return has_stamps_ ? std::ranges::binary_search(shown, stamps_[frame], {}, &ffmpeg::Frame::pts)
                       : frame < shown.size();
  });
  if (times_.empty()) throw DataError(track_->damage("it has no frames"));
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

void VideoFile::decode(const std::vector<std::size_t>& wanted, const std::function<void(std::size_t)>& use) {
  const auto& packets = track_->packets();
  std::vector<bool> is_wanted(packets.size());
  for (const std::size_t frame : wanted) is_wanted[packet_of_[frame]] = true;
  auto next = wanted.begin();
  std::size_t counted = 0;
  const ffmpeg::VideoTrack::UseFrame on_frame = [&](const ffmpeg::Frame& frame) {
    if (next != wanted.end() && (has_stamps_ ? stamps_[*next] == frame.pts : *next == counted)) use(*next++);
    ++counted;
  };
  // In H.264 alone, nothing at all can depend on a frame that is marked as no reference.
  const bool can_skip = has_stamps_ && track_->codec() == "h264";

  // Decodes packets until the wanted frames before `after` have come.
  const auto decode_packets = [&](std::size_t first, std::size_t last, auto after) {
    for (std::size_t number = first; number <= last && next < after; ++number) {
      // Frames that are shown before the keyframe cannot be decoded. H.264 must still count them.
      if (first > 0 && packets[number].pts < packets[first].pts && !can_skip) continue;
      track_->decode(number, can_skip && !is_wanted[number], on_frame);
    }
    track_->drain(on_frame);
  };

  std::size_t earliest_failure = packets.size();
  while (next != wanted.end()) {
    std::size_t first = keyframe_for(*next);
    while (first > 0 && (first >= earliest_failure || !packets[first].is_keyframe)) --first;
    std::size_t last = has_stamps_ ? packet_of_[*next] : packets.size() - 1;
    auto after = next + 1;
    for (; after != wanted.end() && (packet_of_[*after] <= last + 1 || keyframe_for(*after) <= last + 1);
         ++after)
      last = std::max(last, packet_of_[*after]);
    decode_packets(first, last, after);
    // Some keyframes of H.264 give sound pictures only a few frames later. Then the one before them is tried,
    // or at the start of the file more packets.
    earliest_failure = next < after ? first : packets.size();
    if (next >= after || first > 0) continue;
    if (last + 1 < packets.size()) decode_packets(0, packets.size() - 1, after);
    if (next < after) throw MissingFrame(track_->damage("a frame that it lists could not be decoded"));
    earliest_failure = packets.size();
  }
}

// FFmpeg's vector code writes whole blocks of pixels, so it needs rows with room at their ends.
Array VideoFile::picture(const image::Format& format) {
  constexpr std::size_t block = 32;
  const bool is_deep = first_.is_deep && format.floating;
  if (!pixels_) pixels_.emplace(first_.width, first_.height, format.channels * (is_deep ? 2 : 1));
  const image::Pixels& pixels = pixels_.value();
  const std::size_t stride = (pixels.width + block - 1) / block * block * pixels.channels;
  const bool needs_padding = stride != pixels.stride();
  if (needs_padding && padded_rows_.size() == 0)
    padded_rows_ = Bytes::allocate_aligned(stride * (pixels.height + 1));
  std::uint8_t* rows = needs_padding ? reinterpret_cast<std::uint8_t*>(padded_rows_.data()) : pixels.row(0);
  track_->convert_frame({rows, stride, pixels.width, pixels.height, format.channels, is_deep});
  for (int y = 0; needs_padding && y < pixels.height; ++y)
    std::memcpy(pixels.row(y), rows + y * stride, pixels.stride());
  return image::in_format(
      image::array_of(image::turned(pixels, orientation_), is_deep ? DType::uint16 : DType::uint8), format);
}

}  // namespace wds::video
