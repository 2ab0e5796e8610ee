#include "support/system.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "core/text.hpp"

namespace test {

namespace fs = std::filesystem;

TempFolder::TempFolder() : path_(fs::temp_directory_path() / "wds-test-XXXXXX") {
  if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make a temporary folder");
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string TempFolder::write(const std::string& name, std::string_view content) const {
  std::string file = *this / name;
  fs::create_directories(fs::path(file).parent_path());
  std::ofstream(file, std::ios::binary) << content;
  return file;
}

std::vector<std::string> TempFolder::names(const std::string& subfolder) const {
  std::vector<std::string> found;
  for (const auto& entry : fs::directory_iterator(*this / subfolder))
    found.push_back(entry.path().filename());
  std::sort(found.begin(), found.end());
  return found;
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

Environment::Environment(const Variables& variables) {
  for (const auto& [name, value] : variables) {
    before_[name] = wds::environment(name);
    ::setenv(name.c_str(), value.c_str(), 1);
  }
}

Environment::~Environment() {
  for (const auto& [name, value] : before_)
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
}

Process::Process(const std::vector<std::string>& command, const Variables& variables) {
  std::vector<std::string> words{"env"};
  for (const auto& [name, value] : variables) words.push_back(wds::cat(name, "=", value));
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> arguments(words.size() + 1);
  std::transform(words.begin(), words.end(), arguments.begin(),
                 [](std::string& word) { return word.data(); });

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&files, 1, (output_ / "out").c_str(), O_WRONLY | O_CREAT, 0600);
  ::posix_spawn_file_actions_addopen(&files, 2, (output_ / "err").c_str(), O_WRONLY | O_CREAT, 0600);
  const int failure = ::posix_spawnp(&id_, "env", &files, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&files);
  if (failure != 0) throw std::runtime_error("cannot start " + command[0]);
}

Process::~Process() {
  if (id_ == 0) return;
  signal(SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const {
  if (id_ != 0) ::kill(id_, number);
}

Outcome Process::wait() {
  int status = 0;
  ::waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(output_ / "out"),
          read_file(output_ / "err")};
}

Outcome run(const std::vector<std::string>& command, const Variables& variables) {
  return Process(command, variables).wait();
}

std::string shell(const TempFolder& folder, const std::string& script) {
  const Outcome outcome = run({"sh", "-ec", "cd \"$0\"; " + script, folder.path()});
  if (outcome.status != 0)
    throw std::runtime_error(wds::cat("the script failed: ", script, "\n", outcome.err));
  return outcome.out;
}

std::string program(const std::string& name) { return WDS_BINARY_DIR "/" + name; }

std::string conda_program(const std::string& name) {
  return wds::environment("WDS_TEST_CONDA").value() + "/bin/" + name;
}

bool eventually(const std::function<bool()>& condition) {
  for (int tries = 0; tries < 12'000; ++tries) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

std::size_t open_descriptors() {
  return static_cast<std::size_t>(std::distance(fs::directory_iterator("/proc/self/fd"), {}));
}

std::size_t running_threads() {
  return static_cast<std::size_t>(std::distance(fs::directory_iterator("/proc/self/task"), {}));
}

std::uint64_t bytes_read() {
  std::string label;
  std::uint64_t bytes = 0;
  if (!(std::ifstream("/proc/self/io") >> label >> bytes))
    throw std::runtime_error("this kernel does not count reads");
  return bytes;
}

Warnings::Warnings()
    : before_(wds::set_warning_sink([this](const std::string& message) {
        const std::scoped_lock lock(mutex_);
        text_ += message + "\n";
      })) {}

std::string Warnings::text() {
  const std::scoped_lock lock(mutex_);
  return text_;
}

}  // namespace test
