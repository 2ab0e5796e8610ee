#pragma once

#include <ATen/ops/from_blob.h>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "core/text.hpp"

namespace wds {

/// Sums through rank 0 and the store that the ranks met at. It is slow, and serves where libtorch was built
/// without Gloo.
class StoreBackend : public c10::intrusive_ptr_target {
 public:
  StoreBackend(c10::intrusive_ptr<c10d::Store> store, int rank, int size)
      : store_(std::move(store)), rank_(rank), size_(size) {}

  // NOLINTBEGIN(readability-identifier-naming): c10d's names
  int getRank() const { return rank_; }
  int getSize() const { return size_; }
  // NOLINTEND(readability-identifier-naming)

  StoreBackend* allreduce(std::vector<at::Tensor>& tensors) {
    const at::Tensor all = tensors[0].cpu().view({-1});
    for (const at::Tensor& piece : all.split(most_bytes / all.element_size())) sum(piece);
    tensors[0].copy_(all.view(tensors[0].sizes()));
    return this;
  }
  void wait() {}

 private:
  /// Newer stores refuse a value of more than 8 MiB.
  static constexpr std::int64_t most_bytes = std::int64_t{4} << 20U;

  void sum(const at::Tensor& own) {
    if (rank_ == 0) {
      for (int other = 1; other < size_; ++other) own.add_(receive(cat("part/", other), own));
      for (int other = 1; other < size_; ++other) send(cat("sum/", other), own);
      // The store ends with this process, which must not leave before the others have read.
      for (int other = 1; other < size_; ++other) take(cat("done/", other));
    } else {
      send(cat("part/", rank_), own);
      own.copy_(receive(cat("sum/", rank_), own));
      store_->set(cat("done/", rank_), std::vector<std::uint8_t>{1});
    }
  }

  void send(const std::string& key, const at::Tensor& tensor) {
    const auto* bytes = static_cast<const std::uint8_t*>(tensor.data_ptr());
    store_->set(key, std::vector<std::uint8_t>(bytes, bytes + tensor.nbytes()));
  }

  std::vector<std::uint8_t> take(const std::string& key) {
    std::vector<std::uint8_t> bytes = store_->get(key);
    store_->deleteKey(key);
    return bytes;
  }

  at::Tensor receive(const std::string& key, const at::Tensor& like) {
    std::vector<std::uint8_t> bytes = take(key);
    if (bytes.size() != like.nbytes()) throw std::runtime_error("the ranks sum tensors of different sizes");
    return at::from_blob(bytes.data(), like.sizes(), like.options()).clone();
  }

  c10::intrusive_ptr<c10d::Store> store_;
  int rank_;
  int size_;
};

}  // namespace wds
