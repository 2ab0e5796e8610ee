// Gradients whose averages are known exactly, since all numbers are small multiples of powers of two.

#include <torch/optim/sgd.h>
#include <torch/utils.h>

#include <csignal>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "torch/modes.hpp"
#include "torch/store_backend.hpp"
#include "wds/torch.hpp"

namespace {

/// Stands in for a libtorch without Gloo.
wds::TorchGroup store_group() {
  const wds::RankInfo rank = wds::discover_rank();
  c10d::TCPStoreOptions options;
  options.port = std::stoi(wds::environment("MASTER_PORT").value());
  options.isServer = rank.rank == 0;
  options.waitWorkers = false;
  const auto store = c10::make_intrusive<c10d::TCPStore>("127.0.0.1", options);
  return wds::TorchGroup(c10::make_intrusive<wds::StoreBackend>(store, rank.rank, rank.world_size));
}

/// Numbers from 1 to 13 that differ between neighbours, so that a misplaced element shows.
torch::Tensor pattern(torch::IntArrayRef shape) {
  return (torch::arange(c10::multiply_integers(shape), torch::kInt) % 13 + 1).to(torch::kFloat).view(shape);
}

struct Case {
  std::string name;
  torch::Tensor parameter;
  double scale = 1;
  unsigned first_user = 0;  ///< Lower ranks leave the parameter out of their loss.
};

std::vector<Case> awkward_cases(torch::Device device, std::int64_t largest) {
  const auto zeros = [&](torch::IntArrayRef shape, torch::Dtype type = torch::kFloat) {
    return torch::zeros(shape, torch::dtype(type).device(device));
  };
  std::vector<Case> cases{
      {"plain", zeros({3, 5})},
      {"scalar", zeros({})},
      {"empty", zeros({0, 4})},
      {"larger than a bucket", zeros({largest})},
      {"channels last", zeros({2, 3, 4, 5}).contiguous(torch::MemoryFormat::ChannelsLast)},
      {"half, whose weighted sum overflows", zeros({7}, torch::kHalf), 1024},
      {"sparse", zeros({4, 3})},
      {"frozen after a step", zeros({9})},
      {"used by some", zeros({6}), 1, 1},
      {"used by none", zeros({6}), 1, 99},
      {"double after two steps", zeros({5})}};
  for (const Case& each : cases) each.parameter.set_requires_grad(true);
  return cases;
}

}  // namespace

nlohmann::json test::reduce_awkward_gradients(const std::vector<std::string>& arguments) {
  const std::string& backend = arguments[0];
  const std::string fault = arguments.size() > 2 ? arguments[2] : "";
  const wds::GroupOptions options{.timeout = std::chrono::seconds(fault == "hang" ? 20 : 120)};
  const torch::Device device(backend == "nccl" ? wds::cat("cuda:", wds::discover_rank().rank) : "cpu");
  wds::TorchGroup group = backend == "nccl"    ? wds::nccl_group(device, options)
                          : backend == "store" ? store_group()
                                               : wds::gloo_group(options);

  const std::vector<Case> cases = awkward_cases(device, backend == "store" ? 2'200'000 : 100);
  std::vector<torch::Tensor> parameters;
  parameters.reserve(cases.size() + 1);
  for (const Case& each : cases) parameters.push_back(each.parameter);
  parameters.push_back(cases[8].parameter);  // Tied weights are listed twice.
  wds::DataParallel parallel(parameters, {}, group, {.bucket_bytes = std::stoull(arguments[1])});

  // Rank r has the gradient (r + 1) * pattern. The third rank has one too, but no samples.
  const std::vector<std::size_t> samples{24, 8, 0};
  nlohmann::json wrong = nlohmann::json::array();
  for (int step = 0; step < 3; ++step) {
    if (step == 1) cases[7].parameter.set_requires_grad(false);
    if (step == 2) cases[10].parameter.set_data(cases[10].parameter.to(torch::kDouble));
    if (step == 1 && group.rank() == 1 && !fault.empty()) std::raise(fault == "die" ? SIGKILL : SIGSTOP);
    for (const Case& each : cases) {
      torch::Tensor& gradient = each.parameter.mutable_grad();
      gradient.reset();
      if (!each.parameter.requires_grad() || group.rank() < each.first_user) continue;
      gradient = torch::empty_like(each.parameter);
      gradient.copy_(pattern(each.parameter.sizes()) * each.scale * static_cast<double>(group.rank() + 1));
      if (each.name == "sparse") gradient = gradient.to_sparse();
    }
    parallel.reduce_gradients(samples[group.rank()]);

    for (const Case& each : cases) {
      double weighted = 0;
      double total = 0;
      for (unsigned rank = 0; rank < group.size(); ++rank) {
        if (rank >= each.first_user) weighted += static_cast<double>(samples[rank] * (rank + 1));
        total += static_cast<double>(samples[rank]);
      }
      const torch::Tensor expected = pattern(each.parameter.sizes()) * each.scale * (weighted / total);
      const torch::Tensor& gradient = each.parameter.grad();
      const bool right = weighted == 0 || !each.parameter.requires_grad()
                             ? !gradient.defined()
                             : gradient.defined() && gradient.dtype() == each.parameter.dtype() &&
                                   gradient.to(torch::kCPU, torch::kFloat).equal(expected);
      if (!right) wrong.push_back(wds::cat(each.name, " in step ", step));
    }
  }
  return {{"wrong", wrong}};
}

nlohmann::json test::train_large_model(const std::vector<std::string>& /*arguments*/) {
  wds::TorchGroup group = wds::gloo_group();
  const torch::Tensor input = pattern({2048 * 2048L});
  const auto rank = static_cast<double>(group.rank());
  std::vector<torch::Tensor> layers(12);
  for (torch::Tensor& layer : layers) layer = torch::full_like(input, rank).set_requires_grad(true);
  torch::optim::SGD optimizer(layers, 1.0);
  wds::DataParallel parallel(layers, {}, group);

  for (int step = 0; step < 2; ++step) {
    optimizer.zero_grad();
    double factor = 0;
    for (const torch::Tensor& layer : layers) (layer.dot(input) * ++factor * (rank + 1)).backward();
    parallel.reduce_gradients(group.rank() == 0 ? 3 : 1);
    optimizer.step();
  }

  // All start at rank 0's zeros. The mean of rank + 1 over the four samples is 1.25.
  const torch::NoGradGuard no_grad;
  double error = 0;
  double factor = 0;
  std::int64_t parameters = 0;
  for (const torch::Tensor& layer : layers) {
    error += layer.add_(input, 2 * 1.25 * ++factor).abs_().max().item<double>();
    parameters += layer.numel();
  }
  return {{"parameters", parameters}, {"error", error}};
}
