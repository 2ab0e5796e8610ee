#include "video/video_file.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "wds/core/error.hpp"

namespace wds::video {
namespace {

/// The stream's display matrix as an EXIF orientation. It sends (x, y) to (ax + cy, bx + dy).
int orientation_of(const AVStream& stream) {
  std::array<std::int32_t, 9> matrix{};
#if LIBAVFORMAT_VERSION_MAJOR >= 61
  const AVPacketSideData* side = ffmpeg::library().av_packet_side_data_get(
      stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
  const std::size_t size = side != nullptr ? side->size : 0;
  const std::uint8_t* data = side != nullptr ? side->data : nullptr;
#else
  std::size_t size = 0;
  const std::uint8_t* data =
      ffmpeg::library().av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
#endif
  if (data == nullptr || size < sizeof matrix) return 1;
  std::memcpy(matrix.data(), data, sizeof matrix);
  const auto [a, b, c, d] = std::array<std::int64_t, 4>{matrix[0], matrix[1], matrix[3], matrix[4]};
  if (std::abs(b) > std::abs(a)) return b < 0 ? (c < 0 ? 7 : 8) : (c < 0 ? 6 : 5);
  return a < 0 ? (d < 0 ? 3 : 2) : (d < 0 ? 4 : 1);
}

bool is_keyframe(const AVPacket& packet) { return (packet.flags & AV_PKT_FLAG_KEY) != 0; }

}  // namespace

VideoFile::VideoFile(std::string_view file, const DecodeContext& context)
    : track_(file, AVMEDIA_TYPE_VIDEO, context), limits_(context.limits) {
  if (!track_.exists()) throw DataError("the file has no video track; replace it, or decode it as sound");
  orientation_ = orientation_of(track_.stream());
  list_frames();
  if (times_.empty()) track_.refuse("it has no frames");
}

void VideoFile::list_frames() {
  const auto& packets = track_.packets();
  has_stamps_ = track_.container() != "avi" && std::ranges::none_of(packets, [](const auto& packet) {
                  return packet->pts == AV_NOPTS_VALUE;
                });
  std::vector<std::pair<std::int64_t, std::size_t>> frames;
  std::int64_t next_stamp = 0;
  for (std::size_t number = 0; number < packets.size(); ++number) {
    AVPacket& packet = *packets[number];
    const std::int64_t stamp = has_stamps_                    ? packet.pts
                               : packet.dts != AV_NOPTS_VALUE ? packet.dts
                                                              : next_stamp;
    next_stamp = static_cast<std::int64_t>(static_cast<std::uint64_t>(stamp) +
                                           std::max<std::int64_t>(1, packet.duration));
    if ((packet.flags & AV_PKT_FLAG_DISCARD) == 0)
      frames.emplace_back(stamp, number);  // An edit list may hide frames.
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
    times_.push_back(track_.seconds(stamp));
  }
  if (track_.decoder().codec_id == AV_CODEC_ID_H264)
    track_.decoder().has_b_frames = static_cast<int>(has_stamps_ ? reordering : 4);
}

double VideoFile::end_of(std::size_t frame) const {
  if (frame + 1 < times_.size()) return times_[frame + 1];
  return times_[frame] +
         (frame > 0 ? times_[frame] - times_[frame - 1] : track_.seconds(track_.packets()[0]->duration));
}

// A frame that is shown before its keyframe also depends on the group before that.
std::size_t VideoFile::keyframe_for(std::size_t frame) const {
  const auto& packets = track_.packets();
  std::size_t number = has_stamps_ ? packet_of_[frame] : 0;
  while (number > 0 && !(is_keyframe(*packets[number]) && packets[number]->pts <= stamps_[frame])) --number;
  return number;
}

void VideoFile::decode(const std::vector<std::size_t>& wanted,
                       const std::function<void(std::size_t, const AVFrame&)>& use) {
  const auto& packets = track_.packets();
  std::vector<bool> is_wanted(packets.size());
  for (const std::size_t frame : wanted) is_wanted[packet_of_[frame]] = true;
  auto next = wanted.begin();
  std::size_t counted = 0;
  // In these codecs a packet may be a hidden frame, with no picture of its own. The next picture stands for
  // it.
  const AVCodecID codec = track_.decoder().codec_id;
  const bool may_hide = codec == AV_CODEC_ID_VP8 || codec == AV_CODEC_ID_VP9 || codec == AV_CODEC_ID_AV1;
  const auto shows = [&](const AVFrame& frame, std::size_t number) {
    return !has_stamps_ ? number == counted
           : may_hide   ? stamps_[number] <= frame.pts
                        : stamps_[number] == frame.pts;
  };
  const auto on_frame = [&](const AVFrame& frame) {
    for (; next != wanted.end() && shows(frame, *next); ++next) use(*next, frame);
    ++counted;
  };
  // In H.264 alone, nothing at all can depend on a frame that is marked as no reference.
  const bool can_skip = has_stamps_ && codec == AV_CODEC_ID_H264;

  std::size_t earliest_failure = packets.size();
  while (next != wanted.end()) {
    std::size_t first = keyframe_for(*next);
    while (first > 0 && (first >= earliest_failure || !is_keyframe(*packets[first]))) --first;
    std::size_t last = has_stamps_ ? packet_of_[*next] : packets.size() - 1;
    auto after = next + 1;
    for (; after != wanted.end() && (packet_of_[*after] <= last + 1 || keyframe_for(*after) <= last + 1);
         ++after)
      last = std::max(last, packet_of_[*after]);
    for (std::size_t number = first; number <= last && next < after; ++number) {
      // Frames that are shown before the keyframe cannot be decoded. H.264 must still count them.
      if (first > 0 && packets[number]->pts < packets[first]->pts && !can_skip) continue;
      if (can_skip) track_.decoder().skip_frame = is_wanted[number] ? AVDISCARD_DEFAULT : AVDISCARD_NONREF;
      track_.decode(packets[number].get(), on_frame);
    }
    track_.decode(nullptr, on_frame);
    // Some keyframes of H.264 give sound pictures only a few frames later. Then the one before them is tried.
    earliest_failure = next < after ? first : packets.size();
    if (next < after && first == 0) track_.refuse("a frame that it lists could not be decoded");
  }
}

void VideoFile::prepare_converter(const AVFrame& frame, int channels) {
  const ffmpeg::Library& calls = ffmpeg::library();
  const std::array<int, 5> kind{frame.width, frame.height, frame.format, frame.colorspace, frame.color_range};
  if (converter_ && kind == converted_kind_) return;
  converted_kind_ = kind;
  image::check_size(frame.width, frame.height, limits_);
  if (!pixels_) pixels_.emplace(frame.width, frame.height, channels);
  const AVPixelFormat target = channels == 1   ? AV_PIX_FMT_GRAY8
                               : channels == 3 ? AV_PIX_FMT_RGB24
                                               : AV_PIX_FMT_RGBA;
  converter_ = {calls.sws_alloc_context(), calls.sws_freeContext};
  if (!converter_) throw std::bad_alloc();
  const auto set = [&](const char* option, int value) {
    calls.av_opt_set_int(converter_.get(), option, value, 0);
  };
  set("srcw", frame.width);
  set("srch", frame.height);
  set("src_format", frame.format);
  set("dstw", pixels_->width);
  set("dsth", pixels_->height);
  set("dst_format", target);
  set("sws_flags", SWS_BILINEAR);
  // Most codecs measure colour at the left one of two pixels, and not between them.
  if (frame.chroma_location == AVCHROMA_LOC_LEFT || frame.chroma_location == AVCHROMA_LOC_TOPLEFT)
    set("src_h_chr_pos", 0);
  if (calls.sws_init_context(converter_.get(), nullptr, nullptr) < 0)
    track_.refuse("its pixel format cannot be converted");
  constexpr int unchanged = 1 << 16;
  const int* matrix = calls.sws_getCoefficients(frame.colorspace);
  calls.sws_setColorspaceDetails(converter_.get(), matrix, frame.color_range == AVCOL_RANGE_JPEG ? 1 : 0,
                                 matrix, 1, 0, unchanged, unchanged);
}

// FFmpeg's vector code writes whole blocks of pixels, so it needs rows with room at their ends.
image::Pixels VideoFile::pixels_of(const AVFrame& frame, int channels) {
  constexpr std::size_t block = 32;
  prepare_converter(frame, channels);
  const image::Pixels& pixels = pixels_.value();
  const std::size_t stride = (pixels.width + block - 1) / block * block * channels;
  const bool needs_padding = stride != pixels.stride();
  if (needs_padding && padded_rows_.size() == 0)
    padded_rows_ = Bytes::allocate_aligned(stride * (pixels.height + 1));
  std::array<std::uint8_t*, 4> planes{needs_padding ? reinterpret_cast<std::uint8_t*>(padded_rows_.data())
                                                    : pixels.row(0)};
  const std::array<int, 4> strides{static_cast<int>(stride)};
  if (ffmpeg::library().sws_scale(converter_.get(), frame.data, frame.linesize, 0, frame.height,
                                  planes.data(), strides.data()) < 0)
    track_.refuse("its pixel format cannot be converted");
  for (int y = 0; needs_padding && y < pixels.height; ++y)
    std::memcpy(pixels.row(y), planes[0] + y * stride, pixels.stride());
  return image::turned(pixels, orientation_);
}

}  // namespace wds::video
