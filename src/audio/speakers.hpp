#pragma once

#include <sndfile.h>

#include "codec/sound.hpp"

namespace wds::audio {

/// The speaker of each channel in the order in which libsndfile gives them. Empty if the file does not say.
std::vector<Speaker> speakers_in(std::string_view file, SNDFILE* open, const SF_INFO& info);

/// Puts the channels in the order of their speakers, which is that of WAV, FLAC and FFmpeg.
Sound in_speaker_order(Sound sound);

}  // namespace wds::audio
