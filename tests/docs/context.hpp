#pragma once

// What the manual's snippets take as given.

#include <ATen/ATen.h>
#include <torch/data/dataloader.h>
#include <torch/nn/module.h>
#include <torch/optim/optimizer.h>

#include <iostream>
#include <wds/image.hpp>
#include <wds/opencv.hpp>
#include <wds/torch_data.hpp>
#include <wds/video.hpp>
#include <wds/wds.hpp>

extern std::string urls;
extern wds::Pipeline<wds::Sample> samples;
extern wds::Pipeline<wds::Batch> batches;
extern wds::Loader<wds::Batch> loader;
extern std::uint64_t epoch;
extern wds::TorchGroup group;
struct Model : torch::nn::Module {
  at::Tensor forward(const at::Tensor& images);
};
extern std::shared_ptr<Model> model;
extern torch::optim::Optimizer& optimizer;

at::Tensor loss_of(const wds::Batch& batch);
std::string fetch_token();
void export_parquet(const std::string& file, ArrowArrayStream* out);
std::unique_ptr<wds::ByteSource> open_my_store(const std::string& url, const std::stop_token& stop);
