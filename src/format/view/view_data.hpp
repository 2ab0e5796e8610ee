#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "io/local/spool.hpp"
#include "io/opener.hpp"

namespace wds {

/// The stored numbers of the samples that a view gives of one shard in one pass, in their order.
using ViewOrder = std::vector<std::uint32_t>;

/// What a view knows of single samples. It is in the data file of a saved view, or else in a temporary file.
class ViewData {
 public:
  explicit ViewData(std::string view_name, std::string file = {})
      : name(std::move(view_name)), url(std::move(file)) {}

  /// These keep some orders of one draw, for random access, which opens a shard again and again.
  std::shared_ptr<const ViewOrder> recall(std::uint64_t block, std::uint64_t draw);
  void remember(std::uint64_t block, std::uint64_t draw, const std::shared_ptr<const ViewOrder>& order);

  const std::string name;  ///< How messages name the view.
  const std::string url;   ///< Empty if `spool` has the data.
  Spool spool;

 private:
  std::mutex mutex_;
  std::uint64_t draw_ = 0;
  std::uint64_t remembered_samples_ = 0;
  std::map<std::uint64_t, std::shared_ptr<const ViewOrder>> orders_;
};

/// A run of bytes in a view's data.
struct ViewBlock {
  std::shared_ptr<ViewData> data{};
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t hash = 0;
};

/// Adds a block to data that is not saved, before anything is read from it.
ViewBlock append_block(const std::shared_ptr<ViewData>& data, std::string_view bytes);

/// Reads one block, and no other part of the data.
class BlockReader {
 public:
  BlockReader(Opener& opener, ViewBlock block) : opener_(opener), block_(std::move(block)) {}

  /// Lets a server start on what `whole` needs. Never waits.
  void prepare() noexcept;

  /// The block, checked against its hash.
  std::string whole();

  std::string part(std::uint64_t offset, std::uint64_t size);

  [[noreturn]] void fail_damaged() const;

 private:
  ByteSource& file_at(std::uint64_t offset, std::uint64_t size);

  Opener& opener_;
  ViewBlock block_;
  std::unique_ptr<ByteSource> file_;
  bool has_read_ = false;
};

}  // namespace wds
