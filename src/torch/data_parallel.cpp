#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/torch.hpp"

namespace wds {
namespace {

/// A collective over tensors of different sizes would abort the process, or hang.
void require_same_model(const std::vector<at::Tensor>& parameters, const std::vector<at::Tensor>& buffers,
                        TorchGroup& group) {
  std::string layout;
  for (const auto* tensors : {&parameters, &buffers}) {
    for (const at::Tensor& tensor : *tensors)
      layout += cat(c10::toString(tensor.scalar_type()), "[", join(tensor.sizes()), "]");
  }
  std::vector<std::int64_t> hashes(group.size());
  hashes[group.rank()] = static_cast<std::int64_t>(hash_of(layout));
  group.sum(hashes);
  if (const auto odd = std::adjacent_find(hashes.begin(), hashes.end(), std::not_equal_to());
      odd != hashes.end()) {
    throw GroupError(cat("rank ", odd + 1 - hashes.begin(),
                         " has another model than rank 0; build the same one on all ranks"));
  }
}

}  // namespace

DataParallel::DataParallel(std::vector<at::Tensor> parameters, std::vector<at::Tensor> buffers,
                           TorchGroup& group)
    : parameters_(std::move(parameters)), buffers_(std::move(buffers)), group_(group) {
  require_same_model(parameters_, buffers_, group_);
  for (const at::Tensor& parameter : parameters_) group_.broadcast(parameter);
  for (const at::Tensor& buffer : buffers_) group_.broadcast(buffer);
}

// One collective carries the weighted gradients, whether each exists, and the sample count.
void DataParallel::reduce_gradients(std::size_t samples) {
  if (++steps_; samples > 0) last_step_with_data_ = steps_;
  std::vector<at::Tensor> trained;
  std::copy_if(parameters_.begin(), parameters_.end(), std::back_inserter(trained),
               [](const at::Tensor& p) { return p.requires_grad(); });
  if (trained.empty()) return;

  const c10::AutoGradMode no_grad(false);
  const bool doubles = std::any_of(trained.begin(), trained.end(),
                                   [](const at::Tensor& p) { return p.scalar_type() == at::kDouble; });
  const auto options = at::TensorOptions(doubles ? at::kDouble : at::kFloat).device(trained[0].device());
  std::vector<at::Tensor> parts;
  std::vector<double> tail;
  for (const at::Tensor& parameter : trained) {
    const bool has_gradient = samples > 0 && parameter.grad().defined();
    parts.push_back(has_gradient ? parameter.grad().to_dense().to(options).flatten()
                                 : at::zeros({parameter.numel()}, options));
    tail.push_back(has_gradient ? 1 : 0);
  }
  tail.push_back(1);
  parts.push_back(to_tensor(Array::of(tail)).to(options));
  const at::Tensor flat = at::cat(parts).mul_(static_cast<double>(samples));
  group_.sum(flat);

  const at::Tensor counts = flat.slice(0, -static_cast<std::int64_t>(tail.size())).to(at::kCPU, at::kDouble);
  const double* summed = counts.data_ptr<double>();
  flat.div_(std::max(1.0, summed[trained.size()]));
  std::int64_t offset = 0;
  for (at::Tensor& parameter : trained) {
    // A parameter that no rank used keeps no gradient, so that weight decay treats it as one process would.
    const at::Tensor gradient = flat.narrow(0, offset, parameter.numel()).view(parameter.sizes());
    parameter.mutable_grad() =
        *summed++ > 0 ? gradient.to(parameter.options(), false, /*copy=*/true) : at::Tensor();
    offset += parameter.numel();
  }
}

void DataParallel::agree_on_buffers() {
  std::vector<std::int64_t> last_steps(group_.size());
  last_steps[group_.rank()] = last_step_with_data_;
  group_.sum(last_steps);
  const auto latest =
      static_cast<unsigned>(std::max_element(last_steps.begin(), last_steps.end()) - last_steps.begin());
  for (const at::Tensor& buffer : buffers_) group_.broadcast(buffer, latest);
}

}  // namespace wds
