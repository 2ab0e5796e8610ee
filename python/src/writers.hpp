#pragma once

#include "values/arguments.hpp"
#include "wds/codec/encoder.hpp"

namespace wds::python {

/// The encoders for pictures and sound, by the argument "jpeg_quality".
std::vector<Encoder> all_encoders(const Arguments& given);

/// A dict with a "__key__", as a writer takes it.
Sample storable_sample(const nb::dict& dict);

}  // namespace wds::python
