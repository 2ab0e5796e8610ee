#include "pipeline/resume/logs.hpp"
#include "support/testing.hpp"

namespace {

using detail::Boundary;
using detail::CheckpointLog;
using detail::Counts;
using detail::Loss;

CheckpointLog through_json(const CheckpointLog& log) {
  return CheckpointLog::from_json(nlohmann::json::parse(log.to_json().dump()));
}

}  // namespace

TEST_CASE("a log knows its newest counts exactly, and true boundaries for all others") {
  Random random(1);
  CheckpointLog written;
  std::vector<std::uint64_t> starts{0};
  for (std::uint64_t input = 0; input < 20'000; ++input) {
    const std::uint64_t each = random.below(3);
    REQUIRE(written.add(Counts{input, starts.back(), 1, each}, {.runs = 100}));
    starts.push_back(starts.back() + each);
  }
  CHECK(written.to_json().dump().size() < 1500);
  for (const CheckpointLog& log : {written, through_json(written)}) {
    CHECK(log.passed() == 20'000);
    for (std::uint64_t input = 19'900; input < 20'000; ++input)
      REQUIRE(log.count_of(input) == starts[input + 1] - starts[input]);
    CHECK(!log.count_of(10'000));
    CHECK(!log.count_of(20'000));
    for (std::uint64_t output = 0; output < starts.back(); output += 7) {
      const Boundary boundary = log.boundary_before(output);
      REQUIRE(starts.at(boundary.input) == boundary.output);
      REQUIRE(boundary.output <= output);
      REQUIRE(output - boundary.output <= 2 + (starts.back() - output));  // No replay is longer than its age.
    }
  }
}

TEST_CASE("a log takes the same counts twice, and notices other ones") {
  CheckpointLog log;
  CHECK(log.add(Counts{0, 0, 10, 2}, {}));
  CHECK(log.add(Counts{5, 10, 8, 2}, {}));
  CHECK(log.passed() == 13);
  CHECK(!log.add(Counts{5, 10, 1, 3}, {}));
  CHECK(!log.add(Counts{5, 11, 1, 2}, {}));
  CHECK(!log.add(Counts{13, 27, 1, 2}, {}));

  CHECK(log.add(Counts{50, 90, 1, 1}, {}));  // A seek has jumped over the inputs between.
  CHECK(!through_json(log).count_of(20));
  CHECK(through_json(log).boundary_before(89).input == 13);
  CHECK(through_json(log).boundary_before(90).input == 50);
}

TEST_CASE("a log never forgets a loss, and keeps the worse of two") {
  CheckpointLog log;
  for (std::uint64_t input = 10; input < 5000; ++input) log.add(input, Loss{Loss::Kind::sample_in_shard});
  log.add(3, {Loss::Kind::shard, 7, 9});
  CHECK(!log.is_news(3, {Loss::Kind::shard, 8, 9}));
  log.add(3, {Loss::Kind::shard, 2, 9});
  CHECK(log.to_json()["losses"].size() == 2);
  const CheckpointLog read = through_json(log);
  CHECK(*read.loss_at(3) == Loss{Loss::Kind::shard, 2, 9});
  CHECK(read.loss_at(4999) != nullptr);
  CHECK((read.loss_at(9) == nullptr && read.loss_at(5000) == nullptr));
}

TEST_CASE("checkpoints grow sparser with age, or only the last is kept") {
  CheckpointLog many;
  CheckpointLog one;
  for (std::uint64_t position = 0; position <= 64'000; position += 64) {
    many.add(detail::Checkpoint{position, {position + 1}}, {});
    one.add(detail::Checkpoint{position, {}}, {.old_checkpoints = false});
  }
  CHECK(many.to_json()["checkpoints"].size() < 40);
  CHECK(through_json(many).checkpoint_before(63'999)->numbers == std::vector<std::uint64_t>{63'937});
  CHECK(many.checkpoint_before(60'000)->position >= 56'000);
  CHECK(one.checkpoint_before(63'999) == nullptr);
}

TEST_CASE("old passes are dropped, unless a later buffer may need their losses") {
  const detail::LogSpec plain{.name = "plain"};
  const detail::LogSpec buffered{.name = "buffered", .rereads_old_passes = true};
  detail::Logs logs;
  for (std::uint64_t pass = 0; pass < 100; ++pass) {
    for (const detail::LogSpec* stage : {&plain, &buffered}) {
      CheckpointLog& log = logs.open({stage, 0, pass});
      if (pass == 5) log.add(1, Loss());
    }
  }
  CHECK(logs.by_id.size() == 2 + 34);
  CHECK(logs.find({&buffered, 0, 5}).has_losses());
  CHECK(logs.find({&buffered, 0, 6}).passed() > 1'000'000);
  CHECK(logs.find({&buffered, 0, 100}).passed() == 0);
}
