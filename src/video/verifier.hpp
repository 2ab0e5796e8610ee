#pragma once

#include "wds/codec/decoder.hpp"

namespace wds::video {

/// For `wds check`: decodes all frames and the sound of a video field, and keeps none.
Decoder verifier();

}  // namespace wds::video
