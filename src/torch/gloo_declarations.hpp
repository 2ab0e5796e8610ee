#pragma once

// conda-forge's libtorch holds a working ProcessGroupGloo, but not the headers of Gloo that its declaration
// includes. That class keeps only pointers to Gloo's objects, so these names are enough to construct it.
// Nothing here is ever called or instantiated: all code that touches Gloo is inside libtorch.

#include <chrono>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): Gloo's names
namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
  std::chrono::milliseconds getTimeout() const;
};

namespace transport {
class Device;
class UnboundBuffer;
}  // namespace transport

namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous

}  // namespace gloo
// NOLINTEND(readability-identifier-naming)
