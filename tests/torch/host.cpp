// The trainer of tests/hosts.

#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>
#include <torch/utils.h>

#include <iostream>
#include <thread>

#include "torch/modes.hpp"
#include "wds/torch.hpp"
#include "wds/wds.hpp"

nlohmann::json test::train_on_host(const std::vector<std::string>& arguments) {
  const std::chrono::seconds timeout(std::stoi(arguments[2]));
  wds::TorchGroup group = wds::gloo_group({.timeout = timeout});
  torch::manual_seed(group.rank());
  torch::nn::Linear model(1, 512);
  torch::optim::SGD optimizer(model->parameters(), 0.01);
  wds::DataParallel parallel(*model, group, {.bucket_bytes = 1024});

  // Three attempts and their pauses end before the other rank stops waiting.
  wds::LoaderOptions options;
  options.io.timeout = timeout / 5.0;
  options.io.retries = 2;
  const wds::Split split = arguments[1] == "even" ? wds::Split::even : wds::Split::shards;
  wds::Loader loader(wds::dataset(arguments[0], {.shuffle = 8, .split = split}).decode().batched(4), options);

  for (const auto& step : wds::Join(loader, 0, group)) {
    optimizer.zero_grad();
    std::vector<std::string> keys;
    if (step.samples > 0) {
      const wds::Batch& batch = *step.batch;
      const torch::Tensor labels = wds::to_tensor(batch["cls"]).masked_select(wds::mask_tensor(batch));
      (model(labels.unsqueeze(1) / 1000.0) - 1).square().mean().backward();
      for (std::size_t row = 0; row < batch.size(); ++row) {
        if (batch.mask[row]) keys.push_back(batch.keys[row]);
      }
    }
    parallel.reduce_gradients(step.samples);
    optimizer.step();
    std::cout << nlohmann::json(keys) << std::endl;
    std::this_thread::sleep_for(
        std::chrono::milliseconds(20));  // A fault must be able to strike in mid-epoch.
  }
  const torch::Tensor all = torch::cat({model->weight.flatten(), model->bias}).detach();
  return {{"parameters", std::vector(all.data_ptr<float>(), all.data_ptr<float>() + all.numel())}};
}
