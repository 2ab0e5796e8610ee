#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

/// The modes of `torch_rank` that have files of their own. Each takes the arguments after its name.
namespace test {

/// BACKEND BUCKET_BYTES [die|hang]: lists the parameters whose averaged gradient is wrong.
nlohmann::json reduce_awkward_gradients(const std::vector<std::string>& arguments);

/// Takes two steps on two ranks, and says how far the parameters are from their known values.
nlohmann::json train_large_model(const std::vector<std::string>& arguments);

/// DEVICE SHARD: counts the batches for which each promise of `to_device` and `pinned_memory` holds.
nlohmann::json copy_to_device(const std::vector<std::string>& arguments);

/// SHARDS SPLIT TIMEOUT_SECONDS: trains for an epoch, and prints the keys of each step as a line of JSON.
nlohmann::json train_on_host(const std::vector<std::string>& arguments);

}  // namespace test
