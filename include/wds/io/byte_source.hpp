#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace wds {

/// The bytes from `begin` up to, but without, `end`.
struct ByteRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// The bytes of one file or object. Failures are `IoError`s that name the place, and a missing object is a
/// `NotFoundError`. A scheme of the user's derives from this, or from `SequentialSource`.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  /// Reads at least one byte, or none at the end.
  virtual std::size_t read(std::span<std::byte> out) = 0;

  /// Goes to `offset`, forwards or backwards; past the end, reads give nothing.
  /// `until` promises that nothing from there on is read before the next seek.
  virtual void seek(std::uint64_t offset, std::optional<std::uint64_t> until) = 0;

  /// The number of stored bytes, where the source knows it. A server says so with its first answer.
  virtual std::optional<std::uint64_t> size() const { return std::nullopt; }

  /// Says that reading starts soon, so that a server can be asked now. Never waits.
  virtual void prepare() {}

  /// Says that these ranges are likely to be read next, in this order, so that they can be fetched ahead.
  virtual void expect(const std::vector<ByteRange>& /*ranges*/) {}

  /// Reads until `out` is full or the source ends.
  std::size_t read_fully(std::span<std::byte> out);
};

/// A source that can only go forwards, and seeks by reading. To go back, the library opens it anew.
class SequentialSource : public ByteSource {
 public:
  std::size_t read(std::span<std::byte> out) final;
  void seek(std::uint64_t offset, std::optional<std::uint64_t> until) final;

  /// The bytes produced so far.
  std::uint64_t offset() const { return offset_; }

 protected:
  /// Gives at least one byte, or none at the end.
  virtual std::size_t produce(std::span<std::byte> out) = 0;

 private:
  std::uint64_t offset_ = 0;
};

}  // namespace wds
