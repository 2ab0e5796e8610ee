#include <ATen/Context.h>
#include <torch/version.h>

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#ifdef USE_C10D_GLOO
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#endif
#if defined(USE_C10D_NCCL) && __has_include(<nccl.h>)
#define WDS_HAS_NCCL
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
#endif

#include <atomic>
#include <cstdlib>

#include "core/text.hpp"
#include "pipeline/distributed/agreement.hpp"
#include "torch/first_line.hpp"
#include "torch/store_backend.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"
#include "wds/torch.hpp"

namespace wds {
namespace {

struct Meeting {
  RankInfo rank;
  std::string address;
  c10::intrusive_ptr<c10d::Store> store{};
};

class TorchStore final : public Store {
 public:
  TorchStore(c10::intrusive_ptr<c10d::Store> store, std::chrono::milliseconds timeout)
      : store_(std::move(store)), timeout_(timeout) {}

  std::string set_if_absent(const std::string& key, const std::string& value) override try {
    const std::vector<std::uint8_t> held = store_->compareSet(
        key, std::vector<std::uint8_t>(), std::vector<std::uint8_t>(value.begin(), value.end()));
    return {held.begin(), held.end()};
  } catch (const std::exception& error) {
    throw GroupError(first_line(error));
  }

  std::int64_t add(const std::string& key, std::int64_t amount) override try {
    return store_->add(key, amount);
  } catch (const std::exception& error) {
    throw GroupError(first_line(error));
  }

  std::chrono::milliseconds timeout() const override { return timeout_; }

 private:
  c10::intrusive_ptr<c10d::Store> store_;
  std::chrono::milliseconds timeout_;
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
    if (!options.rank)
      group.check_loaders_through(std::make_shared<TorchStore>(meeting.store, options.timeout));
    return group;
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw GroupError(
        cat("rank ", meeting.rank.rank, " of ", meeting.rank.world_size, " could not meet the others at ",
            printable(meeting.address), ":", store.port, " (", first_line(error),
            "); check that all have started, and MASTER_ADDR and MASTER_PORT. If a machine's name does not "
            "lead to its address on the ranks' network, set GLOO_SOCKET_IFNAME or NCCL_SOCKET_IFNAME"));
  }
}

#ifdef WDS_HAS_NCCL
/// By default, libtorch's watchdog thread aborts the process when a collective fails. A group that is made
/// while this object lives throws from `wait` instead. libtorch takes that choice only from the environment.
class BlockingWait {
 public:
  BlockingWait() {
    if (!chosen_by_user_) ::setenv(variable, "1", 1);
  }
  BlockingWait(const BlockingWait&) = delete;
  BlockingWait& operator=(const BlockingWait&) = delete;
  ~BlockingWait() {
    if (!chosen_by_user_) ::unsetenv(variable);
  }

 private:
  static constexpr const char* variable = TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= 202
                                              ? "TORCH_NCCL_BLOCKING_WAIT"
                                              : "NCCL_BLOCKING_WAIT";
  bool chosen_by_user_ = environment(variable) || environment("NCCL_BLOCKING_WAIT");
};
#endif

}  // namespace

void TorchGroup::check_loaders_through(std::shared_ptr<Store> store) {
  store_ = std::move(store);
  detail::store_of_job() = store_;
}

TorchGroup gloo_group(const GroupOptions& options) {
#ifdef USE_C10D_GLOO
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
          "this libtorch was built without Gloo, so sums go slowly through rank 0; for a large model, use "
          "another libtorch, or give TorchGroup a process group of your own");
    }
    return TorchGroup(
        c10::make_intrusive<StoreBackend>(meeting.store, meeting.rank.rank, meeting.rank.world_size));
  });
#endif
}

TorchGroup nccl_group([[maybe_unused]] c10::Device device, [[maybe_unused]] const GroupOptions& options) {
#ifdef WDS_HAS_NCCL
  if (discover_rank(options.rank, options.world_size).world_size == 1) return {};
  if (!device.is_cuda())
    throw UsageError(cat("NCCL cannot work on the device ", quote(device.str()), "; use gloo_group()"));
  if (!at::hasCUDA())
    throw UsageError("libtorch finds no CUDA device for NCCL; check the driver, or use gloo_group()");
  return connect(options, [&](const Meeting& meeting) {
    const BlockingWait blocking;
    const auto settings = c10d::ProcessGroupNCCL::Options::create();
    settings->timeout = options.timeout;
    return TorchGroup(c10::make_intrusive<c10d::ProcessGroupNCCL>(meeting.store, meeting.rank.rank,
                                                                  meeting.rank.world_size, settings),
                      device);
  });
#elif defined(USE_C10D_NCCL)
  throw UsageError(
      "libwds was built without nccl.h; rebuild it with WDS_NCCL_INCLUDE set to that header's folder, or use "
      "gloo_group()");
#else
  throw UsageError(
      "libwds was built with a libtorch that has no NCCL; use gloo_group(), or rebuild against a CUDA "
      "libtorch");
#endif
}

}  // namespace wds
