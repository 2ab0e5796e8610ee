// The benchmarks that need the library itself: measure NAME SCRATCH_FOLDER.

#include <sys/resource.h>

#include <fstream>
#include <iostream>
#include <set>
#include <thread>
#include <wds/wds.hpp>

namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

/// A number in one of Linux's files about this process.
double process_figure(const char* file, const std::string& name) {
  std::ifstream lines(file);
  std::string word;
  while (lines >> word && word != name) {
  }
  double figure = 0;
  lines >> figure;
  return figure;
}
double bytes_read() { return process_figure("/proc/self/io", "rchar:"); }
double peak_megabytes() { return process_figure("/proc/self/status", "VmHWM:") * 1024 / 1e6; }

/// Indexed shards whose samples are sorted by class.
std::string write_shards(const fs::path& folder, int shards, int samples_each, std::size_t bytes,
                         int classes = 1) {
  wds::ShardWriter writer(folder / "s-%04d.tar", {.max_samples = static_cast<std::uint64_t>(samples_each)});
  const int total = shards * samples_each;
  for (int i = 0; i < total; ++i)
    writer.write({.key = std::to_string(i),
                  .fields = {{"cls", i / (total / classes)}, {"txt", std::string(bytes, 'x')}}});
  writer.close();
  return folder;
}

/// Samples of the size that writing.py gives to the Python writers.
void measure_write(const fs::path& folder) {
  const auto start = Clock::now();
  write_shards(folder, 8, 12'500, 250, 100);
  std::printf("{\"samples_per_second\": %.0f}\n",
              100'000 / std::chrono::duration<double>(Clock::now() - start).count());
}

/// Stops a run of 3,200 steps five times, and resumes it in a new loader.
void resume_now_and_then(const wds::Pipeline<wds::Batch>& pipeline, double bytes_in_buffers) {
  std::puts(
      "| Stopped at | State | Read to resume, over the bytes in full buffers | Time to the next batch "
      "|\n|---|---|---|---|");
  wds::Loader running(pipeline);
  for (const wds::Batch& batch [[maybe_unused]] : running) {
    if (running.position() % 700 != 100) continue;
    const nlohmann::json state = running.state();
    std::this_thread::sleep_for(std::chrono::milliseconds(200));  // until its read-ahead is done
    wds::Loader resumed(pipeline);
    resumed.resume(state);
    const double before = bytes_read();
    const auto start = Clock::now();
    auto epoch = resumed.epoch(0);
    epoch.next();
    std::printf("| %.0f%% | %.1f kB | %.2f | %.2f s |\n", static_cast<double>(running.position()) / 32,
                static_cast<double>(state.dump().size()) / 1e3, (bytes_read() - before) / bytes_in_buffers,
                std::chrono::duration<double>(Clock::now() - start).count());
  }
}

void measure_resume(const fs::path& folder) {
  resume_now_and_then(
      wds::dataset(write_shards(folder, 16, 20'000, 4000), {.shuffle = 10'000, .workers = 4}).batched(100),
      4 * 10'000 * 4000.0);
}

void measure_mixture(const fs::path& folder) {
  std::vector<wds::Pipeline<wds::Sample>> sources;
  std::vector<double> weights;
  for (int source = 1; source <= 10; ++source) {
    const std::string shards = write_shards(folder / std::to_string(source), 8, 5000, 4000);
    sources.push_back(wds::dataset(shards, {.shuffle = 1000, .streams = 4}));
    weights.push_back(source);
  }
  const auto mixture = wds::mix_by_amount(sources, weights, "txt", wds::WhenExhausted::repeat);
  resume_now_and_then(mixture.batched(wds::global_batch(100)).with_epoch(3200), 10 * 4 * 1000 * 4000.0);
}

/// A job goes from 4 ranks to 3, 5 and 2 within one pass, with 100 steps at each size.
void measure_resize(const fs::path& folder) {
  const auto pipeline =
      wds::dataset(write_shards(folder, 16, 20'000, 4000), {.shuffle = 2000, .workers = 4}).batched(100);
  std::puts("| Ranks | Largest state | Longest time to the next batch |\n|---|---|---|");
  nlohmann::json states;
  for (const unsigned ranks : {4U, 3U, 5U, 2U}) {
    const nlohmann::json before = std::exchange(states, {});
    std::size_t bytes = 0;
    Clock::duration longest{};
    for (unsigned rank = 0; rank < ranks; ++rank) {
      const auto start = Clock::now();
      wds::Loader loader(pipeline, {.rank = rank, .world_size = ranks});
      if (!before.is_null()) loader.continue_from(before);
      auto epoch = loader.epoch(0);
      epoch.next();
      longest = std::max(longest, Clock::now() - start);
      for (int step = 1; step < 100; ++step) epoch.next();
      states.push_back(loader.state());
      bytes = std::max(bytes, states.back().dump().size());
    }
    std::printf("| %u | %.1f kB | %.2f s |\n", ranks, static_cast<double>(bytes) / 1e3,
                std::chrono::duration<double>(longest).count());
  }
}

/// One rank holds all 1,024 streams, so its state has the logs of the whole job.
void measure_changes(const fs::path& folder) {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  constexpr int shards = 100'000;
  wds::ShardWriter writer(folder / "s-%06d.tar", {.max_samples = 4});
  for (int i = 0; i < 4 * shards; ++i) writer.write({.key = std::to_string(i), .fields = {{"cls", i}}});
  writer.close();

  std::puts("| Shards | Global batch | State of all streams |\n|---|---|---|");
  nlohmann::json state;
  for (int change = 0; change <= 3; ++change) {
    std::vector<std::string> paths;
    for (int i = 0; i < shards; ++i) {
      if (i % 100 >= 3 - change)
        paths.push_back(folder / ("s-" + std::to_string(1'000'000 + i).substr(1) + ".tar"));
    }
    const std::size_t size = std::size_t{1024} * (1 + change);
    wds::Loader loader(wds::dataset(paths, {.shuffle = 100, .streams = 1024})
                           .batched(wds::global_batch(size))
                           .with_epoch(1000));
    if (change > 0) loader.continue_from(state);
    auto epoch = loader.epoch(0);
    for (int step = 0; step < 25; ++step) epoch.next();
    state = loader.state();
    std::printf("| %zu | %zu | %.0f kB |\n", paths.size(), size,
                static_cast<double>(state.dump().size()) / 1e3);
  }
}

void measure_scale(const fs::path& folder) {
  const fs::path index = folder / "index.json";
  std::ofstream text(index);
  text << R"({"wids_version": 1, "shardlist": [)";
  for (int i = 0; i < 500'000; ++i) {
    text << (i > 0 ? ",\n" : "") << R"({"url": "https://example.org/data/train-)" << 1'000'000 + i
         << R"(.tar", "nsamples": )" << 9'500 + i % 1001 << R"(, "filesize": 1000000000})";
  }
  text << "]}" << std::flush;
  const auto start = Clock::now();
  const wds::Loader loader(wds::dataset(index.string(), {.shuffle = 1000}),
                           {.rank = 1234, .world_size = 4096});
  const std::uint64_t share = loader.length().value();
  std::cout << "Of 500,000 shards on 4,096 ranks, one rank knows its " << share << " samples in "
            << std::chrono::duration<double>(Clock::now() - start).count() << " s, with a peak of "
            << peak_megabytes() << " MB.\n";
}

double classes_in_a_batch(const wds::Pipeline<wds::Sample>& samples) {
  double classes = 0;
  double batches = 0;
  for (const wds::Batch& batch :
       wds::Loader(samples.fields({"cls"}).decode().batched(256, wds::LastBatch::drop))) {
    const auto labels = batch["cls"].array().values<std::int64_t>();
    classes += static_cast<double>(std::set(labels.begin(), labels.end()).size());
    ++batches;
  }
  return classes / batches;
}

void measure_shuffle(const fs::path& folder) {
  const std::string shards = write_shards(folder, 200, 1000, 0, 200);
  std::puts("| Workers | Buffer of each | Classes in a batch |\n|---|---|---|");
  for (const auto& [workers, buffer] : std::vector<std::pair<unsigned, std::size_t>>{
           {1, 0}, {1, 1000}, {4, 1000}, {16, 1000}, {1, 10'000}, {4, 5000}, {4, 10'000}, {16, 5000}}) {
    std::printf("| %u | %zu | %.0f |\n", workers, buffer,
                classes_in_a_batch(wds::dataset(shards, {.shuffle = buffer, .workers = workers})));
  }
  std::printf("| any | `global_shuffle` | %.0f |\n",
              classes_in_a_batch(wds::global_shuffle(shards).workers(4)));
}

void measure_memory(const fs::path& folder) {
  wds::Loader loader(
      wds::dataset(write_shards(folder, 8, 1000, 20'000), {.shuffle = 500}).decode().batched(50));
  std::puts("| Epochs | Peak memory |\n|---|---|");
  for (int epoch = 1; epoch <= 100; ++epoch) {
    for (auto batches = loader.epoch(epoch); batches.next();) {
    }
    if (epoch == 1 || epoch == 10 || epoch == 100) std::printf("| %d | %.0f MB |\n", epoch, peak_megabytes());
  }
  auto paused = loader.epoch(0);
  paused.next();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(3));
  std::printf("\nA paused loader used %.1f ms of CPU time in 3 s.\n",
              1e3 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)(const fs::path&)> measures{
      {"resume", measure_resume}, {"mixture", measure_mixture}, {"changes", measure_changes},
      {"scale", measure_scale},   {"shuffle", measure_shuffle}, {"memory", measure_memory},
      {"write", measure_write},   {"resize", measure_resize}};
  const std::string name = argc > 2 ? argv[1] : "";
  if (!measures.contains(name) || !fs::create_directories(argv[2]))
    throw std::runtime_error(
        "usage: measure resume|mixture|resize|changes|scale|shuffle|memory|write NEW_FOLDER");
  measures.at(name)(argv[2]);
  fs::remove_all(argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
