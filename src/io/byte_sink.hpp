#pragma once

#include <string_view>

namespace wds {

/// Where a shard is written. Nothing looks finished until `commit` returns. Failures are `IoError`s.
class ByteSink {
 public:
  virtual ~ByteSink() = default;
  virtual void write(std::string_view bytes) = 0;
  virtual void commit() = 0;
};

}  // namespace wds
