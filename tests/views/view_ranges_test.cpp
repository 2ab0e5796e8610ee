#include <filesystem>

#include "views/tables.hpp"

namespace {

Keys intact_keys(const Shards& view, const LoaderOptions& options = {}) {
  return labels(dataset(view).map([](const Sample& sample) {
    return sample["txt"].bytes().view().starts_with(sample.key) &&
                   sample["txt"].bytes().view().ends_with("..")
               ? sample.key
               : "damaged";
  }),
                options);
}

std::vector<std::string> ranges_asked_of(Server& server, const std::string& target) {
  Keys ranges;
  for (const Request& request : server.requests()) {
    if (request.target == target) ranges.push_back(request.header("range"));
  }
  return ranges;
}

}  // namespace

TEST_CASE("a tenth of a shard of large samples reads little more than its own bytes") {
  const Dataset data({100, 100}, 100'000);
  write_index(data.paths);
  const Keys kept = those(data.keys, [](std::size_t n) { return n % 10 == 3; });
  const Shards view = Shards(data.paths).only(kept);
  const std::uint64_t before = bytes_read();
  CHECK(intact_keys(view) == kept);
  CHECK(bytes_read() - before < kept.size() * 120'000);
}

// Which gaps are joined depends on the latency, so those in these tests have under 64 kB or over 1 MB.
TEST_CASE("a server is asked for neighbours in one range, and for far samples in one each") {
  const Dataset large({28}, 100'000);
  write_index(large.paths);
  Server server(large.folder);
  const Keys kept{"0-1", "0-2", "0-3", "0-15", "0-27"};
  CHECK(intact_keys(Shards(server.url("s0.tar")).only(kept)) == kept);
  CHECK(sorted(ranges_asked_of(server, "/s0.tar")) ==
        Keys{"bytes=0-511", "bytes=101888-407551", "bytes=1528320-1630207", "bytes=2750976-2852863"});

  const Dataset small({300}, 10);
  write_index(small.paths);
  Server other(small.folder);
  const Keys tenth = those(small.keys, [](std::size_t n) { return n % 10 == 0; });
  CHECK(intact_keys(Shards(other.url("s0.tar")).only(tenth)) == tenth);
  CHECK(ranges_asked_of(other, "/s0.tar").size() == 2);
}

TEST_CASE("several ranges are in flight at once, and their connections serve shard after shard") {
  const Dataset data(std::vector<std::size_t>(5, 100), 70'000);
  write_index(data.paths);
  Server server(data.folder);
  const Keys kept = those(data.keys, [](std::size_t n) { return n % 16 == 1; });
  const Shards view = Shards(server.url("s.index.json")).only(kept);
  {
    const IndexedDataset listed(view);  // This works the view out.
    REQUIRE(listed.size() == 35);
  }
  const std::size_t before = server.connections();
  CHECK(intact_keys(view) == kept);
  CHECK(server.connections() - before >= 6);
  CHECK(server.connections() - before <= 25);
}

TEST_CASE("a view is read right from a server that has no ranges, breaks off or compresses") {
  const Dataset data({30}, 70'000);
  shell(data.folder, "gzip --keep s0.tar");
  write_index(data.paths + Keys{data.paths[0] + ".gz"});
  const std::string fault = GENERATE("no ranges", "breaks", "gzip");
  CAPTURE(fault);
  std::size_t answers = 0;
  Server server([&](Request request) {
    if (fault == "no ranges") request.headers.erase("range");
    if (!std::filesystem::exists(data.folder.path() + request.target)) return reply(404);
    const Reply whole = file_reply(request, read_file(data.folder.path() + request.target));
    return fault == "breaks" && ++answers % 3 == 0 && whole.bytes.size() > 60'000 ? whole.cut(50'000) : whole;
  });
  const auto weight = [](std::size_t n) { return n % 4 == 1 ? 1.0 : n == 10 ? 3.0 : 0.0; };
  const Keys expected = labels(dataset(weighted_by(data.paths, data.keys, weight)));
  CHECK(intact_keys(weighted_by(server.url(fault == "gzip" ? "s0.tar.gz" : "s0.tar"), data.keys, weight),
                    {.io = {.backoff = {}}}) == expected);
}

TEST_CASE("a shard that changes between two ranges is an error") {
  const Dataset data({60}, 70'000);
  write_index(data.paths);
  std::size_t answers = 0;
  Server server([&](const Request& request) {
    std::string content = read_file(data.folder.path() + request.target);
    if (request.target == "/s0.tar" && ++answers > 3) std::ranges::replace(content, '.', ',');
    return file_reply(request, content);
  });
  const Shards view =
      Shards(server.url("s.index.json")).only(those(data.keys, [](std::size_t n) { return n % 16 == 0; }));
  CHECK(error_of<IoError>([&] { intact_keys(view); }) == Mentions("s0.tar", "changed"));
}
