// One rank of the tests that need libtorch: rank MODE ARGUMENT... It prints JSON.

#include <torch/data/dataloader.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>
#include <torch/utils.h>

#include <csignal>
#include <fstream>
#include <iostream>

#include "torch/modes.hpp"
#include "wds/torch.hpp"
#include "wds/torch_data.hpp"
#include "wds/wds.hpp"

namespace {

struct Model : torch::nn::Module {
  torch::nn::Linear used = register_module("used", torch::nn::Linear(2, 1));
  torch::nn::Linear unused = register_module("unused", torch::nn::Linear(2, 1));
  torch::Tensor seen = register_buffer("seen", torch::zeros({}, torch::kLong));

  torch::Tensor loss(const torch::Tensor& labels) {
    seen += labels.size(0);
    const torch::Tensor x = labels.to(torch::kFloat).unsqueeze(1) / 10;
    return (used(torch::cat({x, x * x}, 1)) - x.sin()).square().mean();
  }
};

wds::Pipeline<wds::Batch> batches_of(const std::vector<std::string>& shards) {
  return wds::dataset(shards, {.shuffle = 4, .split = wds::Split::shards})
      .fields({"cls"})
      .decode()
      .batched(4);
}

/// The parameters, the momenta and the buffer.
std::vector<float> numbers_of(const Model& model, torch::optim::SGD& optimizer) {
  std::vector<torch::Tensor> parts;
  for (const torch::Tensor& parameter : model.parameters()) parts.push_back(parameter.detach().flatten());
  for (const torch::Tensor& parameter : model.used->parameters()) {
    parameter.mutable_grad() = torch::zeros_like(parameter);
  }
  // A step with no gradient moves each parameter by its momentum, which every libtorch version shows alike.
  const torch::Tensor before = torch::cat(parts);
  optimizer.step();
  const torch::Tensor all = torch::cat({before, torch::cat(parts) - before});
  return {all.data_ptr<float>(), all.data_ptr<float>() + all.numel()};
}

torch::optim::SGD optimizer_for(const Model& model) {
  return torch::optim::SGD(model.parameters(),
                           torch::optim::SGDOptions(0.05).momentum(0.9).weight_decay(0.01));
}

nlohmann::json train_joined(const std::string& mode, const std::vector<std::string>& shards) {
  wds::TorchGroup group = wds::gloo_group({.timeout = std::chrono::seconds(mode == "hang" ? 8 : 120)});
  torch::manual_seed(group.rank());  // only the broadcast makes the models agree
  Model model;
  torch::optim::SGD optimizer = optimizer_for(model);
  wds::DataParallel parallel(model, group);
  wds::Loader loader(batches_of(shards), {.seed = mode == "seed" ? group.rank() : 0});
  for (std::uint64_t epoch = 0; epoch < 2; ++epoch) {
    for (const auto& step : wds::Join(loader, epoch, group)) {
      if (group.rank() == 1 && epoch == 1 && mode != "join") std::raise(mode == "die" ? SIGKILL : SIGSTOP);
      optimizer.zero_grad();
      if (step.batch) model.loss(wds::to_tensor((*step.batch)["cls"])).backward();
      parallel.reduce_gradients(step.samples);
      optimizer.step();
    }
  }
  parallel.agree_on_buffers();
  return {{"seen", model.seen.item<std::int64_t>()}, {"numbers", numbers_of(model, optimizer)}};
}

/// Adds the rank to the seed, and calls no check. It gives the error that the loader raises by itself.
nlohmann::json read_unchecked(const std::vector<std::string>& shards) {
  wds::TorchGroup group = wds::gloo_group();
  std::string message;
  try {
    wds::Loader loader(wds::dataset(shards), {.seed = group.rank()});
    for (auto epoch = loader.epoch(0); epoch.next();) {
    }
  } catch (const wds::GroupError& error) {
    message = error.what();
  }
  wds::sum_metrics({}, group);  // Rank 0 serves the store until both are done.
  return message;
}

/// One process, on the batches of three ranks put together.
nlohmann::json train_alone(const std::vector<std::string>& shards) {
  torch::manual_seed(0);
  Model model;
  torch::optim::SGD optimizer = optimizer_for(model);
  for (std::uint64_t epoch = 0; epoch < 2; ++epoch) {
    std::map<std::uint64_t, std::vector<torch::Tensor>> steps;
    for (unsigned rank = 0; rank < 3; ++rank) {
      wds::Loader loader(batches_of(shards), {.rank = rank, .world_size = 3});
      for (const wds::Batch& batch : loader.epoch(epoch))
        steps[loader.position()].push_back(wds::to_tensor(batch["cls"]));
    }
    for (const auto& [step, labels] : steps) {
      optimizer.zero_grad();
      model.loss(torch::cat(labels)).backward();
      optimizer.step();
    }
  }
  return {{"numbers", numbers_of(model, optimizer)}};
}

/// Some steps with a global batch: rank moving CHECKPOINT STEPS SHARD... It goes on from the file if that
/// exists.
nlohmann::json train_moving(const std::vector<std::string>& arguments) {
  wds::TorchGroup group = wds::gloo_group();
  torch::manual_seed(0);
  Model model;
  torch::optim::SGD optimizer(model.parameters(), 0.01);
  const wds::Shards shards(std::vector(arguments.begin() + 2, arguments.end()));
  wds::Loader loader(wds::dataset(shards, {.shuffle = 4, .streams = 7})
                         .fields({"cls"})
                         .decode()
                         .batched(wds::global_batch(14)));
  if (std::ifstream file(arguments[0]); file) {
    const nlohmann::json saved = nlohmann::json::parse(file);
    const torch::NoGradGuard no_grad;
    const torch::Tensor numbers = torch::tensor(saved["numbers"].get<std::vector<float>>());
    model.used->weight.copy_(numbers.slice(0, 0, 2));
    model.used->bias.copy_(numbers.slice(0, 2));
    loader.resume(saved["loader"]);
  }
  wds::DataParallel parallel(model, group);
  wds::check_agreement(loader, 0, group);
  for (const wds::Batch& batch : loader.epoch(0)) {
    optimizer.zero_grad();
    if (batch.real_size() > 0)
      model.loss(wds::to_tensor(batch["cls"]).masked_select(wds::mask_tensor(batch))).backward();
    parallel.reduce_gradients(batch.real_size());
    optimizer.step();
    if (loader.position() == std::stoull(arguments[1])) break;
  }
  const torch::Tensor all = torch::cat({model.used->weight.flatten(), model.used->bias}).detach();
  return {{"numbers", std::vector(all.data_ptr<float>(), all.data_ptr<float>() + all.numel())},
          {"loader", wds::gather_states(loader, group)}};
}

nlohmann::json share_memory(const std::vector<std::string>& shards) {
  torch::Tensor labels;
  bool shared = false;
  for (const wds::Batch& batch : wds::Loader(wds::dataset(shards).decode().batched(100))) {
    labels = wds::to_tensor(batch["cls"]);
    shared = labels.data_ptr() == batch["cls"].array().bytes().data();
  }
  const wds::Array scribble =
      wds::Array::of(std::vector<std::int64_t>(labels.numel(), -1));  // would reuse freed memory
  return {{"shared", shared}, {"sum", labels.sum().item<std::int64_t>()}};
}

/// Two epochs through `torch::data`.
nlohmann::json through_torch_data(const std::vector<std::string>& shards) {
  wds::Loader loader(batches_of(shards).map(wds::to_device(torch::kCPU)),
                     {.batch_memory = wds::pinned_memory()});
  nlohmann::json result{{"size", wds::TorchDataset(loader).size().value_or(0)}};
  const auto data = torch::data::make_data_loader(wds::TorchDataset(loader));
  for (int epoch = 0; epoch < 2; ++epoch) {
    std::int64_t sum = 0;
    for (const wds::DeviceBatch& batch : *data) sum += (batch["cls"] * batch.mask).sum().item<std::int64_t>();
    result["epoch and sum"].push_back({loader.current_epoch(), sum});
  }
  try {
    torch::data::make_data_loader(wds::TorchDataset(loader), 32)->begin().operator*();
  } catch (const wds::UsageError& error) {
    result["refusal"] = error.what();
  }
  return result;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string mode = argv[1];
  const std::vector<std::string> shards(argv + 2, argv + argc);
  std::cout << (mode == "alone"       ? train_alone(shards)
                : mode == "unchecked" ? read_unchecked(shards)
                : mode == "moving"    ? train_moving(shards)
                : mode == "gradients" ? test::reduce_awkward_gradients(shards)
                : mode == "large"     ? test::train_large_model(shards)
                : mode == "device"    ? test::copy_to_device(shards)
                : mode == "host"      ? test::train_on_host(shards)
                : mode == "share"     ? share_memory(shards)
                : mode == "data"      ? through_torch_data(shards)
                                      : train_joined(mode, shards));
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
