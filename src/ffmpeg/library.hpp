#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/opt.h>
#include <libswresample/swresample.h>
#include <libswscale/swscale.h>
}

#include <string>

#include "core/shared_library.hpp"

namespace wds::ffmpeg {

/// The functions of FFmpeg that are used.
struct Library {
  Library();

  static SharedLibrary load(const char* file);
  SharedLibrary util = load(WDS_SONAME_avutil);
  SharedLibrary resample = load(WDS_SONAME_swresample);
  SharedLibrary scale = load(WDS_SONAME_swscale);
  SharedLibrary codec = load(WDS_SONAME_avcodec);
  SharedLibrary format = load(WDS_SONAME_avformat);

  WDS_FUNCTION(util, av_malloc);
  WDS_FUNCTION(util, av_free);
  WDS_FUNCTION(util, av_strerror);
  WDS_FUNCTION(util, av_dict_set);
  WDS_FUNCTION(util, av_dict_free);
  WDS_FUNCTION(util, av_opt_set_int);
  WDS_FUNCTION(util, av_frame_alloc);
  WDS_FUNCTION(util, av_frame_free);
  WDS_FUNCTION(util, av_log_set_callback);
  WDS_FUNCTION(util, av_log_default_callback);
  WDS_FUNCTION(util, av_channel_layout_default);
  WDS_FUNCTION(resample, swr_alloc_set_opts2);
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
  WDS_FUNCTION(codec, avcodec_find_decoder);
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

/// Loads FFmpeg at the first call. Throws `UsageError` if it is not installed.
const Library& library();

/// While it lives, FFmpeg prints nothing from this thread, and its errors are kept here. Other threads of the
/// program that use FFmpeg print as before.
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

}  // namespace wds::ffmpeg
