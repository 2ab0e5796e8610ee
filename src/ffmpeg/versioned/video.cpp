#include <cstring>

#include "ffmpeg/versioned/readers.hpp"
#include "ffmpeg/versioned/track.hpp"

namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE {
namespace {

static_assert(no_timestamp == AV_NOPTS_VALUE);

/// Marks the frames that an edit list hides. If FFmpeg dropped them itself, it would stop draining at one.
constexpr std::int64_t hidden_timestamp = no_timestamp + 1;

/// In VP8 and VP9, a packet may hold a frame that is never shown.
bool is_never_shown(AVCodecID codec, const AVPacket& packet) {
  const unsigned header = packet.data[0];
  if (codec == AV_CODEC_ID_VP8) return (header & 0x10U) == 0;
  const bool has_several_frames = (packet.data[packet.size - 1] & 0xe0U) == 0xc0;
  if (codec != AV_CODEC_ID_VP9 || has_several_frames) return false;
  // The marker and the profile are followed by a bit to show an earlier frame, the type, and a bit to show
  // this.
  const bool has_reserved_bit = (header & 0x30U) == 0x30;
  return (header << (has_reserved_bit ? 1U : 0U) & 0x0aU) == 0;
}

Frame described(const AVFrame& frame) {
  const AVPixFmtDescriptor* format = library().av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  return {frame.pts, frame.width, frame.height, format != nullptr && format->comp[0].depth > 8};
}

class OpenVideoTrack final : public VideoTrack {
 public:
  OpenVideoTrack(std::string_view file, const DecodeContext& context)
      : track_(file, AVMEDIA_TYPE_VIDEO, context) {
    packets_.reserve(track_.packets().size());
    for (const auto& packet : track_.packets()) {
      packets_.push_back({.pts = packet->pts,
                          .dts = packet->dts,
                          .duration = packet->duration,
                          .is_keyframe = (packet->flags & AV_PKT_FLAG_KEY) != 0,
                          .is_hidden = (packet->flags & AV_PKT_FLAG_DISCARD) != 0 ||
                                       is_never_shown(track_.stream().codecpar->codec_id, *packet)});
      if ((packet->flags & AV_PKT_FLAG_DISCARD) != 0) packet->pts = hidden_timestamp;
      packet->flags &= ~AV_PKT_FLAG_DISCARD;
    }
  }

  bool exists() const { return track_.exists(); }
  std::string_view container() const override { return track_.container(); }
  std::string_view codec() const override {
    return library().avcodec_get_name(track_.stream().codecpar->codec_id);
  }
  const std::vector<Packet>& packets() const override { return packets_; }
  double seconds(std::int64_t timestamp) const override { return track_.seconds(timestamp); }
  std::string damage(const std::string& cause) const override { return track_.damage(cause); }
  void set_reordering(int frames) override { track_.decoder().has_b_frames = frames; }

  std::optional<std::array<std::int32_t, 9>> display_matrix() const override {
    const AVStream& stream = track_.stream();
#if LIBAVFORMAT_VERSION_MAJOR >= 61
    const AVPacketSideData* side = library().av_packet_side_data_get(
        stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    const std::size_t size = side != nullptr ? side->size : 0;
    const std::uint8_t* data = side != nullptr ? side->data : nullptr;
#else
    std::conditional_t<LIBAVFORMAT_VERSION_MAJOR >= 59, std::size_t, int> size = 0;
    const std::uint8_t* data = library().av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
#endif
    std::array<std::int32_t, 9> matrix{};
    if (data == nullptr || std::cmp_less(size, sizeof matrix)) return std::nullopt;
    std::memcpy(matrix.data(), data, sizeof matrix);
    return matrix;
  }

  void decode(std::size_t packet, bool only_if_reference, const UseFrame& use) override {
    track_.decoder().skip_frame = only_if_reference ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    send(track_.packets()[packet].get(), use);
  }

  void drain(const UseFrame& use) override { send(nullptr, use); }

  std::vector<Frame> first_frames(std::size_t count) override {
    std::vector<Frame> frames;
    const auto keep = [&](const AVFrame& frame) { frames.push_back(described(frame)); };
    for (auto packet = track_.packets().begin(); frames.size() < count && packet != track_.packets().end();
         ++packet)
      track_.decode(packet->get(), keep);
    frames.size() < count ? track_.decode(nullptr, keep) : track_.restart();
    return frames;
  }

  bool may_reorder() override { return track_.decoder().has_b_frames > 0; }
  std::string take_complaint() override { return track_.take_complaint(); }

  void convert_frame(const Rows& target) override {
    const AVFrame& frame = *frame_;
    const std::array<int, 5> kind{frame.width, frame.height, frame.format, frame.colorspace,
                                  frame.color_range};
    if (!converter_ || kind != converted_kind_) open_scaler(frame, target);
    converted_kind_ = kind;
    const std::array<std::uint8_t*, 4> planes{target.data};
    const std::array<int, 4> strides{static_cast<int>(target.stride)};
    if (library().sws_scale(converter_.get(), frame.data, frame.linesize, 0, frame.height, planes.data(),
                            strides.data()) < 0)
      track_.refuse("its pixel format cannot be converted");
  }

 private:
  void send(const AVPacket* packet, const UseFrame& use) {
    track_.decode(packet, [&](const AVFrame& frame) {
      frame_ = &frame;
      if (frame.pts != hidden_timestamp) use(described(frame));
    });
  }

  void open_scaler(const AVFrame& frame, const Rows& target) {
    const Library& calls = library();
    converter_ = {calls.sws_alloc_context(), calls.sws_freeContext};
    if (!converter_) throw std::bad_alloc();
    const auto set = [&](const char* option, int value) {
      calls.av_opt_set_int(converter_.get(), option, value, 0);
    };
    set("srcw", frame.width);
    set("srch", frame.height);
    set("src_format", frame.format);
    set("dstw", target.width);
    set("dsth", target.height);
    set("dst_format", target.channels == 1   ? (target.is_deep ? AV_PIX_FMT_GRAY16 : AV_PIX_FMT_GRAY8)
                      : target.channels == 3 ? (target.is_deep ? AV_PIX_FMT_RGB48 : AV_PIX_FMT_RGB24)
                                             : (target.is_deep ? AV_PIX_FMT_RGBA64 : AV_PIX_FMT_RGBA));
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

  Track track_;
  std::vector<Packet> packets_;
  const AVFrame* frame_ = nullptr;
  Owned<SwsContext> converter_{nullptr, nullptr};
  std::array<int, 5> converted_kind_{};  // What `converter_` was made for.
};

}  // namespace

std::unique_ptr<VideoTrack> open_video_track(std::string_view file, const DecodeContext& context) {
  auto track = std::make_unique<OpenVideoTrack>(file, context);
  return track->exists() ? std::move(track) : nullptr;
}

}  // namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE
