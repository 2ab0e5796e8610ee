// Trains a small image classifier on any number of ranks. Start it once for each rank, with torchrun
// --no-python, mpirun or srun, or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT yourself.

#include <torch/torch.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <sstream>
#include <wds/image.hpp>
#include <wds/torch.hpp>
#include <wds/wds.hpp>

namespace nn = torch::nn;

struct Settings {
  std::string train;
  std::string test;
  std::string split = "even";
  std::string checkpoint;
  std::string device = "cpu";
  std::uint64_t epochs = 3;
  std::uint64_t steps = 500;
  std::uint64_t save_every = 200;
  std::size_t batch = 64;
  int size = 28;
  int classes = 10;
};

nn::Sequential make_model(int classes) {
  const auto halve = [](int in, int out) {
    return nn::Conv2d(nn::Conv2dOptions(in, out, 3).stride(2).padding(1));
  };
  nn::Sequential model(halve(3, 16), nn::BatchNorm2d(16), nn::ReLU(), halve(16, 32), nn::BatchNorm2d(32),
                       nn::ReLU(), nn::AdaptiveAvgPool2d(7), nn::Flatten(), nn::Linear(32 * 7 * 7, classes));
  return model;
}

wds::Pipeline<wds::DeviceBatch> batches_of(const std::string& shards, const wds::DatasetOptions& options,
                                           const Settings& settings) {
  return wds::dataset(shards, options)
      .fields({"jpg;jpeg;png;webp", "cls"})
      .decode(wds::image::resize_center_crop("jpg", settings.size, settings.size,
                                             {.format = wds::image::torchrgb}))
      .batched(settings.batch)
      .map(wds::to_device(torch::Device(settings.device)));
}

wds::Pipeline<wds::DeviceBatch> training_batches(const Settings& settings) {
  if (settings.split == "resample") {  // endless draws of shards, cut into epochs of equal length
    return batches_of(settings.train, {.shuffle = 1000, .split = wds::Split::resample}, settings)
        .with_epoch(settings.steps);
  }
  const auto split = settings.split == "shards" ? wds::Split::shards : wds::Split::even;
  return batches_of(settings.train, {.shuffle = 1000, .split = split}, settings);
}

/// Every rank takes a share of the test set, and the sums make the result exactly that of one process.
double accuracy(nn::Sequential& model, const Settings& settings, wds::TorchGroup& group) {
  const torch::NoGradGuard no_grad;
  model->eval();
  wds::Metrics metrics;
  for (const auto& batch : wds::Loader(batches_of(settings.test, {}, settings))) {
    metrics["right"] += model->forward(batch["jpg"]).argmax(1).eq(batch["cls"]).sum().item<double>();
    metrics["all"] += static_cast<double>(batch.host.size());
  }
  metrics = wds::sum_metrics(metrics, group);
  return metrics["right"] / metrics["all"];
}

/// One file, replaced atomically, holds the model, the optimizer and every rank's place in the data.
void save(const std::string& path, nn::Sequential& model, torch::optim::Optimizer& optimizer,
          const wds::LoaderBase& loader, wds::TorchGroup& group) {
  const nlohmann::json states = wds::gather_states(loader, group);
  if (group.rank() != 0) return;
  torch::serialize::OutputArchive archive;
  model->save(archive);
  optimizer.save(archive);
  archive.write("loader", states.dump());
  std::ostringstream bytes;
  archive.save_to(bytes);
  wds::write_atomically(path, bytes.str());
}

void restore(const std::string& path, nn::Sequential& model, torch::optim::Optimizer& optimizer,
             wds::LoaderBase& loader, torch::Device device) {
  torch::serialize::InputArchive archive;
  archive.load_from(path, device);
  model->load(archive);
  optimizer.load(archive);
  torch::IValue states;
  archive.read("loader", states);
  loader.resume(nlohmann::json::parse(states.toStringRef()));
}

std::size_t parameter_hash(const nn::Sequential& model) {
  const torch::Tensor all = nn::utils::parameters_to_vector(model->parameters()).detach().cpu();
  return std::hash<std::string_view>()({static_cast<const char*>(all.data_ptr()), all.nbytes()});
}

void train(const Settings& settings, wds::TorchGroup& group, torch::Device device) {
  torch::manual_seed(0);
  nn::Sequential model = make_model(settings.classes);
  model->to(device);
  torch::optim::Adam optimizer(model->parameters(), 2e-3);
  wds::Loader loader(training_batches(settings), {.seed = 42, .batch_memory = wds::pinned_memory()});
  if (std::filesystem::exists(settings.checkpoint))
    restore(settings.checkpoint, model, optimizer, loader, device);
  wds::DataParallel parallel(*model, group);

  std::uint64_t steps = 0;
  std::uint64_t batches = 0;
  std::uint64_t samples = 0;
  for (std::uint64_t epoch = loader.current_epoch(); epoch < settings.epochs; ++epoch) {
    wds::Progress progress(loader, epoch);
    const auto step = [&](const wds::DeviceBatch* batch) {
      const std::size_t real = batch != nullptr ? batch->host.real_size() : 0;
      std::string note;
      optimizer.zero_grad();
      if (real > 0) {
        const torch::Tensor loss =
            torch::cross_entropy_loss(model->forward((*batch)["jpg"]), (*batch)["cls"]);
        loss.backward();
        note = "loss " + std::to_string(loss.item<float>());
        ++batches;
        samples += real;
      }
      parallel.reduce_gradients(real);
      optimizer.step();  // also with no batch, so that the optimizers stay identical
      progress.advance(1, note);
      if (++steps % settings.save_every == 0 && !settings.checkpoint.empty())
        save(settings.checkpoint, model, optimizer, loader, group);
    };

    if (settings.split == "shards") {  // ranks run out at different steps
      for (const auto& joined : wds::Join(loader, epoch, group))
        step(joined.batch ? &*joined.batch : nullptr);
    } else {
      for (const wds::DeviceBatch& batch : loader.epoch(epoch)) step(&batch);
    }
  }
  parallel.agree_on_buffers();

  std::ostringstream result;
  result << "rank " << group.rank() << ": " << steps << " steps, " << batches << " with a batch, " << samples
         << " samples, parameter hash " << std::hex << parameter_hash(model);
  if (!settings.test.empty())
    result << ", test accuracy " << std::setprecision(4) << 100 * accuracy(model, settings, group) << "%";
  std::cout << result.str() + "\n";
}

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Trains a small classifier on shards with an image and a cls field.");
  app.option_defaults()->always_capture_default();
  app.add_option("shards", settings.train, "The training shards")->required();
  app.add_option("--test", settings.test, "Shards to measure the accuracy on");
  app.add_option("--split", settings.split, "Who reads what")
      ->check(CLI::IsMember({"even", "shards", "resample"}));
  app.add_option("--epochs", settings.epochs, "Epochs to train");
  app.add_option("--steps", settings.steps, "Steps in an epoch, when resampling");
  app.add_option("--batch", settings.batch, "The batch size on each rank");
  app.add_option("--size", settings.size, "The side that images are resized and cropped to");
  app.add_option("--classes", settings.classes, "The number of classes");
  app.add_option("--checkpoint", settings.checkpoint, "A file to save to, and to go on from if it exists");
  app.add_option("--save-every", settings.save_every, "Steps between checkpoints")
      ->check(CLI::PositiveNumber);
  app.add_option("--device", settings.device, "cpu, or cuda for the GPU of this rank");
  CLI11_PARSE(app, argc, argv);

  if (settings.device == "cuda") settings.device += ":" + std::to_string(wds::discover_rank().local_rank);
  const torch::Device device(settings.device);
  wds::TorchGroup group = device.is_cuda() ? wds::nccl_group(device) : wds::gloo_group();
  train(settings, group, device);
} catch (const std::exception& error) {
  std::cerr << "train: " << error.what() << "\n";
  return 1;
}
