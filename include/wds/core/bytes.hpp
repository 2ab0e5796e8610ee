#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace wds {

/// A run of bytes that shares ownership of its memory. Copies and slices refer to the same bytes.
class Bytes {
 public:
  Bytes() = default;

  /// Wraps memory that lives as long as `data` has an owner.
  Bytes(std::shared_ptr<std::byte> data, std::size_t size) : data_(std::move(data)), size_(size) {}

  /// Uninitialised memory, aligned for any scalar.
  static Bytes allocate(std::size_t size);

  /// The same, but it starts at a multiple of 64 bytes. JAX takes only such arrays without a copy.
  static Bytes allocate_aligned(std::size_t size);

  /// New memory that holds a copy of `content`.
  static Bytes copy_of(std::string_view content);

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::span<std::byte> span() const { return {data(), size_}; }
  std::string_view view() const { return {reinterpret_cast<const char*>(data()), size_}; }

  /// Whether anything else refers to this memory, or to the block that it is part of.
  bool is_shared() const { return data_.use_count() > 1; }

  /// A part of these bytes, which keeps all of them alive. Throws `UsageError` when out of range.
  Bytes slice(std::size_t offset, std::size_t size) const;

  /// Grows to cover `next` if that directly follows in the same allocation, and says whether it did.
  bool extend_over(const Bytes& next);

 private:
  std::shared_ptr<std::byte> data_;
  std::size_t size_ = 0;
};

/// Gives that many bytes of some special memory, aligned for any scalar. An empty one stands for
/// `Bytes::allocate_aligned`.
using Allocator = std::function<Bytes(std::size_t size)>;

}  // namespace wds
