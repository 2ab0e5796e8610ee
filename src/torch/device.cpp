#include <ATen/Context.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <mutex>

#include "core/graph_capture.hpp"
#include "core/text.hpp"
#include "torch/tensor_memory.hpp"
#include "wds/core/error.hpp"
#include "wds/torch.hpp"

namespace wds {
namespace {

/// libtorch gives a freed block of device memory only to the stream that allocated it. So one stream serves
/// all batches of a device, and the memory of earlier ones is used again. It comes from the pool of high
/// priority, since the other pool also hands out the streams on which graphs are captured.
c10::Stream copy_stream(const c10::impl::VirtualGuardImpl& cuda, c10::Device device) {
  static std::mutex mutex;
  static std::map<c10::DeviceIndex, c10::Stream> streams;
  const std::scoped_lock lock(mutex);
  if (!streams.contains(device.index()))
    streams.emplace(device.index(), cuda.getStreamFromGlobalPool(device, /*isHighPriority=*/true));
  return streams.at(device.index());
}

// On a stream of its own, the copy runs beside the trainer's kernels.
void copy_to_cuda(const std::vector<at::Tensor*>& tensors, c10::Device device) {
  const OutsideGraphCapture outside_capture;
  const c10::impl::VirtualGuardImpl cuda(device.type());
  const c10::Stream copying = copy_stream(cuda, device);
  const c10::StreamGuard on_that_stream(copying);
  for (at::Tensor* tensor : tensors) {
    *tensor = tensor->to(tensor->options().device(device), /*non_blocking=*/true);
    tensor->record_stream(cuda.getDefaultStream(device));
  }
  cuda.synchronizeStream(copying);  // The trainer may read the tensors as soon as it has the batch.
}

}  // namespace

Allocator pinned_memory() {
  if (!at::hasCUDA()) return {};
  return [allocate = tensor_memory(/*pinned=*/true)](std::size_t size) {
    const OutsideGraphCapture outside_capture;
    return allocate(size);
  };
}

const at::Tensor& DeviceBatch::operator[](const std::string& field) const {
  if (!tensors.contains(field))
    throw UsageError(cat("field ", quote(field), " is ", host[field].describe(),
                         ", so it is no tensor; read it from .host"));
  return tensors.at(field);
}

ToDevice::ToDevice(c10::Device device)
    : device_(device), index_(std::make_shared<std::atomic<c10::DeviceIndex>>(device.index())) {
  if (device.is_cuda() && !at::hasCUDA())
    throw UsageError("libtorch finds no CUDA device; choose the device \"cpu\"");
  bind_device();
}

void ToDevice::bind_device() const {
  if (device_.is_cuda() && !device_.has_index())
    *index_ = c10::impl::VirtualGuardImpl(device_.type()).getDevice().index();
}

DeviceBatch ToDevice::operator()(Batch host) const {
  const c10::Device device(device_.type(), *index_);
  DeviceBatch batch{std::move(host)};
  batch.mask = mask_tensor(batch.host);
  std::vector<at::Tensor*> tensors{&batch.mask};
  for (const auto& [name, value] : batch.host.fields) {
    if (value.kind() == Value::Kind::array) tensors.push_back(&(batch.tensors[name] = to_tensor(value)));
  }
  try {
    if (device.is_cuda()) copy_to_cuda(tensors, device);
    for (at::Tensor* tensor : tensors) *tensor = tensor->to(device);
  } catch (const c10::Error& error) {  // no fault of the data, so it must not be skipped
    throw UsageError(cat("cannot copy a batch to ", device.str(), ": ", error.what_without_backtrace()));
  }
  return batch;
}

}  // namespace wds
