#pragma once

#include <string_view>
#include <vector>

/// FFmpeg and libsndfile play many cut files as far as they go, and say nothing.
namespace wds {

/// Whether the header or the packets of a sound or video file show that its end is missing. It knows RIFF,
/// RF64, Wave64, AIFF, AU, ASF, Ogg and MPEG-TS.
bool is_cut_short(std::string_view file);

/// The pages with which an Ogg file starts. Only the last can be incomplete.
std::vector<std::string_view> ogg_pages(std::string_view file);

}  // namespace wds
