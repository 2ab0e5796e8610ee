#include "ffmpeg/versioned/track.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "codec/cut_files.hpp"
#include "core/cancel.hpp"
#include "core/text.hpp"
#include "ffmpeg/backend.hpp"
#include "wds/core/error.hpp"

namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE {
namespace {

template <class T>
Owned<T> owned(T* made, std::type_identity_t<void (*)(T*)> release) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, release};
}

/// Playlists and scripts stand for other files or addresses.
bool refers_to_others(const AVInputFormat& format) {
  constexpr std::array<std::string_view, 10> names{"concat", "hls",    "dash",     "imf",         "sdp",
                                                   "rtp",    "vobsub", "avisynth", "vapoursynth", "mlv"};
  return (format.flags & AVFMT_NOFILE) != 0 || std::ranges::count(names, format.name) > 0;
}

}  // namespace

Track::Track(std::string_view file, AVMediaType type, const DecodeContext& context)
    : file_(file), type_(type), context_(context) {
  if (is_cut_short(file)) refuse("its end is missing");
  open_demuxer();
  choose_stream();
  if (!exists()) return;
  read_packets();
  open_decoder();
}

std::string Track::damage(const std::string& cause) const {
  return cat(type_ == AVMEDIA_TYPE_VIDEO ? "the video" : "the sound", " is damaged or truncated (",
             printable(cause), "); replace it");
}

void Track::refuse(const std::string& cause) const { throw DataError(damage(cause)); }

void Track::require(int result) const {
  if (result >= 0) return;
  throw_if_stopped(context_.stop);
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  calls_.av_strerror(result, text.data(), text.size());
  refuse(log_.first_error.empty() ? text.data() : log_.first_error);
}

void Track::open_demuxer() {
  const auto read = [](void* track, std::uint8_t* out, int size) {
    Track& self = *static_cast<Track*>(track);
    if (self.context_.stop.stop_requested()) return AVERROR_EXIT;
    const std::size_t got =
        self.file_.copy(reinterpret_cast<char*>(out), size, std::min(self.at_, self.file_.size()));
    self.at_ += got;
    return got > 0 ? static_cast<int>(got) : AVERROR_EOF;
  };
  const auto seek = [](void* track, std::int64_t offset, int whence) -> std::int64_t {
    Track& self = *static_cast<Track*>(track);
    const auto size = static_cast<std::int64_t>(self.file_.size());
    if ((whence & AVSEEK_SIZE) != 0) return size;
    const std::int64_t target = (whence & ~AVSEEK_FORCE) == SEEK_END ? size + offset : offset;
    if (target < 0) return AVERROR(EINVAL);
    self.at_ = static_cast<std::size_t>(target);
    return target;
  };
  constexpr int buffer_size = 1 << 15;
  auto* buffer = static_cast<unsigned char*>(calls_.av_malloc(buffer_size));
  input_ = owned(calls_.avio_alloc_context(buffer, buffer_size, 0, this, read, nullptr, seek),
                 [](AVIOContext* input) {
                   library().av_free(input->buffer);
                   library().avio_context_free(&input);
                 });

  std::conditional_t<LIBAVFORMAT_VERSION_MAJOR >= 59, const AVInputFormat, AVInputFormat>* format = nullptr;
  if (calls_.av_probe_input_buffer2(input_.get(), &format, "", nullptr, 0, 0) < 0 ||
      refers_to_others(*format)) {
    throw_if_stopped(context_.stop);
    throw DataError(cat("not ", type_ == AVMEDIA_TYPE_VIDEO ? "a video" : "sound",
                        " in a known format (it starts with ", quote(file_.substr(0, 12)),
                        "), or its header is damaged; replace it"));
  }
  AVFormatContext* demuxer = calls_.avformat_alloc_context();
  if (demuxer == nullptr) throw std::bad_alloc();
  demuxer->pb = input_.get();
  demuxer->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  AVDictionary* options = nullptr;
  calls_.av_dict_set(&options, "protocol_whitelist", "none", 0);
  const int opened = calls_.avformat_open_input(&demuxer, "", format, &options);
  calls_.av_dict_free(&options);
  require(opened);
  demuxer_ = owned(demuxer, [](AVFormatContext* open) { library().avformat_close_input(&open); });
}

void Track::choose_stream() {
  // Looking into the packets means decoding some, so it is left to the formats whose header says too little.
  const auto is_unknown = [](const AVStream* stream) {
    return stream->codecpar->codec_id == AV_CODEC_ID_NONE;
  };
  if ((demuxer_->ctx_flags & AVFMTCTX_NOHEADER) != 0 ||
      (demuxer_->nb_streams == 1 && is_unknown(demuxer_->streams[0])))
    require(calls_.avformat_find_stream_info(demuxer_.get(), nullptr));
  const auto is_default = [](const AVStream* stream) {
    return (stream->disposition & AV_DISPOSITION_DEFAULT) != 0;
  };
  const std::span streams(demuxer_->streams, demuxer_->nb_streams);
  for (const AVStream* stream : streams) {
    if (stream->codecpar->codec_type != type_ || (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0)
      continue;
    if (stream_ == nullptr || (is_default(stream) && !is_default(stream_))) stream_ = stream;
  }
}

// The other tracks' packets are read too, since the cut may lie in one of them.
void Track::read_packets() {
  log_.first_error.clear();
  while (true) {
    Owned<AVPacket> packet =
        owned(calls_.av_packet_alloc(), [](AVPacket* own) { library().av_packet_free(&own); });
    const int result = calls_.av_read_frame(demuxer_.get(), packet.get());
    if (result == AVERROR_EOF) break;
    require(result);
    // Formats without packets of their own are read in blocks, of which the last is short.
    if ((packet->flags & AV_PKT_FLAG_CORRUPT) != 0 && (stream_->nb_frames > 0 || type_ == AVMEDIA_TYPE_VIDEO))
      refuse("a packet is incomplete");
    if (packet->stream_index == stream_->index && packet->size > 0) packets_.push_back(std::move(packet));
  }
  throw_if_stopped(context_.stop);
  if (!log_.first_error.empty()) refuse(log_.first_error);  // Some demuxers report a cut only there.
}

void Track::open_decoder() {
  const AVCodecParameters& parameters = *stream_->codecpar;
  const AVCodec* codec = calls_.software_decoder(parameters.codec_id);
  if (codec == nullptr)
    throw DataError(lacks_decoder(cat("the codec ", calls_.avcodec_get_name(parameters.codec_id))));
  decoder_ = owned(calls_.avcodec_alloc_context3(codec),
                   [](AVCodecContext* own) { library().avcodec_free_context(&own); });
  frame_ = owned(calls_.av_frame_alloc(), [](AVFrame* own) { library().av_frame_free(&own); });
  require(calls_.avcodec_parameters_to_context(decoder_.get(), &parameters));
  decoder_->pkt_timebase = stream_->time_base;
  decoder_->thread_count = 1;  // The loader's pool runs several files at once.
  decoder_->max_pixels = static_cast<std::int64_t>(std::min<std::uint64_t>(context_.limits.pixels, INT_MAX));
  // Otherwise it would paint over damage. H.264 marks such frames, and would also fail after a harmless seek.
  if (parameters.codec_id != AV_CODEC_ID_H264) decoder_->err_recognition |= AV_EF_EXPLODE;
  if (static_cast<std::int64_t>(parameters.width) * parameters.height > decoder_->max_pixels) {
    throw DataError(cat("a frame of ", parameters.width, " x ", parameters.height, " is past the limit of ",
                        context_.limits.pixels, " pixels; raise limits.pixels"));
  }
  require(calls_.avcodec_open2(decoder_.get(), codec, nullptr));
}

void Track::decode(const AVPacket* packet, const std::function<void(const AVFrame&)>& use) {
  throw_if_stopped(context_.stop);
  log_.first_error.clear();
  require(calls_.avcodec_send_packet(decoder_.get(), packet));
  while (true) {
    const int result = calls_.avcodec_receive_frame(decoder_.get(), frame_.get());
    if (result == AVERROR(EAGAIN) || result == AVERROR_EOF) break;
    require(result);
    if (frame_->decode_error_flags != 0 || (frame_->flags & AV_FRAME_FLAG_CORRUPT) != 0)
      refuse("a frame has errors");
    use(*frame_);
  }
  // H.264 says this whenever it starts in an open group of pictures.
  if (first_complaint_.empty() && !log_.first_error.starts_with("mmco:")) first_complaint_ = log_.first_error;
  if (packet == nullptr) restart();
}

}  // namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE
