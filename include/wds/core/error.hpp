#pragma once

#include <stdexcept>

namespace wds {

/// The base of every exception that the library throws. Messages name the place, the cause and the way on.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The call or the pipeline is wrong, whatever the data. Never skipped.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// Bytes could not be fetched or stored.
class IoError : public Error {
 public:
  using Error::Error;
};

/// The file or object does not exist, or the server refuses to say whether it does.
class NotFoundError : public IoError {
 public:
  using IoError::IoError;
};

/// This machine has run out of memory, disk space, threads or file descriptors. Never skipped.
class ResourceError : public IoError {
 public:
  using IoError::IoError;
};

/// The bytes arrived, but they are damaged or not what was asked for.
class DataError : public Error {
 public:
  using Error::Error;
};

/// A function of the user's threw an exception that is not the library's, which is nested in this one. It is
/// taken for a bug, and skipped only if `LoaderOptions::skip_exceptions` says so.
class FunctionError : public DataError {
 public:
  using DataError::DataError;
};

/// Another rank failed, stopped answering or runs a different job.
class GroupError : public Error {
 public:
  using Error::Error;
};

}  // namespace wds
