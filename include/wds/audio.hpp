#pragma once

#include <vector>

#include "wds/codec/decoder.hpp"
#include "wds/codec/encoder.hpp"

/// Sound, through libsndfile. Link `wds::audio`.
namespace wds::audio {

/// Decodes wav, flac, ogg, opus, mp3, aiff and au fields, by content, to two named values: "waveform",
/// float32 from -1 to 1 with shape [channels, frames], and "rate", in frames a second.
Decoder decoder();

/// Writes such values: wav as float, flac with 24 bits, aiff and au as float.
std::vector<Encoder> encoders();

}  // namespace wds::audio
