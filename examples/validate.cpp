// A metric over several ranks that equals the one-process metric exactly: the even split gives the ranks
// equal steps, and each sample to one of them. The metric here is the mean label.

#include <ATen/ATen.h>

#include <iostream>
#include <wds/torch.hpp>
#include <wds/wds.hpp>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: validate SHARDS\n";
    return 2;
  }
  wds::TorchGroup group = wds::gloo_group();
  wds::Loader loader(
      wds::dataset(argv[1], {.split = wds::Split::even, .workers = 4}).fields({"cls"}).decode().batched(64));

  std::int64_t samples = 0;
  std::int64_t label_sum = 0;
  for (const wds::Batch& batch : loader.epoch(0)) {
    const at::Tensor labels = wds::to_tensor(batch["cls"]);
    // The weight is 0 only for a step of padding, on a rank that has fewer samples than steps.
    const at::Tensor sums =
        at::stack({at::ones_like(labels).sum(), labels.sum()}) * (batch.weight > 0 ? 1 : 0);
    group.sum(sums);  // a collective in every step is safe, since all ranks have as many
    samples += sums[0].item<std::int64_t>();
    label_sum += sums[1].item<std::int64_t>();
  }
  if (group.rank() == 0) {
    std::cout << samples << " samples, mean label "
              << static_cast<double>(label_sum) / static_cast<double>(samples) << "\n";
  }
} catch (const std::exception& error) {
  std::cerr << "validate: " << error.what() << "\n";
  return 1;
}
