#pragma once

// A loader as a dataset for `torch::data::make_data_loader`. Link `wds::torch`.

#include <torch/data/datasets/stateful.h>
#include <torch/serialize/archive.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "wds/core/error.hpp"
#include "wds/torch.hpp"

namespace wds {

/// Each loop over the data loader runs the next epoch of `loader`, which must outlive it. The pipeline does
/// the batching and has its own threads, so leave `DataLoaderOptions` at a batch size of 1 and no workers.
template <class T>
class TorchDataset : public torch::data::datasets::StatefulDataset<TorchDataset<T>, T, std::size_t> {
 public:
  explicit TorchDataset(Loader<T>& loader) : loader_(&loader) {}

  void reset() override {
    epoch_ = std::make_shared<Epoch<T>>(loader_->epoch(loader_->next_epoch()));
    thread_ = std::this_thread::get_id();
  }

  torch::optional<T> get_batch(std::size_t batch_size) override {
    // libtorch's workers would take items ahead of the trainer, and a saved state would skip those.
    if (batch_size != 1 || thread_ != std::this_thread::get_id()) {
      throw UsageError(
          "TorchDataset takes no batch size and no workers from DataLoaderOptions; use batched(n) in the "
          "pipeline, and the loader's threads");
    }
    std::optional<T> item = epoch_->next();
    if (!item) return torch::nullopt;
    return std::move(*item);
  }

  torch::optional<std::size_t> size() const override {
    const auto length = loader_->length(loader_->next_epoch());
    if (!length) return torch::nullopt;
    return *length;
  }

  void save(torch::serialize::OutputArchive& archive) const override {
    archive.write("wds_loader", loader_->state().dump());
  }

  void load(torch::serialize::InputArchive& archive) override {
    torch::IValue state;
    archive.read("wds_loader", state);
    loader_->resume(nlohmann::json::parse(state.toStringRef()));
  }

 private:
  Loader<T>* loader_;
  std::shared_ptr<Epoch<T>> epoch_;
  std::thread::id thread_;
};

}  // namespace wds
