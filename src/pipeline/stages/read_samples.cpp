#include "format/joined_reader.hpp"
#include "pipeline/program.hpp"
#include "pipeline/run.hpp"

namespace wds::detail {
namespace {

/// Reads shard after shard. Every sample takes one position, also a bad one and a counted one that is lost.
/// A landmark is {position, shard's number in the input, sample's number in the shard, byte offset, key
/// hash}.
class ReadStage final : public Cursor {
 public:
  ReadStage(const Node& node, const Scope& scope, ReadOptions options)
      : node_(node),
        scope_(scope),
        options_(std::move(options)),
        opener_(scope.run->options.io, scope.stop),
        shards_(Stream::before(node, scope)),
        track_(scope.run->track(node, scope)),
        hinted_(options_.fields.empty() && scope.wanted_fields) {
    if (hinted_) options_.fields = *scope.wanted_fields;
  }

  std::optional<Item> next() override {
    while (current_ || take_shard()) {
      if (std::optional<Item> item = read_current(position(), false)) return item;
    }
    return std::nullopt;
  }

  std::uint64_t seek(std::uint64_t target) override {
    std::uint64_t at = position();
    if (const auto mark = track_->at_or_before(target, 5); mark && (*mark)[0] > at) {
      if (!current_ || current_->number != (*mark)[1]) go_to_shard((*mark)[1]);
      if (!current_)
        throw DataError("the loader state names a shard past the last; use the file as it was saved");
      current_->index = (*mark)[2];
      current_->known = {(*mark)[2], {(*mark)[3], (*mark)[4]}};
      at = (*mark)[0];
    }
    while (at < target && (current_ || take_shard())) {
      if (const auto end = current_->end()) {
        const std::uint64_t step = std::min(target - at, *end - std::min(*end, current_->index));
        current_->index += step;
        at += step;
        if (step > 0) empty_shards_ = 0;
        if (at < target) current_.reset();
      } else if (read_current(at, true)) {
        ++at;
      }
    }
    return at;
  }

  Length length() override {
    if (node_.flow.endless) return {};
    Stream shards = Stream::before(node_, scope_);
    std::uint64_t total = 0;
    while (const std::optional<Item> item = shards.next()) {
      const Shard& shard = item->as<Shard>();
      if (!shard.count) return {};
      total += shard.end.value_or(*shard.count) - shard.begin;
    }
    return Length::exactly(total);
  }

 private:
  struct OpenShard {
    Item item;
    std::uint64_t number = 0;
    std::uint64_t index = 0;  // of the next sample
    std::unique_ptr<JoinedReader> reader{};
    std::optional<ShardReader::Known> known{};
    bool lost = false;

    const Shard& shard() const { return item.as<Shard>(); }
    std::optional<std::uint64_t> end() const { return shard().end ? shard().end : shard().count; }
  };

  /// The current shard's next item; or nothing, and then the shard is closed.
  std::optional<Item> read_current(std::uint64_t at, bool passing) {
    OpenShard& open = *current_;
    const auto end = open.end();
    Item item{.seed = Random::key(scope_.key, at),
              .status = node_.flow.keeps_slots ? Item::Status::hole : Item::Status::dropped};
    bool takes_a_position = end && open.index < *end;
    try {
      if (!open.lost && (takes_a_position || !end)) {
        takes_a_position = read_sample(open, at, passing, item);
      } else if (!open.lost && end == open.shard().count) {
        reader_of(open).check_nothing_follows();
      }
    } catch (const BadSample&) {
      scope_.run->tolerate(std::current_exception(), "read_samples", false, scope_.probe);
      takes_a_position = true;
    } catch (const std::exception&) {
      scope_.run->tolerate(std::current_exception(), "read_samples", true, scope_.probe);
      open.lost = true;
    }
    if (!takes_a_position) {
      close_shard();
      return std::nullopt;
    }
    ++open.index;
    item.past_a_shard = past_a_shard_;
    return item;
  }

  bool read_sample(OpenShard& open, std::uint64_t at, bool passing, Item& item) {
    using Access = ShardReader::Access;
    JoinedReader& reader = reader_of(open);
    std::optional<Sample> sample =
        reader.read(open.index, OnDemand::active() ? Access::sparse : Access::sequential, !passing);
    if (!sample) return false;
    constexpr std::uint64_t mark_samples = 64;
    constexpr std::uint64_t mark_bytes = std::uint64_t{4} << 20U;
    if (at >= last_mark_[0] + mark_samples || open.number != last_mark_[1] ||
        sample->offset >= last_mark_[3] + mark_bytes) {
      last_mark_ = {at, open.number, open.index, sample->offset, hash_of(sample->key) & 0xffffffffU};
      track_->add(last_mark_);
    }
    empty_shards_ = 0;
    past_a_shard_ = past_a_shard_ || reader.first().at_end();
    if (!passing) prepare_next_shard(open, sample->offset);
    sample->padding = open.shard().padding;
    item.real_samples = sample->padding ? 0 : 1;
    item.status = Item::Status::present;
    item.put(std::move(*sample));
    return true;
  }

  JoinedReader& reader_of(OpenShard& open) {
    if (!open.reader) open.reader = std::make_unique<JoinedReader>(opener_, open.shard(), options_, hinted_);
    if (open.known) open.reader->first().remember(*std::exchange(open.known, std::nullopt));
    return *open.reader;
  }

  /// Asks a server for the next shard shortly before this one ends, which hides the wait for its first byte.
  void prepare_next_shard(OpenShard& open, std::uint64_t offset) {
    if (looked_ahead_ || OnDemand::active() || !open.reader->first().nears_end(offset)) return;
    looked_ahead_ = true;
    try {
      upcoming_ = pull_shard();
    } catch (const std::exception&) {
      upcoming_failure_ = std::current_exception();
    }
    if (upcoming_ && upcoming_->index == 0) reader_of(*upcoming_).prepare();
  }

  std::optional<OpenShard> pull_shard() {
    const std::uint64_t number = shards_.position();
    std::optional<Item> item = shards_.next();
    if (!item) return std::nullopt;
    const std::uint64_t begin = item->as<Shard>().begin;
    return OpenShard{std::move(*item), number, begin};
  }

  bool take_shard() {
    if (upcoming_failure_) std::rethrow_exception(upcoming_failure_);
    current_ = std::exchange(looked_ahead_, false) ? std::exchange(upcoming_, std::nullopt) : pull_shard();
    constexpr unsigned hopeless = 10'000;
    if (node_.flow.endless && ++empty_shards_ > hopeless) {
      throw DataError(cat("an endless stream has had no sample from ", hopeless,
                          " shards in a row; check that they are not empty"));
    }
    return current_.has_value();
  }

  void go_to_shard(std::uint64_t number) {
    if (!upcoming_ || upcoming_->number != number) {
      upcoming_.reset();
      looked_ahead_ = false;
      shards_.seek(number);
    }
    take_shard();
  }

  void close_shard() {
    current_.reset();
    past_a_shard_ = true;
  }

  const Node& node_;
  Scope scope_;
  ReadOptions options_;
  Opener opener_;
  Stream shards_;
  std::shared_ptr<Track> track_;
  bool hinted_;

  std::optional<OpenShard> current_;
  std::optional<OpenShard> upcoming_;
  std::exception_ptr upcoming_failure_;
  bool looked_ahead_ = false;
  Landmark last_mark_{0, std::numeric_limits<std::uint64_t>::max(), 0, 0, 0};
  unsigned empty_shards_ = 0;
  bool past_a_shard_ = false;
};

}  // namespace

Step read_samples_step(ReadOptions options) {
  return [options = std::move(options)](Program& program) {
    program.settle();
    Flow& flow = program.flow;
    flow.unit = Unit::sample;
    flow.keeps_slots = flow.even;
    flow.equal_steps = flow.equal_steps && flow.even;
    for (const auto& catalog : flow.catalogs) catalog->options.read = options;
    program.describe(cat("read_samples", options.rename ? "(renamed)" : "",
                         options.fields.empty() ? "" : cat("(", printable(join(options.fields)), ")")));
    Node& node = program.add<ReadStage>("read_samples", options);
    node.tally = std::make_shared<Tally>("read_samples");
    program.may_fail();
    node.flow = flow;
  };
}

}  // namespace wds::detail
