#include <ATen/ops/div.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <unordered_set>

#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/torch.hpp"

namespace wds {
namespace {

/// A collective over tensors of different sizes would abort the process, or hang.
void require_same_model(const std::vector<at::Tensor>& parameters, const std::vector<at::Tensor>& buffers,
                        const DataParallelOptions& options, TorchGroup& group) {
  std::string layout = cat(options.bucket_bytes);
  for (const auto* tensors : {&parameters, &buffers}) {
    for (const at::Tensor& tensor : *tensors)
      layout += cat(c10::toString(tensor.scalar_type()), "[", join(tensor.sizes()), "]");
  }
  std::vector<std::int64_t> hashes(group.size());
  hashes[group.rank()] = static_cast<std::int64_t>(hash_of(layout));
  group.sum(hashes);
  if (const auto odd = std::adjacent_find(hashes.begin(), hashes.end(), std::not_equal_to());
      odd != hashes.end()) {
    throw GroupError(
        cat("rank ", odd + 1 - hashes.begin(),
            " has another model than rank 0, or another bucket size; use the same on all ranks"));
  }
}

/// Tied weights are listed once for each module that has them, but must be averaged only once.
std::vector<at::Tensor> without_repeats(std::vector<at::Tensor> tensors) {
  std::unordered_set<const void*> seen;
  std::erase_if(tensors,
                [&](const at::Tensor& tensor) { return !seen.insert(tensor.unsafeGetTensorImpl()).second; });
  return tensors;
}

/// Which parameters a bucket holds, and where.
struct BucketLayout {
  struct Slot {
    std::size_t parameter;
    std::int64_t offset;
  };
  std::vector<Slot> slots{};
  std::int64_t elements = 0;
};

/// The first bucket starts with `reserved` elements that belong to no parameter.
std::vector<BucketLayout> lay_out(const std::vector<at::Tensor>& parameters, std::int64_t reserved,
                                  std::size_t capacity) {
  std::vector<BucketLayout> layouts{{.elements = reserved}};
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const std::int64_t elements = parameters[i].numel();
    const bool fits = static_cast<std::size_t>(layouts.back().elements + elements) <= capacity;
    if (!fits && !layouts.back().slots.empty()) layouts.emplace_back();
    BucketLayout& last = layouts.back();
    last.slots.push_back({i, last.elements});
    last.elements += elements;
  }
  return layouts;
}

at::Tensor view_in(const at::Tensor& bucket, std::int64_t offset, const at::Tensor& parameter) {
  return bucket.narrow(0, offset, parameter.numel()).view(parameter.sizes());
}

bool same_type_and_device(const at::Tensor& a, const at::Tensor& b) {
  return a.scalar_type() == b.scalar_type() && a.device() == b.device();
}

/// Writes the gradient times `weight` to its place in a bucket.
void pack(const at::Tensor& gradient, const at::Tensor& weight, at::Tensor place) {
  const at::Tensor dense = gradient.to_dense();
  if (same_type_and_device(dense, place)) {
    at::mul_out(place, dense, weight);
  } else {
    place.copy_(dense).mul_(weight);  // The product could overflow a narrower type.
  }
}

/// Makes the sum divided by `total` the parameter's gradient, in the old gradient's memory if that will do.
void unpack(const at::Tensor& sum, const at::Tensor& total, const at::Tensor& parameter) {
  at::Tensor& gradient = parameter.mutable_grad();
  const bool reusable = gradient.defined() && gradient.layout() == at::kStrided &&
                        !gradient.requires_grad() && gradient.is_non_overlapping_and_dense();
  if (!reusable) gradient = at::empty_like(parameter);
  if (same_type_and_device(gradient, sum)) {
    at::div_out(gradient, sum, total);
  } else {
    gradient.copy_(sum.div_(total));
  }
}

}  // namespace

DataParallel::DataParallel(std::vector<at::Tensor> parameters, std::vector<at::Tensor> buffers,
                           TorchGroup& group, const DataParallelOptions& options)
    : parameters_(without_repeats(std::move(parameters))),
      buffers_(std::move(buffers)),
      group_(group),
      options_(options) {
  require_same_model(parameters_, buffers_, options_, group_);
  for (const at::Tensor& parameter : parameters_) group_.broadcast(parameter);
  for (const at::Tensor& buffer : buffers_) group_.broadcast(buffer);
}

void DataParallel::reduce_gradients(std::size_t samples) {
  ++steps_;
  if (samples > 0) last_step_with_data_ = steps_;
  std::vector<at::Tensor> trained;
  std::copy_if(parameters_.begin(), parameters_.end(), std::back_inserter(trained),
               [](const at::Tensor& p) { return p.requires_grad(); });
  if (trained.empty()) return;

  const c10::AutoGradMode no_grad(false);
  const auto has_gradient = [&](const at::Tensor& p) { return samples > 0 && p.grad().defined(); };
  if (group_.size() == 1) {
    for (const at::Tensor& p : trained)
      p.mutable_grad() = has_gradient(p) ? p.grad().to_dense() : at::Tensor();
    return;
  }

  // The first bucket also says which gradients exist and counts the samples, so that a small model needs only
  // one collective.
  std::vector<double> counts;
  counts.reserve(trained.size() + 1);
  for (const at::Tensor& parameter : trained) counts.push_back(has_gradient(parameter) ? 1 : 0);
  counts.push_back(static_cast<double>(samples));
  const auto reserved = static_cast<std::int64_t>(counts.size());

  const bool doubles = std::any_of(trained.begin(), trained.end(),
                                   [](const at::Tensor& p) { return p.scalar_type() == at::kDouble; });
  const at::ScalarType type = doubles ? at::kDouble : at::kFloat;
  const auto layouts = lay_out(trained, reserved, options_.bucket_bytes / c10::elementSize(type));
  buckets_.resize(layouts.size());

  const at::Tensor weight = at::scalar_tensor(static_cast<double>(samples), type);
  std::vector<TorchGroup::Wait> waits;
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    at::Tensor& bucket = buckets_[i];
    if (!bucket.defined() || bucket.numel() != layouts[i].elements || bucket.scalar_type() != type)
      bucket = at::empty({layouts[i].elements}, at::TensorOptions(type).device(group_.device_));
    if (i == 0) bucket.narrow(0, 0, reserved).copy_(to_tensor(Array::of(counts)));
    for (const auto [parameter, offset] : layouts[i].slots) {
      const at::Tensor place = view_in(bucket, offset, trained[parameter]);
      if (has_gradient(trained[parameter])) {
        pack(trained[parameter].grad(), weight, place);
      } else {
        place.zero_();
      }
    }
    waits.push_back(group_.start_sum(bucket));
  }

  waits[0]();
  const at::Tensor summed = buckets_[0].narrow(0, 0, reserved).to(at::kCPU, at::kDouble);
  const double* ranks_with_gradient = summed.data_ptr<double>();
  const at::Tensor total = at::scalar_tensor(summed[reserved - 1].item<double>(), type);
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    if (i > 0) waits[i]();
    for (const auto [parameter, offset] : layouts[i].slots) {
      if (ranks_with_gradient[parameter] > 0) {
        unpack(view_in(buckets_[i], offset, trained[parameter]), total, trained[parameter]);
      } else {
        // A parameter that no rank used keeps no gradient, so that weight decay treats it as one process
        // would.
        trained[parameter].mutable_grad().reset();
      }
    }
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
