#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>

#include "core/text.hpp"
#include "torch/first_line.hpp"
#include "wds/core/error.hpp"
#include "wds/torch.hpp"

namespace wds {
namespace {

[[noreturn]] void throw_lost_rank(unsigned rank, const std::exception& error) {
  throw GroupError(cat(
      "rank ", rank, " lost another rank, which has died, hangs or has left its loop early (",
      first_line(error), "); see that rank's output, and use Join if ranks run different numbers of steps"));
}

}  // namespace

void TorchGroup::sum(std::span<std::int64_t> values) {
  sum(at::from_blob(values.data(), {static_cast<std::int64_t>(values.size())}, at::TensorOptions(at::kLong)));
}

void TorchGroup::sum(const at::Tensor& tensor) { start_sum(tensor)(); }

TorchGroup::Wait TorchGroup::start_sum(const at::Tensor& tensor) {
  if (size_ == 1 || tensor.numel() == 0) return [] {};
  const c10::AutoGradMode no_grad(false);
  const auto staged = std::make_shared<std::vector<at::Tensor>>(1, tensor.detach().to(device_).contiguous());
  Wait wait;
  try {
    wait = allreduce_(*staged);
  } catch (const std::exception& error) {
    throw_lost_rank(rank_, error);
  }
  return [rank = rank_, wait, staged, result = tensor.detach()] {
    try {
      wait();
    } catch (const std::exception& error) {
      throw_lost_rank(rank, error);
    }
    if (staged->front().data_ptr() != result.data_ptr()) result.copy_(staged->front());
  };
}

// A sum of bytes to which the others add zeros, so that a backend needs only one collective.
void TorchGroup::broadcast(const at::Tensor& tensor, unsigned from) {
  if (size_ == 1 || tensor.numel() == 0) return;
  const at::Tensor bytes = tensor.detach().flatten().clone(at::MemoryFormat::Contiguous).view(at::kByte);
  if (rank_ != from) bytes.zero_();
  sum(bytes);
  tensor.detach().copy_(bytes.view(tensor.scalar_type()).view(tensor.sizes()));
}

}  // namespace wds
