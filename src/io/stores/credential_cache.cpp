#include "io/stores/credential_cache.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

using WallClock = std::chrono::system_clock;

struct HeldCredentials {
  S3Keys keys;
  WallClock::time_point renewal{};
  WallClock::time_point expiry{};
  bool is_being_fetched = false;
};

struct CredentialTable {
  pid_t process = ::getpid();
  const CredentialTable* parents = nullptr;  // Keeps it from looking leaked.
  std::mutex mutex;
  std::condition_variable_any fetched;
  std::map<std::string, HeldCredentials> by_source;
};

/// A forked child starts afresh, since one of its parent's threads may have held the lock.
CredentialTable& credential_table() {
  static std::atomic<CredentialTable*> current = nullptr;
  CredentialTable* table = current;
  if (table != nullptr && table->process == ::getpid()) return *table;
  auto own = std::make_unique<CredentialTable>();
  own->parents = table;
  return current.compare_exchange_strong(table, own.get()) ? *own.release() : *table;
}

HeldCredentials to_hold(const Credentials& fresh) {
  if (!fresh.expiry) return {fresh.keys, WallClock::time_point::max(), WallClock::time_point::max()};
  const auto margin =
      std::min<WallClock::duration>(std::chrono::minutes(5), (*fresh.expiry - WallClock::now()) / 2);
  return {fresh.keys, *fresh.expiry - margin, *fresh.expiry};
}

}  // namespace

S3Keys cached_credentials(const std::string& source, const std::function<Credentials()>& fetch,
                          const std::stop_token& stop) {
  CredentialTable& table = credential_table();
  std::unique_lock lock(table.mutex);
  HeldCredentials& held = table.by_source[source];
  const auto is_valid = [&] { return WallClock::now() < held.expiry; };
  table.fetched.wait(lock, stop, [&] { return !held.is_being_fetched || is_valid(); });
  throw_if_stopped(stop);
  if (held.is_being_fetched || (is_valid() && WallClock::now() < held.renewal)) return held.keys;

  held.is_being_fetched = true;
  const auto end_fetch = [&] {
    lock.lock();
    held.is_being_fetched = false;
    table.fetched.notify_all();
  };
  lock.unlock();
  try {
    const Credentials fresh = fetch();
    end_fetch();
    held = to_hold(fresh);
    return fresh.keys;
  } catch (const IoError& error) {
    end_fetch();
    if (!is_valid()) throw;
    held.renewal = WallClock::now() + std::chrono::seconds(30);
    S3Keys keys = held.keys;
    lock.unlock();
    warn(cat("going on with credentials that expire soon: ", error.what()));
    return keys;
  } catch (...) {
    end_fetch();
    throw;
  }
}

void forget_credentials(const std::string& secret) {
  CredentialTable& table = credential_table();
  const std::scoped_lock lock(table.mutex);
  for (auto& [source, held] : table.by_source) {
    if (held.keys.secret == secret) held.expiry = {};
  }
}

bool may_ask_metadata(const IoOptions& options) {
  return options.cloud_metadata || environment("WDS_CLOUD_METADATA") == "1";
}

}  // namespace wds
