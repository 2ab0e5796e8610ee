#pragma once

#include <string_view>
#include <vector>

#include "wds/core/sample.hpp"

namespace wds {

/// Gives a field one type in all samples of a batch, where its values differ only as those of one column of
/// JSON or of a table do. Otherwise it changes nothing.
///
/// - Whole numbers become real beside real ones, and so do arrays of int64 beside arrays of float64.
/// - Beside an integer that int64 cannot hold, all become JSON, which a batch lists.
/// - The numbers in an `id` become texts beside texts.
void convert_to_common_type(std::vector<Sample>& samples, std::string_view field);

}  // namespace wds
