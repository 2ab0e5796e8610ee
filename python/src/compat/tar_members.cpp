// Reads and writes a tar member by member, as the stages of `libwds.compat` do.

#include <future>
#include <mutex>

#include "core/fork.hpp"
#include "format/tar/archive_writer.hpp"
#include "format/tar/hard_links.hpp"
#include "io/local/file_source.hpp"
#include "io/url.hpp"
#include "module.hpp"
#include "values/arguments.hpp"
#include "wds/core/error.hpp"

namespace wds::python {
namespace {

/// A file of a tar. One that is costly to read comes without its data, since Python may not want it.
struct TarFile {
  std::string name;
  std::optional<Bytes> data;
};

/// Reads a tar a chunk at a time, which makes the change of threads cheap.
class ChunkReader {
 public:
  enum class End { of_chunk, before_costly_file, of_tar };

  ChunkReader(const Arguments& given, std::stop_token stop)
      : opener_(io_options_from(given.nested("io")), std::move(stop)),
        tar_(opener_, given.text("url"), given.get<bool>("allow_missing_end_marker")),
        defers_large_files_(given.get<bool>("defer_large_files")) {}

  End read_chunk() {
    constexpr std::size_t most_files = 1024;
    constexpr std::size_t most_bytes = std::size_t{2} << 20U;
    for (std::size_t files = 0, bytes = 0; files < most_files && bytes < most_bytes; ++files) {
      if (!advance()) return End::of_tar;
      const bool is_costly =
          member_->kind != Kind::file || (defers_large_files_ && member_->size > most_bytes);
      TarFile file{member_->name, is_costly ? std::nullopt : read_data()};
      bytes += member_->size;
      const std::scoped_lock lock(mutex_);
      files_.push_back(std::move(file));
      if (is_costly) return End::before_costly_file;
    }
    return End::of_chunk;
  }

  /// The files so far. It may be called while a chunk is being read.
  std::vector<TarFile> take_files() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(files_, {});
  }

  /// The data of the current file. Nothing for a link that cannot be followed.
  std::optional<Bytes> read_data() {
    if (const std::uint64_t limit = opener_.options().limits.member_bytes; member_->size > limit)
      tar_.fail(cat(quote(member_->name), " is larger than the limit of ", limit, " bytes; split it"));
    if (member_->kind == Kind::file) return tar_.read();
    if (member_->kind == Kind::symbolic_link || !can_reopen(tar_.url()) || !opener_.options().schemes.empty())
      return std::nullopt;
    if (!links_) links_ = std::make_unique<HardLinks>(opener_, tar_.url());
    return links_->read(member_->target, tar_.offset());
  }

  /// After a failure, the name of the file that could not be read, if its header was whole.
  std::string current_name() const { return member_ != nullptr ? member_->name : ""; }

 private:
  using Kind = TarReader::Member::Kind;

  bool advance() {
    member_ = nullptr;
    while (const TarReader::Member* next = tar_.next()) {
      if (next->kind == Kind::other) continue;
      member_ = next;
      return true;
    }
    return false;
  }

  Opener opener_;
  TarReader tar_;
  bool defers_large_files_;
  const TarReader::Member* member_ = nullptr;
  std::unique_ptr<HardLinks> links_;
  std::mutex mutex_;
  std::vector<TarFile> files_;
};

/// Reads the next chunk on another thread while Python works on this one. A Python stream is read on the
/// caller's thread instead, since it may belong to that.
class MemberReader {
 public:
  explicit MemberReader(nb::handle given)
      : state_(std::make_shared<State>(Arguments(given))),
        launch_(Arguments(given).get<bool>("read_ahead") ? std::launch::async : std::launch::deferred) {}
  MemberReader(const MemberReader&) = delete;
  MemberReader& operator=(const MemberReader&) = delete;
  ~MemberReader() {
    if (forks_ == fork_count()) {
      state_->stop.request_stop();
      finish_soon([state = std::move(state_)] {});
    } else {  // Its thread and its connections are the parent's.
      [[maybe_unused]] const auto* abandoned = new (std::nothrow) std::shared_ptr(state_);
    }
  }

  /// The next files, as dicts with "fname", "data" and the labels. At the end there are none.
  nb::list take(const nb::dict& labels) {
    if (forks_ != fork_count())
      throw UsageError(
          "this shard was opened before a fork; start the iteration in the process that uses it");
    const nb::str name_key("fname");
    const nb::str data_key("data");
    nb::list dicts;
    for (const auto& [name, data] : next_files()) {
      nb::dict file;
      file[name_key] = to_str(name);
      file[data_key] = bytes_or_none(data);
      file.update(labels);
      dicts.append(file);
    }
    return dicts;
  }

  /// The data of the last file that was taken without any, or None if it is a link that leads nowhere.
  nb::object read_deferred() {
    std::optional<Bytes> data;
    const auto read = [&] { data = state_->reader.read_data(); };
    launch_ == std::launch::async ? run_interruptibly(read, state_->stop) : read();
    return bytes_or_none(data);
  }

  nb::str damaged_member() const {
    return to_str(state_->chunk.valid() ? "" : state_->reader.current_name());
  }

 private:
  using End = ChunkReader::End;

  struct State {
    explicit State(const Arguments& given) : reader(given, stop.get_token()) {}
    std::stop_source stop;
    ChunkReader reader;
    std::future<End> chunk;  // It is last, so that its thread ends before the reader does.
  };

  static nb::object bytes_or_none(const std::optional<Bytes>& data) {
    return data ? nb::object(nb::bytes(data->data(), data->size())) : nb::none();
  }

  void start_chunk() {
    state_->chunk = std::async(launch_, [&reader = state_->reader] { return reader.read_chunk(); });
  }

  // A source that stalls in the middle of a chunk does not hold back the files before the stall.
  std::vector<TarFile> next_files() {
    std::vector<TarFile> files;
    while (files.empty() && end_ != End::of_tar) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      const Unlocked unlocked;
      if (!state_->chunk.valid()) start_chunk();
      const bool is_read = state_->chunk.wait_for(between_signal_checks) != std::future_status::timeout;
      if (is_read) end_chunk();
      files = state_->reader.take_files();
      if (!is_read && !files.empty() && !files.back().data) end_chunk();  // It has only just ended.
      if (is_read && end_ == End::of_chunk) start_chunk();
    }
    if (files.empty() && failure_) std::rethrow_exception(failure_);
    return files;
  }

  void end_chunk() {
    try {
      end_ = state_->chunk.get();
    } catch (...) {
      failure_ = std::current_exception();
      end_ = End::of_tar;
    }
  }

  std::shared_ptr<State> state_;
  std::launch launch_;
  End end_ = End::of_chunk;
  std::exception_ptr failure_;
  unsigned forks_ = fork_count();
};

/// Makes a tar's bytes, and leaves it to Python to store them. Each call returns those that are ready.
class MemberWriter {
 public:
  explicit MemberWriter(const Arguments& given)
      : attributes_{given.text("user"), given.text("group"), given.get<unsigned>("mode")},
        tar_(ArchiveWriter::Format::tar, given.text("compression"),
             [this](std::string_view bytes) { ready_ += bytes; }) {}

  nb::bytes add(nb::handle name, const nb::bytes& data, std::int64_t mtime) {
    attributes_.mtime = mtime;
    tar_.add(text_of(name), {data.c_str(), data.size()}, attributes_);
    return take_ready();
  }

  nb::bytes close() {
    tar_.close();
    return take_ready();
  }

 private:
  nb::bytes take_ready() {
    nb::bytes bytes(ready_.data(), ready_.size());
    ready_.clear();
    return bytes;
  }

  std::string ready_;
  MemberAttributes attributes_;
  ArchiveWriter tar_;
};

}  // namespace

void bind_tar_members(nb::module_& module) {
  nb::class_<MemberReader>(module, "MemberReader")
      .def(nb::init<nb::handle>())
      .def("take", &MemberReader::take)
      .def("read_deferred", &MemberReader::read_deferred)
      .def("damaged_member", &MemberReader::damaged_member);
  nb::class_<MemberWriter>(module, "MemberWriter")
      .def("__init__",
           [](MemberWriter* self, nb::handle given) { new (self) MemberWriter(Arguments(given)); })
      .def("add", &MemberWriter::add)
      .def("close", &MemberWriter::close);
}

}  // namespace wds::python
