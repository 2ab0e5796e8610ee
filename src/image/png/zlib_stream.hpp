#pragma once

#include <isa-l/igzip_lib.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace wds::image {

/// Unpacks a zlib stream that lies in several pieces of memory, each below 4 GiB.
class ZlibStream {
 public:
  explicit ZlibStream(std::span<const std::string_view> pieces) : pieces_(pieces) {
    isal_inflate_init(state_.get());
    state_->crc_flag = ISAL_ZLIB;
  }

  /// Fills `out`, unless the stream ends or is damaged. Returns how many bytes it gave.
  std::size_t read(std::span<std::byte> out) {
    state_->next_out = reinterpret_cast<std::uint8_t*>(out.data());
    state_->avail_out = static_cast<std::uint32_t>(out.size());
    while (!is_damaged_ && state_->block_state != ISAL_BLOCK_FINISH) {
      if (state_->avail_in == 0 && !pieces_.empty()) {
        state_->next_in = reinterpret_cast<std::uint8_t*>(const_cast<char*>(pieces_[0].data()));
        state_->avail_in = static_cast<std::uint32_t>(pieces_[0].size());
        pieces_ = pieces_.subspan(1);
      }
      is_damaged_ = isal_inflate(state_.get()) != ISAL_DECOMP_OK;
      if (state_->avail_out == 0 || state_->avail_in > 0 || pieces_.empty()) break;
    }
    return is_damaged_ ? 0 : out.size() - state_->avail_out;
  }

  /// Whether nothing but the right checksum is left.
  bool ends_here() {
    std::byte more{};
    return read({&more, 1}) == 0 && !is_damaged_ && state_->block_state == ISAL_BLOCK_FINISH;
  }

 private:
  std::span<const std::string_view> pieces_;
  std::unique_ptr<inflate_state> state_ = std::make_unique_for_overwrite<inflate_state>();
  bool is_damaged_ = false;
};

}  // namespace wds::image
