#include "io/local/private_files.hpp"

#include <sys/stat.h>

#include "io/local/atomic_file.hpp"

namespace wds {

void create_private_folders(const std::filesystem::path& folder) {
  std::filesystem::path made;
  for (const std::filesystem::path& part : folder) ::mkdir((made /= part).c_str(), 0700);
}

void write_private_file(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path, true, private_file_mode);
  file.write(content);
  file.commit();
}

}  // namespace wds
