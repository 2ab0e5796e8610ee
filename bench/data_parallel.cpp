// One rank of bench/data_parallel.py, which trains the same model in Python.
// usage: data_parallel BATCH WARM_UP STEPS

#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>
#include <torch/utils.h>
#include <torch/version.h>

#include <iostream>
#include <nlohmann/json.hpp>
#include <wds/torch.hpp>

namespace {

constexpr std::int64_t width = 2048;

/// Numbers without a random generator, so that every version of torch starts from the same ones.
torch::Tensor wave(std::int64_t rows, std::int64_t phase) {
  return (torch::arange(rows * width, torch::kDouble) + phase)
      .square()
      .sin()
      .to(torch::kFloat)
      .view({rows, width});
}

struct Model : torch::nn::Module {
  Model() {
    const torch::NoGradGuard no_grad;
    const torch::Tensor start = wave(width, 0) / 200;
    for (int i = 0; i < 12; ++i) {
      layers.emplace_back(register_module(std::to_string(i), torch::nn::Linear(width, width)));
      layers.back()->weight.copy_(start.roll(i, 0));
      layers.back()->bias.zero_();
    }
  }

  torch::Tensor forward(torch::Tensor x) {
    for (torch::nn::Linear& layer : layers) x = x + layer(x).tanh();
    return x;
  }

  std::vector<torch::nn::Linear> layers;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: data_parallel BATCH WARM_UP STEPS");
  const std::int64_t batch = std::stoll(argv[1]);
  const int warm_up = std::stoi(argv[2]);
  const int steps = std::stoi(argv[3]);

  wds::TorchGroup group = wds::gloo_group();
  Model model;
  torch::optim::SGD optimizer(model.parameters(), 0.01);
  wds::DataParallel parallel(model, group);
  const torch::Tensor input = wave(batch, 7 + 1'000'000 * static_cast<std::int64_t>(group.rank()));

  nlohmann::json result{{"torch", TORCH_VERSION}};
  for (int step = 0; step < warm_up + steps; ++step) {
    const auto start = std::chrono::steady_clock::now();
    optimizer.zero_grad();
    const torch::Tensor loss = model.forward(input).square().mean();
    loss.backward();
    parallel.reduce_gradients(batch);
    optimizer.step();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    if (step >= warm_up) result["seconds"].push_back(took.count());
    result["losses"].push_back(loss.item<double>());
  }
  std::cout << result << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
