#include <torch/utils.h>

#include <mutex>
#include <set>

#include "torch/modes.hpp"
#include "torch/tensor_memory.hpp"
#include "wds/torch.hpp"
#include "wds/wds.hpp"

nlohmann::json test::copy_to_device(const std::vector<std::string>& arguments) {
  const torch::Device device(arguments[0]);
  const wds::Allocator allocate = device.is_cuda() ? wds::pinned_memory() : wds::tensor_memory(false);
  std::mutex mutex;
  std::set<const std::byte*> blocks;
  const auto allocate_and_note = [&](std::size_t size) {
    wds::Bytes block = allocate(size);
    const std::scoped_lock lock(mutex);
    blocks.insert(block.data());
    return block;
  };
  wds::Loader loader(
      wds::dataset(arguments[1]).fields({"cls"}).decode().batched(4).map(wds::to_device(device)),
      {.threads = 2, .batch_memory = allocate_and_note});

  std::map<std::string, std::int64_t> counts;
  std::set<const void*> addresses;
  std::vector<torch::Tensor> kept;
  for (const wds::DeviceBatch& batch : loader) {
    const torch::Tensor host = wds::to_tensor(batch.host["cls"]);
    counts["sum"] += batch["cls"].sum().item<std::int64_t>();
    counts["on the device"] += batch["cls"].device().type() == device.type() ? 1 : 0;
    counts["pinned"] += device.is_cuda() && host.is_pinned() ? 1 : 0;
    addresses.insert(batch["cls"].data_ptr());
    kept.push_back(host);
    const std::scoped_lock lock(mutex);
    counts["in the allocator's memory"] += blocks.contains(batch.host["cls"].array().bytes().data()) ? 1 : 0;
  }
  std::int64_t first = 0;
  for (const torch::Tensor& labels : kept) {
    counts["kept intact"] += labels.equal(torch::arange(first, first + 4)) ? 1 : 0;
    first += 4;
  }
  counts["addresses"] = static_cast<std::int64_t>(addresses.size());
  return counts;
}
