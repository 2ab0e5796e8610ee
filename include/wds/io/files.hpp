#pragma once

#include <filesystem>
#include <string_view>

namespace wds {

/// Creates or replaces a file so that a reader, a full disk or a kill leaves all of the old content or all
/// of the new. Throws `IoError`.
void write_atomically(const std::filesystem::path& path, std::string_view content);

}  // namespace wds
