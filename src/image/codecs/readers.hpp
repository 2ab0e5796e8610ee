#pragma once

#include "core/support_list.hpp"

/// For `format_support`. Each is defined beside its decoder, and throws if its library is missing.
namespace wds::image {

Reader avif_reader();
Reader tiff_reader();

/// The library behind `decode_other_format`, for the format with that extension.
Reader other_reader(const std::string& extension);

}  // namespace wds::image
