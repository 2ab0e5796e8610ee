// `./dev libtorch` runs the tests tagged [slow], and those that need GPUs if there are any.

#include <csignal>
#include <list>

#include "image/pictures.hpp"

namespace {

/// Newer versions of Gloo print a line of their own when they connect.
std::string without_gloo_greeting(const std::string& output) {
  return output.starts_with("[Gloo]") ? output.substr(output.find('\n') + 1) : output;
}

/// The processes of one job.
struct Ranks {
  Ranks(unsigned size, const Keys& command) {
    const std::string port = cat(free_port());
    for (unsigned rank = 0; rank < size; ++rank) {
      processes.emplace_back(command, Variables{{"RANK", cat(rank)},
                                                {"WORLD_SIZE", cat(size)},
                                                {"MASTER_ADDR", "127.0.0.1"},
                                                {"MASTER_PORT", port},
                                                {"OMP_NUM_THREADS", "1"}});
    }
  }

  /// What each printed, once all have succeeded.
  Keys outputs() {
    Keys printed;
    for (Process& process : processes) {
      const Outcome outcome = process.wait();
      INFO(outcome.err);
      REQUIRE(outcome.status == 0);
      printed.push_back(without_gloo_greeting(outcome.out));
    }
    return printed;
  }

  std::list<Process> processes;
};

std::string hash_in(const std::string& output) { return output.substr(output.find("hash")); }

/// What `torch_rank device` reports about 400 batches of 4 samples.
nlohmann::json copied_to(const std::string& device) {
  const Dataset data({1600});
  const Outcome outcome = run({program("torch_rank"), "device", device, data.paths[0]});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  auto result = nlohmann::json::parse(outcome.out);
  CHECK(result["sum"] == 1600 * 1599 / 2);
  CHECK(result["on the device"] == 400);
  CHECK(result["in the allocator's memory"] == 400);
  CHECK(result["kept intact"] == 400);
  return result;
}

void check_awkward_gradients(const std::string& backend, unsigned size, const std::string& bucket_bytes) {
  const Keys outputs = Ranks(size, {program("torch_rank"), "gradients", backend, bucket_bytes}).outputs();
  CHECK(outputs == Keys(size, R"({"wrong":[]})"));
}

void check_loss_of_rank(const std::string& backend, const std::string& fault) {
  Ranks ranks(2, {program("torch_rank"), "gradients", backend, "64", fault});
  const Outcome outcome = ranks.processes.front().wait();
  CHECK(outcome.status == 1);
  CHECK(outcome.err == Mentions("rank 0 lost another rank"));
}

}  // namespace

TEST_CASE("batches are made in libtorch's memory, which lives as long as they do") { copied_to("cpu"); }

TEST_CASE("on a GPU, batches are pinned, and their device memory is used again", "[.][gpu]") {
  const nlohmann::json result = copied_to("cuda");
  CHECK(result["pinned"] == 400);
  CHECK(result["addresses"] < 32);  // Each of the 32 streams of libtorch's pool would have its own.
}

TEST_CASE("NCCL averages gradients, and a lost rank is an error", "[.][two_gpus]") {
  check_awkward_gradients("nccl", 2, "64");
  for (const char* fault : {"die", "hang"}) check_loss_of_rank("nccl", fault);
}

TEST_CASE("without a GPU, nccl_group says what is missing", "[.][slow]") {
  const Outcome outcome = run({program("torch_rank"), "gradients", "nccl", "64"},
                              {{"RANK", "1"}, {"WORLD_SIZE", "2"}, {"CUDA_VISIBLE_DEVICES", ""}});
  CHECK(outcome.status == 1);
  CHECK(outcome.err == Mentions(WDS_TORCH_HAS_CUDA ? "finds no CUDA device" : "a libtorch that has no NCCL"));
}

TEST_CASE("gradients of any type, layout and sharing are averaged, whatever the buckets") {
  check_awkward_gradients("gloo", 3, "64");
}

TEST_CASE("a group of one gives gradients the same form as a larger one", "[.][slow]") {
  check_awkward_gradients("gloo", 1, "64");
}

TEST_CASE("without Gloo, the store sums more than it takes in one value", "[.][slow]") {
  check_awkward_gradients("store", 2, "100000000");
}

TEST_CASE("a rank that dies with buckets in flight is an error") { check_loss_of_rank("gloo", "die"); }

TEST_CASE("a rank that hangs with buckets in flight is an error", "[.][slow]") {
  check_loss_of_rank("gloo", "hang");
}

TEST_CASE("two ranks train 50 million parameters over Gloo") {
  Ranks ranks(2, {program("torch_rank"), "large"});
  for (Process& process : ranks.processes) {
    const Outcome outcome = process.wait();
    INFO(outcome.err);
    CHECK(without_gloo_greeting(outcome.out) == R"({"error":0.0,"parameters":50331648})");
    CHECK(outcome.err.find("without Gloo") == std::string::npos);
  }
}

TEST_CASE("a tensor shares a batch's memory and keeps it alive") {
  const Dataset data({50});
  CHECK(run({program("torch_rank"), "share", data.paths[0]}).out == R"({"shared":true,"sum":1225})");
}

TEST_CASE("torch::data runs a loader epoch after epoch") {
  const Dataset data({50});
  write_index(data.paths);
  const auto result = nlohmann::json::parse(run({program("torch_rank"), "data", data.paths[0]}).out);
  CHECK(result["size"] == 13);
  CHECK(result["epoch and sum"].dump() == "[[0,1225],[1,1225]]");
  CHECK(result["refusal"].get<std::string>() == Mentions("batched(n)"));
}

TEST_CASE("under Join, uneven ranks end identical, and as one process on the same global batches") {
  const Dataset data({23, 6});  // the third rank has nothing
  const Keys outputs = Ranks(3, Keys{program("torch_rank"), "join"} + data.paths).outputs();
  CHECK(outputs == Keys(3, outputs[0]));
  const auto joined = nlohmann::json::parse(outputs[0]);
  const auto alone = nlohmann::json::parse(run(Keys{program("torch_rank"), "alone"} + data.paths).out);
  CHECK(joined["seen"] > 0);
  REQUIRE(joined["numbers"].size() == 12);
  CHECK(joined["numbers"][6] != 0);
  for (std::size_t i = 0; i < 12; ++i)
    CHECK(std::abs(joined["numbers"][i].get<double>() - alone["numbers"][i].get<double>()) < 1e-5);
}

TEST_CASE("training on 4, then 3, then 5 ranks ends at one process's parameters") {
  const Dataset data({23, 6, 19, 17, 21, 15});
  const auto train = [&](unsigned ranks, const char* file, const char* last_step) {
    const std::string output =
        Ranks(ranks, Keys{program("torch_rank"), "moving", data.folder / file, last_step} + data.paths)
            .outputs()[0];
    data.folder.write(file, output);
    return nlohmann::json::parse(output)["numbers"].get<std::vector<double>>();
  };
  const std::vector<double> early = train(4, "moved.json", "3");
  train(3, "moved.json", "5");
  const std::vector<double> moved = train(5, "moved.json", "8");
  const std::vector<double> alone = train(1, "alone.json", "8");
  for (std::size_t i = 0; i < 3; ++i) {
    CHECK(std::abs(moved[i] - alone[i]) < 1e-6);
    CHECK(std::abs(early[i] - alone[i]) > 1e-3);
  }
}

TEST_CASE("when a rank dies or hangs, the other fails with a message") {
  const Dataset data({9, 9});
  Ranks ranks(2, Keys{program("torch_rank"), GENERATE("die", "hang")} + data.paths);
  const Outcome outcome = ranks.processes.front().wait();
  CHECK(outcome.status == 1);
  CHECK(outcome.err == Mentions("rank 0 lost another rank"));
}

TEST_CASE("adding the rank to the seed fails on every rank") {
  const Dataset data({9, 9});
  Ranks ranks(2, Keys{program("torch_rank"), "seed"} + data.paths);
  for (Process& process : ranks.processes) CHECK(process.wait().err == Mentions("disagree on the seed"));
  for (const std::string& output : Ranks(2, Keys{program("torch_rank"), "unchecked"} + data.paths).outputs())
    CHECK(output == Mentions("disagree on the seed"));
}

TEST_CASE("a metric over padded ranks equals that of one process") {
  const Dataset data({100, 3, 58});
  const Keys command{program("validate"), data.folder.path()};
  CHECK(run(command).out == "161 samples, mean label 41.0311\n");
  CHECK(Ranks(3, command).outputs()[0] == run(command).out);
}

TEST_CASE("the trainer runs under the torchrun of another PyTorch as it does when started by hand",
          "[conda]") {
  const TempFolder folder;
  picture_shard(folder, "a.tar", 30);
  const Keys command{program("train"), folder.path(), "--batch", "4", "--epochs", "1"};
  const Keys by_hand = Ranks(2, command).outputs();
  const Outcome launched = run(Keys{conda_program("torchrun"), "--no-python", "--nproc-per-node", "2",
                                    "--master-addr", "127.0.0.1", "--master-port", cat(free_port())} +
                                   command,
                               {{"OMP_NUM_THREADS", "1"}});
  INFO(launched.err);
  CHECK(launched.status == 0);
  CHECK(launched.out == Mentions(by_hand[0], by_hand[1]));
}

TEST_CASE("the trainer, killed in an epoch and restarted, ends with the same parameters") {
  const TempFolder folder;
  picture_shard(folder, "a.tar", 150);
  picture_shard(folder, "b.tar", 61);
  const Keys command{program("train"), folder.path(), "--split",  GENERATE("even", "shards"),
                     "--batch",        "4",           "--epochs", "4"};
  const Keys whole = Ranks(2, command).outputs();
  CHECK(hash_in(whole[0]) == hash_in(whole[1]));

  const Keys saving = command + Keys{"--checkpoint", folder / "checkpoint.pt", "--save-every", "7"};
  {
    const Ranks killed(2, saving);
    REQUIRE(eventually([&] { return std::filesystem::exists(folder / "checkpoint.pt"); }));
  }
  const Keys resumed = Ranks(2, saving).outputs();
  CHECK(hash_in(resumed[0]) == hash_in(whole[0]));
  const auto steps = [](const std::string& output) { return std::stoi(output.substr(output.find(':') + 1)); };
  CHECK(steps(resumed[0]) > 0);
  CHECK(steps(resumed[0]) < steps(whole[0]));
}
