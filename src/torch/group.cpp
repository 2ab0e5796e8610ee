#include <ATen/ops/from_blob.h>
#include <c10/core/GradMode.h>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#if defined(USE_C10D_GLOO) && __has_include(<gloo/algorithm.h>)
#define WDS_HAS_GLOO
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#endif
#if defined(USE_C10D_NCCL) && __has_include(<nccl.h>)
#define WDS_HAS_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

#include <atomic>

#include "core/text.hpp"
#include "torch/store_backend.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"
#include "wds/torch.hpp"

namespace wds {
namespace {

std::string first_line(const std::exception& error) { return std::string(split(error.what(), '\n')[0]); }

struct Meeting {
  RankInfo rank;
  std::string address;
  c10::intrusive_ptr<c10d::Store> store{};
};

std::uint16_t launcher_port() {
  const auto port = parse_number<std::uint16_t>(environment("MASTER_PORT").value_or("29500"));
  if (!port || port == 0) throw UsageError("MASTER_PORT is not a port number; correct or unset it");
  if (environment("TORCHELASTIC_USE_AGENT_STORE") != "True") return *port;
  // torchrun serves that port, in a protocol that differs between PyTorch's versions. Jobs that share a
  // machine tend to have neighbouring ports.
  constexpr int distance = 1234;
  return *port + distance <= UINT16_MAX ? *port + distance : *port - distance;
}

/// Meets the other ranks, and has `make` build a backend on their store.
template <class Make>
TorchGroup connect(const GroupOptions& options, Make make) {
  Meeting meeting{discover_rank(options.rank, options.world_size), options.address};
  if (meeting.rank.world_size == 1) return {};
  if (meeting.address.empty()) meeting.address = environment("MASTER_ADDR").value_or("");
  if (meeting.address.empty() && meeting.rank.local_size == meeting.rank.world_size)
    meeting.address = "127.0.0.1";
  if (meeting.address.empty())
    throw UsageError("MASTER_ADDR is not set; set it to the address of rank 0's machine on all ranks");
  static std::atomic<unsigned> groups = 0;
  const std::string prefix = cat("wds/", groups++);
  c10d::TCPStoreOptions store;
  store.port = options.port != 0 ? options.port : launcher_port();
  store.isServer = meeting.rank.rank == 0;
  store.waitWorkers = false;
  store.multiTenant = true;
  store.timeout = options.timeout;
  try {
    meeting.store = c10::make_intrusive<c10d::PrefixStore>(
        prefix, c10::make_intrusive<c10d::TCPStore>(meeting.address, store));
    TorchGroup group = make(meeting);
    std::int64_t arrived = 1;
    group.sum({&arrived, 1});  // rank 0 must not leave while others still need its store
    return group;
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw GroupError(cat("rank ", meeting.rank.rank, " of ", meeting.rank.world_size,
                         " could not meet the others at ", printable(meeting.address), ":", store.port, " (",
                         first_line(error),
                         "); check that all have started, and MASTER_ADDR and MASTER_PORT"));
  }
}

}  // namespace

void TorchGroup::sum(std::span<std::int64_t> values) {
  sum(at::from_blob(values.data(), {static_cast<std::int64_t>(values.size())}, at::TensorOptions(at::kLong)));
}

void TorchGroup::sum(const at::Tensor& tensor) {
  if (size_ == 1 || tensor.numel() == 0) return;
  const c10::AutoGradMode no_grad(false);
  std::vector<at::Tensor> tensors{tensor.detach().to(device_).contiguous()};
  try {
    sum_(tensors);
  } catch (const std::exception& error) {
    throw GroupError(cat("rank ", rank_,
                         " lost another rank, which has died, hangs or has left its loop early (",
                         first_line(error),
                         "); see that rank's output, and use Join if ranks run different numbers of steps"));
  }
  tensor.detach().copy_(tensors[0]);
}

// A sum of bytes to which the others add zeros, so that a backend needs only one collective.
void TorchGroup::broadcast(const at::Tensor& tensor, unsigned from) {
  if (size_ == 1 || tensor.numel() == 0) return;
  const at::Tensor bytes = tensor.detach().flatten().clone(at::MemoryFormat::Contiguous).view(at::kByte);
  if (rank_ != from) bytes.zero_();
  sum(bytes);
  tensor.detach().copy_(bytes.view(tensor.scalar_type()).view(tensor.sizes()));
}

TorchGroup gloo_group(const GroupOptions& options) {
#ifdef WDS_HAS_GLOO
  return connect(options, [&](const Meeting& meeting) {
    using Gloo = c10d::ProcessGroupGloo;
    const auto settings = Gloo::Options::create(options.timeout);
    const auto interface = environment("GLOO_SOCKET_IFNAME");
    const bool loopback = meeting.address == "127.0.0.1";
    settings->devices.push_back(
        interface  ? Gloo::createDeviceForInterface(std::string(split(*interface, ',')[0]))
        : loopback ? Gloo::createDeviceForHostname(meeting.address)
                   : Gloo::createDefaultDevice());
    return TorchGroup(
        c10::make_intrusive<Gloo>(meeting.store, meeting.rank.rank, meeting.rank.world_size, settings));
  });
#else
  return connect(options, [&](const Meeting& meeting) {
    if (meeting.rank.rank == 0) {
      warn(
          "libwds was built without Gloo's headers, so sums go slowly through rank 0; for a large model, "
          "give TorchGroup a process group of your own");
    }
    return TorchGroup(
        c10::make_intrusive<StoreBackend>(meeting.store, meeting.rank.rank, meeting.rank.world_size));
  });
#endif
}

TorchGroup nccl_group([[maybe_unused]] c10::Device device, [[maybe_unused]] const GroupOptions& options) {
#ifdef WDS_HAS_NCCL
  return connect(options, [&](const Meeting& meeting) {
    const auto settings = c10d::ProcessGroupNCCL::Options::create();
    settings->timeout = options.timeout;
    return TorchGroup(c10::make_intrusive<c10d::ProcessGroupNCCL>(meeting.store, meeting.rank.rank,
                                                                  meeting.rank.world_size, settings),
                      device);
  });
#else
  throw UsageError(
      "libwds was built with a libtorch that has no NCCL; use gloo_group(), or rebuild against a CUDA "
      "libtorch");
#endif
}

}  // namespace wds
