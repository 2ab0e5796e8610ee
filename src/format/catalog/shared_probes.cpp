#include "format/catalog/shared_probes.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "io/local/private_files.hpp"
#include "io/stores/stores.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

std::int64_t milliseconds_now() noexcept {
  using std::chrono::milliseconds;
  return std::chrono::duration_cast<milliseconds>(std::chrono::system_clock::now().time_since_epoch())
      .count();
}

const std::int64_t process_start = milliseconds_now();

std::string digest_of_url(const std::string& url) { return hex(hash_of(url, 1)) + hex(hash_of(url, 2)); }

/// Waits for the rank that is searching, but not for ever, since it may be suspended. The file is open for
/// writing, without which NFS locks nothing.
Descriptor lock_search(const std::filesystem::path& path, const IoOptions& io, const std::stop_token& stop) {
  const auto deadline = std::chrono::steady_clock::now() + io.timeout * (io.retries + 1.0);
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, private_file_mode));
  while (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if ((errno != EWOULDBLOCK && errno != EINTR) || std::chrono::steady_clock::now() > deadline) return {};
    sleep_for(std::chrono::milliseconds(50), stop);
  }
  return file;
}

/// A process takes each result once. If it searches again, the files may have been corrected meanwhile.
bool is_first_use(const std::filesystem::path& path, std::int64_t written) {
  static std::mutex mutex;
  static std::map<std::filesystem::path, std::int64_t> used;
  const std::scoped_lock lock(mutex);
  return std::exchange(used[path], written) != written;
}

void remove_old_searches(const std::filesystem::path& folder) {
  std::error_code gone;
  const auto yesterday = std::filesystem::file_time_type::clock::now() - std::chrono::hours(24);
  for (const auto& entry : std::filesystem::directory_iterator(folder, gone)) {
    if (entry.last_write_time(gone) < yesterday) std::filesystem::remove(entry.path(), gone);
  }
}

}  // namespace

std::filesystem::path own_cache_folder() {
  const std::string home = environment("HOME").value_or("/nonexistent");
  return std::filesystem::path(environment("XDG_CACHE_HOME").value_or(home + "/.cache")) / "wds";
}

SharedProbes::SharedProbes(const std::string& kind, const std::vector<std::string>& urls, const IoOptions& io,
                           const std::stop_token& stop) {
  constexpr std::ptrdiff_t few = 16;
  const auto is_remote = [](const std::string& url) { return !local_path(url); };
  if (std::ranges::count_if(urls, is_remote) <= few) return;
  std::uint64_t id = hash_of(kind);
  for (const std::string& url : urls) id = hash_of(url, id);
  // The same name in a store may stand for objects at different endpoints.
  const std::string& first = *std::ranges::find_if(urls, is_remote);
  if (const auto target = io.schemes.contains(scheme_of(first)) ? std::nullopt : target_of(first, io))
    id = hash_of(target->identity(), id);

  const std::filesystem::path folder = own_cache_folder() / "sidecars";
  create_private_folders(folder);
  path_ = folder / (hex(id) + ".wds-search-1");
  if (load()) return;
  lock_ = lock_search(folder / (hex(id) + ".lock"), io, stop);
  if (load()) lock_ = Descriptor();
}

bool SharedProbes::load() try {
  constexpr std::int64_t longest_start = std::int64_t{10} * 60 * 1000;
  const nlohmann::json json = nlohmann::json::parse(read_settings(path_));
  const auto written = json.at("written").get<std::int64_t>();
  const std::int64_t now = milliseconds_now();
  if (written < process_start || std::abs(now - written) > longest_start || !is_first_use(path_, written))
    return false;
  for (const auto& [digest, count] : json.at("counts").get_ref<const nlohmann::json::object_t&>())
    findings_[digest] = count.is_null() ? Finding() : count.get<std::uint64_t>();
  return true;
} catch (const nlohmann::json::exception&) {
  findings_.clear();
  return false;
}

std::optional<SharedProbes::Finding> SharedProbes::known(const std::string& url) {
  const std::scoped_lock lock(mutex_);
  const auto found = findings_.empty() ? findings_.end() : findings_.find(digest_of_url(url));
  return found == findings_.end() ? std::nullopt : std::optional<Finding>(std::in_place, found->second);
}

void SharedProbes::note(const std::string& url, Finding finding) {
  const std::scoped_lock lock(mutex_);
  if (lock_) findings_[digest_of_url(url)] = finding;
}

void SharedProbes::publish() {
  const Descriptor held = std::move(lock_);
  if (!held) return;
  nlohmann::json counts = nlohmann::json::object();
  for (const auto& [digest, finding] : findings_)
    counts[digest] = finding ? nlohmann::json(*finding) : nlohmann::json();
  const std::int64_t now = milliseconds_now();
  is_first_use(path_, now);
  try {
    write_private_file(path_, nlohmann::json{{"written", now}, {"counts", std::move(counts)}}.dump());
  } catch (const IoError&) {  // The other ranks then search for themselves.
  }
  remove_old_searches(path_.parent_path());
}

}  // namespace wds
