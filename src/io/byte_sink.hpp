#pragma once

#include <string_view>

#include "wds/core/error.hpp"

namespace wds {

/// Something has that name already, and overwriting was not asked for.
class NameTaken : public IoError {
 public:
  using IoError::IoError;
};

/// Where a shard is written. Nothing looks finished until `commit` returns. Failures are `IoError`s.
class ByteSink {
 public:
  virtual ~ByteSink() = default;
  virtual void write(std::string_view bytes) = 0;
  virtual void commit() = 0;
};

}  // namespace wds
