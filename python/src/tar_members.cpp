// Reads and writes a tar member by member, as the stages of `libwds.compat` do.

#include <future>

#include "core/fork.hpp"
#include "format/archive_writer.hpp"
#include "format/hard_links.hpp"
#include "io/file_source.hpp"
#include "io/url.hpp"
#include "plan.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::python {
namespace {

/// Some consecutive files of a tar. Passing many at once makes the change of threads cheap.
struct MemberChunk {
  std::vector<std::pair<std::string, Bytes>> files;
  std::exception_ptr failure;  ///< What came after them, if the tar is damaged.
  std::string damaged_member;  ///< Its name, if the failure lies after a whole header.
  bool is_last = false;
};

class ChunkReader {
 public:
  ChunkReader(const Arguments& given, std::stop_token stop)
      : opener_(io_options_from(given.nested("io")), std::move(stop)),
        tar_(opener_, given.text("url"), given.get<bool>("allow_missing_end_marker")) {}

  MemberChunk next() {
    constexpr std::size_t most_files = 1024;
    constexpr std::size_t most_bytes = std::size_t{2} << 20U;
    // A slow source must not keep the trainer waiting for a full chunk.
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
    MemberChunk chunk;
    try {
      for (std::size_t bytes = 0; !chunk.is_last && chunk.files.size() < most_files && bytes < most_bytes;) {
        bytes += add_member(chunk);
        if (!chunk.files.empty() && std::chrono::steady_clock::now() > deadline) break;
      }
    } catch (...) {
      chunk.failure = std::current_exception();
      chunk.is_last = true;
    }
    return chunk;
  }

 private:
  using Member = TarReader::Member;

  /// Returns the bytes that it has added.
  std::size_t add_member(MemberChunk& chunk) {
    const Member* member = tar_.next();
    chunk.is_last = member == nullptr;
    if (member == nullptr || member->kind == Member::Kind::other) return 0;
    if (member->kind == Member::Kind::symbolic_link) {
      if (!std::exchange(warned_of_link_, true))
        warn(shown(tar_.url()) + ": its symbolic links hold no data and are left out; pack with 'tar -h'");
      return 0;
    }
    chunk.damaged_member = member->name;
    Bytes data = data_of(*member);
    return chunk.files.emplace_back(std::exchange(chunk.damaged_member, {}), std::move(data)).second.size();
  }

  Bytes data_of(const Member& member) {
    if (const std::uint64_t limit = opener_.options().limits.member_bytes; member.size > limit)
      tar_.fail(cat(quote(member.name), " is larger than the limit of ", limit, " bytes; split it"));
    if (member.kind == Member::Kind::file) return tar_.read();
    if (!links_ && can_reopen(tar_.url())) links_ = std::make_unique<HardLinks>(opener_, tar_.url());
    std::optional<Bytes> data = links_ ? links_->read(member.target, tar_.offset()) : std::nullopt;
    if (data) return std::move(*data);
    tar_.fail(
        cat("the hard link ", quote(member.name), " cannot be followed; pack with 'tar --hard-dereference'"));
  }

  Opener opener_;
  TarReader tar_;
  std::unique_ptr<HardLinks> links_;
  bool warned_of_link_ = false;
};

/// Reads the next chunk on another thread while Python works on this one.
class MemberReader {
 public:
  explicit MemberReader(nb::handle given) : state_(std::make_shared<State>(Arguments(given))) {
    read_ahead();
  }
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
    nb::list files;
    if (state_->ahead.valid()) {
      chunk_ = await_chunk();
      if (!chunk_.is_last) read_ahead();
    }
    const nb::str name_key("fname");
    const nb::str data_key("data");
    for (const auto& [name, data] : std::exchange(chunk_.files, {})) {
      nb::dict file;
      file[name_key] = to_str(name);
      file[data_key] = nb::bytes(data.data(), data.size());
      file.update(labels);
      files.append(file);
    }
    if (files.size() == 0 && chunk_.failure) std::rethrow_exception(chunk_.failure);
    return files;
  }

  nb::str damaged_member() const { return to_str(chunk_.damaged_member); }

 private:
  struct State {
    explicit State(const Arguments& given) : reader(given, stop.get_token()) {}
    std::stop_source stop;
    ChunkReader reader;
    std::future<MemberChunk> ahead;  // It is last, so that its thread ends before the reader does.
  };

  void read_ahead() {
    state_->ahead = std::async(std::launch::async, [&reader = state_->reader] { return reader.next(); });
  }

  MemberChunk await_chunk() {
    std::optional<MemberChunk> chunk;
    while (!chunk) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      const Unlocked unlocked;
      if (state_->ahead.wait_for(between_signal_checks) == std::future_status::ready)
        chunk = state_->ahead.get();
    }
    return std::move(*chunk);
  }

  std::shared_ptr<State> state_;
  MemberChunk chunk_;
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
      .def("damaged_member", &MemberReader::damaged_member);
  nb::class_<MemberWriter>(module, "MemberWriter")
      .def("__init__",
           [](MemberWriter* self, nb::handle given) { new (self) MemberWriter(Arguments(given)); })
      .def("add", &MemberWriter::add)
      .def("close", &MemberWriter::close);
}

}  // namespace wds::python
