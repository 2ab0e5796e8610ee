#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/channel_layout.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libswresample/swresample.h>
#include <libswscale/swscale.h>
}

#include <string>
#include <vector>

#include "core/shared_library.hpp"

// The code in this folder is compiled once for each major version. It uses only the functions and fields that
// the first release of that version had, so the headers may be of a later minor version than the library.
//
// FFmpeg's types have the same names in all those copies. So templates get only pointers and references to
// them, which makes it harmless that the linker keeps one instance for all.
namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE {

/// The functions of FFmpeg that are used.
struct Library {
  /// Null if there is none. FFmpeg's own choice may be a decoder that needs a graphics card.
  const AVCodec* software_decoder(AVCodecID id) const;

  SharedLibrary util;
  SharedLibrary resample;
  SharedLibrary scale;
  SharedLibrary codec;
  SharedLibrary format;

  WDS_FUNCTION(util, av_version_info);
  WDS_FUNCTION(util, av_malloc);
  WDS_FUNCTION(util, av_free);
  WDS_FUNCTION(util, av_strerror);
  WDS_FUNCTION(util, av_dict_set);
  WDS_FUNCTION(util, av_dict_free);
  WDS_FUNCTION(util, av_opt_set_int);
  WDS_FUNCTION(util, av_pix_fmt_desc_get);
  WDS_FUNCTION(util, av_frame_alloc);
  WDS_FUNCTION(util, av_frame_free);
  WDS_FUNCTION(util, av_log_set_callback);
  WDS_FUNCTION(util, av_log_default_callback);
#if LIBAVCODEC_VERSION_MAJOR >= 60
  WDS_FUNCTION(util, av_channel_layout_default);
  WDS_FUNCTION(util, av_channel_layout_from_mask);
  WDS_FUNCTION(util, av_channel_layout_channel_from_index);
  WDS_FUNCTION(resample, swr_alloc_set_opts2);
#else
  WDS_FUNCTION(util, av_get_default_channel_layout);
  WDS_FUNCTION(resample, swr_alloc_set_opts);
#endif
  WDS_FUNCTION(resample, swr_init);
  WDS_FUNCTION(resample, swr_convert);
  WDS_FUNCTION(resample, swr_free);
  WDS_FUNCTION(scale, sws_alloc_context);
  WDS_FUNCTION(scale, sws_init_context);
  WDS_FUNCTION(scale, sws_getCoefficients);
  WDS_FUNCTION(scale, sws_setColorspaceDetails);
  WDS_FUNCTION(scale, sws_scale);
  WDS_FUNCTION(scale, sws_freeContext);
  WDS_FUNCTION(codec, av_packet_alloc);
  WDS_FUNCTION(codec, av_packet_free);
  WDS_FUNCTION(codec, av_codec_iterate);
  WDS_FUNCTION(codec, av_codec_is_decoder);
  WDS_FUNCTION(codec, avcodec_descriptor_get_by_name);
  WDS_FUNCTION(codec, avcodec_get_name);
  WDS_FUNCTION(codec, avcodec_alloc_context3);
  WDS_FUNCTION(codec, avcodec_parameters_to_context);
  WDS_FUNCTION(codec, avcodec_open2);
  WDS_FUNCTION(codec, avcodec_send_packet);
  WDS_FUNCTION(codec, avcodec_receive_frame);
  WDS_FUNCTION(codec, avcodec_flush_buffers);
  WDS_FUNCTION(codec, avcodec_free_context);
  WDS_FUNCTION(format, avio_alloc_context);
  WDS_FUNCTION(format, avio_context_free);
  WDS_FUNCTION(format, av_probe_input_buffer2);
  WDS_FUNCTION(format, avformat_alloc_context);
  WDS_FUNCTION(format, avformat_open_input);
  WDS_FUNCTION(format, avformat_find_stream_info);
  WDS_FUNCTION(format, avformat_close_input);
  WDS_FUNCTION(format, av_read_frame);
#if LIBAVFORMAT_VERSION_MAJOR >= 61
  WDS_FUNCTION(codec, av_packet_side_data_get);
#else
  WDS_FUNCTION(format, av_stream_get_side_data);
#endif
};

/// Looks the functions up in the files, which come in the order of the members above.
void use_library(const std::vector<SharedLibrary>& files);

/// What `use_library` has found.
const Library& library();

/// While it lives, FFmpeg prints nothing from this thread, and its errors are kept here. Other threads of the
/// program that use FFmpeg print as it does by default.
class LogCapture {
 public:
  LogCapture();
  LogCapture(const LogCapture&) = delete;
  LogCapture& operator=(const LogCapture&) = delete;
  ~LogCapture();

  std::string first_error;

 private:
  LogCapture* outer_;
};

}  // namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE
