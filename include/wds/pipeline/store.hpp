#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace wds {

/// Keys and values that all ranks of a job see, as in the store of a c10d process group. Through it the
/// ranks' loaders check that they run the same epochs. Its calls never wait for another rank, and throw
/// `GroupError` if the store cannot be reached.
class Store {
 public:
  virtual ~Store() = default;

  /// Sets a key unless it has a value, and returns the value that it has then.
  virtual std::string set_if_absent(const std::string& key, const std::string& value) = 0;

  /// Adds to a counter, which starts at 0, and returns its new value.
  virtual std::int64_t add(const std::string& key, std::int64_t amount) = 0;

  /// Whether its keys belong to one epoch of one loader. Otherwise the ranks match their epochs by counting
  /// them.
  virtual bool is_for_one_epoch() const { return false; }

  /// How long a rank waits for the others.
  virtual std::chrono::milliseconds timeout() const = 0;
};

}  // namespace wds
