#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "wds/core/warning.hpp"

/// Files, processes and the environment.
namespace test {

/// A folder that is deleted with all that is in it.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

  /// Writes a file, and the folders on the way to it, and returns its path.
  std::string write(const std::string& name, std::string_view content) const;

  /// The names in a subfolder, sorted.
  std::vector<std::string> names(const std::string& subfolder = "") const;

 private:
  std::string path_;
};

std::string read_file(const std::string& path);

using Variables = std::map<std::string, std::string>;

/// Sets environment variables for a while.
class Environment {
 public:
  explicit Environment(const Variables& variables);
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment();

 private:
  std::map<std::string, std::optional<std::string>> before_;
};

struct Outcome {
  int status = 0;  ///< The exit status, or 128 plus the signal.
  std::string out;
  std::string err;
};

/// A child process, which is killed if it is still running at the end.
class Process {
 public:
  explicit Process(const std::vector<std::string>& command, const Variables& variables = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  Outcome wait();

 private:
  TempFolder output_;
  pid_t id_ = 0;
};

Outcome run(const std::vector<std::string>& command, const Variables& variables = {});

/// Runs a shell script in a folder, and returns its output. Throws if it fails.
std::string shell(const TempFolder& folder, const std::string& script);

/// The path of one of the project's programs.
std::string program(const std::string& name);

/// The path of a program from conda-forge, for tests tagged [conda].
std::string conda_program(const std::string& name);

/// Polls for up to a minute, and says whether the condition came true.
bool eventually(const std::function<bool()>& condition);

std::size_t open_descriptors();
std::size_t running_threads();

/// Bytes that this process has read from files so far.
std::uint64_t bytes_read();

/// Collects the library's warnings.
class Warnings {
 public:
  Warnings();
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings() { wds::set_warning_sink(before_); }

  std::string text();

 private:
  std::mutex mutex_;
  std::string text_;
  wds::WarningSink before_;
};

}  // namespace test
