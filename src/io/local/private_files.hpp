#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string_view>

/// A cache holds what took credentials to fetch, so only its owner may read what we put there.
namespace wds {

inline constexpr mode_t private_file_mode = 0600;

/// Makes a folder and its missing parents. Those that exist keep their permissions. A failure is left for the
/// write that follows to report.
void create_private_folders(const std::filesystem::path& folder);

/// As `write_atomically`.
void write_private_file(const std::filesystem::path& path, std::string_view content);

}  // namespace wds
