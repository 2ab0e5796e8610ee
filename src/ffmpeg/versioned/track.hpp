#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ffmpeg/versioned/library.hpp"
#include "wds/codec/decoder.hpp"

namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// The main video or sound track of a file in memory, with its decoder. It is used on one thread.
///
/// All packets are read at the start, which is quick beside decoding them. So a file that was cut fails
/// whatever part is wanted, and the time of each frame is known exactly.
class Track {
 public:
  /// Throws `DataError` if the file is damaged or is no media file.
  Track(std::string_view file, AVMediaType type, const DecodeContext& context);

  /// Whether the file has such a track. Nothing else may be called if it has not.
  bool exists() const { return stream_ != nullptr; }

  const AVStream& stream() const { return *stream_; }
  std::string_view container() const { return demuxer_->iformat->name; }
  const std::vector<Owned<AVPacket>>& packets() const { return packets_; }
  double seconds(std::int64_t timestamp) const {
    return static_cast<double>(timestamp) * av_q2d(stream_->time_base);
  }

  /// The decoder's settings, which may be changed between packets.
  AVCodecContext& decoder() { return *decoder_; }

  /// Decodes a packet, and calls `use` for each frame that comes out. A null packet drains the decoder, which
  /// can then go on at any keyframe.
  void decode(const AVPacket* packet, const std::function<void(const AVFrame&)>& use);

  /// Forgets the frames that the decoder holds back.
  void restart() { calls_.avcodec_flush_buffers(decoder_.get()); }

  /// The first error that the decoder has logged without failing, since this was last called.
  std::string take_complaint() { return std::exchange(first_complaint_, {}); }

  /// The message for a file that is damaged in that way, which `refuse` throws.
  std::string damage(const std::string& cause) const;
  [[noreturn]] void refuse(const std::string& cause) const;

 private:
  void open_demuxer();
  void choose_stream();
  void read_packets();
  void open_decoder();
  void require(int result) const;

  const Library& calls_ = library();
  LogCapture log_;
  std::string first_complaint_;
  std::string_view file_;
  std::size_t at_ = 0;
  AVMediaType type_;
  const DecodeContext& context_;
  Owned<AVIOContext> input_{nullptr, nullptr};
  Owned<AVFormatContext> demuxer_{nullptr, nullptr};
  const AVStream* stream_ = nullptr;
  std::vector<Owned<AVPacket>> packets_;
  Owned<AVCodecContext> decoder_{nullptr, nullptr};
  Owned<AVFrame> frame_{nullptr, nullptr};
};

}  // namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE
