#pragma once

// Tensors and distributed training with libtorch. Link `wds::torch`.

#include <ATen/core/Tensor.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "wds/pipeline/join.hpp"

namespace wds {

/// A tensor that shares the array's memory and keeps it alive.
at::Tensor to_tensor(const Array& array);

/// The same for a value: an array, such as a field of a batch, or a number.
at::Tensor to_tensor(const Value& value);

/// A batch's mask as booleans: true for real samples, false for padding.
at::Tensor mask_tensor(const Batch& batch);

/// For `LoaderOptions::batch_memory`: page-locked memory, which a GPU copies from without staging. Where
/// there is no CUDA device, it is ordinary memory.
Allocator pinned_memory();

/// A batch whose arrays are on a device.
struct DeviceBatch {
  Batch host;                                   ///< As it was, with its keys and lists.
  std::map<std::string, at::Tensor> tensors{};  ///< One for each field that is an array.
  at::Tensor mask{};                            ///< As `mask_tensor`.

  const at::Tensor& operator[](const std::string& field) const;

  /// Tells a pipeline to keep no more of these waiting than `LoaderOptions::prefetch`.
  static constexpr bool is_on_device = true;
};

/// The function that `to_device` gives.
class ToDevice {
 public:
  explicit ToDevice(c10::Device device);

  /// Copies the batch's arrays, and waits until they have arrived.
  DeviceBatch operator()(Batch host) const;

  /// For "cuda" without a number: takes this thread's current GPU. A loader calls it when an epoch starts.
  void bind_device() const;

 private:
  c10::Device device_;
  std::shared_ptr<std::atomic<c10::DeviceIndex>> index_;  // The pipeline's copies share it.
};

/// For `.map(to_device(device))` after `batched`: the loader's threads copy the next batches during the
/// trainer's step. A trainer that leaves CUDA's default stream must call `record_stream` on the tensors.
inline ToDevice to_device(c10::Device device) { return ToDevice(device); }

/// As `tensors()`, but only for `pth` and `pt` fields, and bfloat16 is widened to float32.
Decoder tensor_decoder();

/// A c10d process group. Its failures, such as a rank that died, are `GroupError`s.
class TorchGroup final : public Group {
 public:
  /// Wraps a process group or backend that the caller made. `device` is where its tensors must be.
  template <class Backend>
  explicit TorchGroup(c10::intrusive_ptr<Backend> backend, c10::Device device = c10::kCPU)
      : rank_(static_cast<unsigned>(backend->getRank())),
        size_(static_cast<unsigned>(backend->getSize())),
        device_(device),
        allreduce_([backend](std::vector<at::Tensor>& tensors) -> Wait {
          const auto work =
              std::make_shared<decltype(backend->allreduce(tensors))>(backend->allreduce(tensors));
          return [work] { (*work)->wait(); };
        }) {}

  /// A group of this process alone.
  TorchGroup() = default;

  /// Makes loaders that take their rank from the launcher check through this store that they agree, for as
  /// long as this group lives. `gloo_group` and `nccl_group` call it.
  void check_loaders_through(std::shared_ptr<Store> store);

  unsigned rank() const override { return rank_; }
  unsigned size() const override { return size_; }
  void sum(std::span<std::int64_t> values) override;

  /// Replaces a tensor's elements with their sums over all ranks. For metrics, call it on all ranks after
  /// the loop, or in every step of a `Join`, with zeros on a rank that has no batch.
  void sum(const at::Tensor& tensor);

  /// Replaces a tensor's elements with those on rank `from`, bit for bit.
  void broadcast(const at::Tensor& tensor, unsigned from = 0);

 private:
  friend class DataParallel;
  using Wait = std::function<void()>;

  /// Starts `sum(tensor)`. The tensor holds the sums once the function that this gives has returned.
  Wait start_sum(const at::Tensor& tensor);

  unsigned rank_ = 0;
  unsigned size_ = 1;
  c10::Device device_ = c10::kCPU;
  std::function<Wait(std::vector<at::Tensor>&)> allreduce_;
  std::shared_ptr<Store> store_;
};

struct GroupOptions {
  /// How long to wait for the other ranks, at the start and in each collective.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  /// By default, the launcher's variables give these, and `MASTER_ADDR` and `MASTER_PORT` the meeting point.
  /// Where torchrun serves that port itself, the ranks meet 1234 above it, or below if that is too high.
  std::optional<unsigned> rank{};
  std::optional<unsigned> world_size{};
  std::string address{};
  std::uint16_t port = 0;
};

/// Connects the launcher's ranks over Gloo. With no launcher, it gives a group of one. If libtorch was built
/// without Gloo, it warns and sums slowly through rank 0 instead.
TorchGroup gloo_group(const GroupOptions& options = {});

/// Connects them over NCCL, for tensors on `device`. Throws `UsageError` where there is no NCCL or no GPU.
/// Collectives block the calling thread, so that a lost rank is a `GroupError`. With
/// `TORCH_NCCL_BLOCKING_WAIT=0` they do not, and libtorch aborts the process instead. This sets that variable
/// for a moment, so call it before you start a loader or other threads.
TorchGroup nccl_group(c10::Device device, const GroupOptions& options = {});

struct DataParallelOptions {
  /// Gradients are summed in buckets of about this size, so that one travels while the next is filled. A
  /// larger parameter has a bucket to itself. It must be the same on all ranks.
  std::size_t bucket_bytes = std::size_t{25} << 20U;
};

/// Keeps one model the same on all ranks, as Python's DistributedDataParallel does. All ranks make the same
/// calls.
class DataParallel {
 public:
  /// Gives every rank the parameters and buffers of rank 0.
  template <class Module>
  DataParallel(const Module& model, TorchGroup& group, const DataParallelOptions& options = {})
      : DataParallel(model.parameters(), model.buffers(), group, options) {}
  DataParallel(std::vector<at::Tensor> parameters, std::vector<at::Tensor> buffers, TorchGroup& group,
               const DataParallelOptions& options = {});

  /// Turns each rank's gradient of its mean loss over `samples` samples into the gradient of the mean over
  /// all ranks' samples. A rank with no batch passes 0, and then steps its optimizer like the others.
  void reduce_gradients(std::size_t samples);

  /// Gives every rank the buffers, such as batch-norm statistics, of the rank that trained last.
  /// Call it before evaluating or saving.
  void agree_on_buffers();

 private:
  std::vector<at::Tensor> parameters_;
  std::vector<at::Tensor> buffers_;
  TorchGroup& group_;
  DataParallelOptions options_;
  // The buckets are kept between steps, since fresh pages cost more than the copy.
  std::vector<at::Tensor> buckets_;
  std::int64_t steps_ = 0;
  std::int64_t last_step_with_data_ = 0;
};

}  // namespace wds
