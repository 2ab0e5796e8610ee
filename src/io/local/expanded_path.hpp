#pragma once

#include <string>
#include <string_view>

namespace wds {

/// `path` with `$NAME`, `${NAME}` and a leading `~` or `~user` replaced, as the clients of AWS and Hugging
/// Face do for the paths in their variables. What is not known stays as it is.
std::string expanded_path(std::string_view path);

}  // namespace wds
