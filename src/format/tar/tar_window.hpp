#pragma once

#include "format/tar/tar_input.hpp"

namespace wds {

/// The next bytes of a tar, read ahead in blocks. It only goes forwards, until it is reset.
class TarWindow {
 public:
  explicit TarWindow(TarInput& input);

  /// Forgets what it holds, and goes to `offset`. With `until`, the input is taken to end there.
  void reset(std::uint64_t offset, std::optional<std::uint64_t> until);

  /// What it holds from `offset()` on: at least `least` bytes, a few records at most, unless the input ends.
  /// The view is valid until the next call of `peek` or `take`.
  std::string_view peek(std::size_t least);

  /// Goes on by that many bytes, without reading those that it does not hold.
  void skip(std::uint64_t size);

  /// Fills `out` with the next bytes, and says whether there were that many.
  bool take(std::span<std::byte> out);

  std::uint64_t offset() const { return offset_; }
  const std::optional<std::uint64_t>& until() const { return until_; }
  /// Whether a read has met the end of the input.
  bool ended() const { return ended_; }

 private:
  std::size_t read(std::span<std::byte> out);

  TarInput& input_;
  Bytes block_;
  std::string_view held_;
  std::uint64_t offset_ = 0;
  std::optional<std::uint64_t> until_;
  std::size_t read_size_;
  bool ended_ = false;
};

}  // namespace wds
