#include <algorithm>
#include <chrono>

#include "core/errors.hpp"
#include "format/joined_reader.hpp"
#include "format/selection.hpp"
#include "io/url.hpp"
#include "pipeline/runtime/leftovers.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/skip_policy.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "pipeline/stages/field_name_check.hpp"
#include "pipeline/stages/implied.hpp"
#include "pipeline/stages/shard_timer.hpp"
#include "pipeline/stages/unnumbered.hpp"

namespace wds::detail {
namespace {

/// Where a sample lies, and enough to tell whether its shard is still the same.
struct ReadCheckpoint {
  std::uint64_t shard = 0;  ///< Its number in this stage's input.
  std::uint64_t sample_in_shard = 0;
  std::uint64_t offset = 0;
  std::uint64_t key_hash = 0;
  std::uint64_t shard_bytes = 0;  ///< Zero if unknown.

  auto members() { return std::tie(shard, sample_in_shard, offset, key_hash, shard_bytes); }
  ShardReader::Known known() const { return {sample_in_shard, {offset, key_hash}, shard_bytes}; }
};

/// A shard's samples take neighbouring positions: also bad ones, and lost ones that were counted or that the
/// saved run had passed. Indexes count from the shard's `begin`, and leave out the samples that are not
/// selected.
struct OpenShard {
  Item item;
  std::uint64_t number = 0;
  std::uint64_t index = 0;                   ///< Of the next sample.
  std::optional<std::uint64_t> end{};        ///< Where its positions end, if that is known.
  std::uint64_t known_end = 0;               ///< Its positions reach at least this far.
  std::optional<std::uint64_t> lost_from{};  ///< Samples from here on are not read.
  std::unique_ptr<JoinedReader> reader{};
  std::optional<ShardReader::Known> known{};  ///< The latest place in it that the saved run has noted.
  bool is_known_new = false;                  ///< The reader has not been told of that place yet.
  bool is_compared = false;                   ///< With what the saved run has noted.
  bool follows_piece = false;                 ///< Its reader comes from an earlier piece of the same file.
  bool logged = false;
  bool nears_end = false;
  bool was_asked_early = false;
  bool is_fetching = false;         ///< Its view's samples were asked for before its turn.
  std::optional<bool> is_remote{};  ///< Known once a sample has been read.

  const Shard& shard() const { return item.as<Shard>(); }

  /// The number in the whole file of the next sample, which must exist.
  std::uint64_t sample_in_file() const {
    return shard().selected ? shard().selected->numbers.at(index - shard().begin) : index;
  }

  /// The next sample in the file that is not wanted, or 0 where reading ahead wastes little.
  std::uint64_t run_end() const {
    if (!shard().selected) return follows_piece ? shard().end.value_or(0) : 0;
    const auto& runs = shard().selected->numbers.ranges();
    return std::ranges::upper_bound(runs, sample_in_file(), {}, &Selection::Range::end)->end;
  }
};

class ReadCursor final : public UnaryCursor {
 public:
  ReadCursor(const Node& own, const Scope& where, const ReadOptions& options)
      : UnaryCursor(own, where),
        log_(node, scope),
        options_(options),
        names_fields_(!options.fields.empty()),
        field_names_(options.fields),
        opener_(scope.resources->options.io, scope.stop) {
    if (options_.fields.empty()) options_.fields = node.demand.wanted_fields;
  }

  std::optional<Item> next(Access access) override {
    std::optional<Item> item = current_ ? read_current(position(), access, true) : std::nullopt;
    while (!item && take_shard(position())) item = read_current(position(), access, true);
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    std::uint64_t at = position();
    if (const auto boundary = log_.shortcut(target, current_ ? current_->number : next_shard_number()))
      at = go_to_shard(*boundary);
    const auto found = log_.checkpoint_before<ReadCheckpoint>(target);
    while (at < target && (current_ || take_shard(at))) {
      OpenShard& open = *current_;
      if (found && found->second.shard == open.number && found->second.sample_in_shard >= open.index) {
        open.known = found->second.known();
        open.is_known_new = true;
        if (!open.shard().selected) open.known_end = std::max(open.known_end, open.known->index);
      }
      const std::uint64_t step = std::min(target - at, open.known_end - std::min(open.known_end, open.index));
      open.index += step;
      at += step;
      if (step > 0) empty_shards_ = 0;
      if (at == target) break;
      if (open.end) {
        close_shard();
      } else if (read_current(at, std::min(access, Access::in_order), false)) {
        ++at;
      }
    }
    return at;
  }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    if (leftovers.compares_keys) compare_from(outputs.ranges().front().begin);
    return leftovers.note_samples(node, scope, outputs);
  }

  Length length() override {
    if (node.facts.endless()) return {};
    Input shards(*node.inputs[0], scope);
    std::uint64_t total = 0;
    std::vector<PaddingPlace> padding;
    while (const std::optional<Item> item = shards.next(Access::in_order)) {
      const Shard& shard = item->as<Shard>();
      if (!shard.count && !shard.selected) return {};
      const auto count = scope.counted_folds == nullptr
                             ? samples_in(shard)
                             : scope.counted_folds->count_in(shard, scope.resources->view_draw(scope.epoch),
                                                             scope.resources->options.io, scope.stop);
      if (!count) return {};
      if (shard.padding && node.facts.pads_gaps && *count > 0) padding.push_back({total, item->is_surplus});
      total += *count;
    }
    return {total, true, {}, std::move(padding)};
  }

 private:
  /// The current shard's next item; or nothing, and then the shard is closed.
  std::optional<Item> read_current(std::uint64_t at, Access access, bool with_data) {
    OpenShard& open = *current_;
    std::optional<Item> result(std::in_place);  // It is built where it is returned, which saves a move.
    Item& item = *result;
    const SelectedSamples* selected = open.shard().selected.get();
    const std::uint64_t skipped = selected != nullptr && open.index < open.known_end
                                      ? selected->skipped_before + open.sample_in_file() - open.index
                                      : 0;
    item.seed = Random::key(scope.key, at + skipped);
    if (!open.is_compared) compare_with_saved_run(open, at, access);
    std::exception_ptr error;
    std::exception_ptr shard_error;
    try {
      if (!open.lost_from || open.index < *open.lost_from) read_sample(open, access, with_data, item);
    } catch (const BadSample&) {
      error = std::current_exception();
    } catch (const std::exception&) {
      shard_error = current_error_at(shown(open.shard().url));
    }
    if (open.reader && open.reader->first().has_unnumbered()) {
      const auto unnumbered = open.reader->first().take_unnumbered(!item.value && !error);
      if (!open.shard().padding)
        report_unnumbered(node, scope, options_.warn_of_lone_links, open.number, unnumbered);
    }
    if (shard_error) lose_rest(open, shard_error);
    if (item.value) {
      note_sample(open, item.as<Sample>(), at, access);
      ++open.index;
      if (open.end ? open.index == *open.end : open.reader->first().at_end()) log_count(open);
    } else if (error || open.index < open.known_end) {
      item.put(Failure{error, "read_samples"});
      item.status = Item::Status::failed;
      ++open.index;
    } else {
      close_shard();
      result.reset();
    }
    return result;
  }

  /// Puts the sample into `item`, unless the shard ends before it.
  void read_sample(OpenShard& open, Access access, bool with_data, Item& item) {
    if (open.end && open.index >= *open.end) {
      if ((open.shard().selected ? open.shard().end : open.end) == open.shard().count) {
        reader_of(open).check_nothing_follows();
      } else if (open.reader) {
        open.reader->first().pass_end_of_range();
      }
      return;
    }
    if (access == Access::prefetch && view_of(open.shard()) != nullptr) read_view_ahead(open);
    using Reading = ShardReader::Access;
    const Clock::time_point asked = open.is_remote ? Clock::time_point() : Clock::now();
    std::optional<Sample> sample = reader_of(open).read(
        open.sample_in_file(), access == Access::sparse ? Reading::sparse : Reading::sequential, with_data,
        open.run_end());
    if (!sample && open.index < open.known_end)
      open.reader->first().fail_stale(cat("ends before sample ", open.sample_in_file()));
    if (!sample) return;
    if (!open.is_remote) {
      open.is_remote = opener_.is_on_server(open.shard().url);
      timer_.start_shard(Clock::now() - asked, open.was_asked_early, open.index, sample->offset);
    }
    sample->padding = open.shard().padding;
    item.real_samples = sample->padding ? 0 : 1;
    item.value = std::make_shared<Sample>(std::move(*sample));
  }

  /// Before a shard's first sample is read, looks for the key that the saved run noted last. That one lies in
  /// an earlier shard if the run had stopped between two.
  void compare_with_saved_run(OpenShard& open, std::uint64_t at, Access access) {
    if (open.index >= open.lost_from.value_or(open.end.value_or(UINT64_MAX))) return;
    open.is_compared = true;
    const auto found = log_.checkpoint_before<ReadCheckpoint>(at);
    if (!found) return;
    const ReadCheckpoint& noted = found->second;
    if (noted.shard == open.number) {
      has_compared_ = true;
      // Without offsets the reader starts from that sample, and fails if it is another.
      if (!open.known || has_offsets(open.shard()))
        refuse_if_rewritten(opener_, open.shard().url, options_, noted.known());
    } else if (access != Access::sparse && !std::exchange(has_compared_, true)) {
      compare_with(noted);
    }
  }

  /// Looks for the last noted key of each shard, back to the one that holds position `first`.
  void compare_from(std::uint64_t first) {
    std::optional<std::uint64_t> compared;
    for (auto found = log_.checkpoint_before<ReadCheckpoint>(never); found;) {
      const auto [at, noted] = *found;
      if (std::exchange(compared, noted.shard) != noted.shard) compare_with(noted);
      found = at > first ? log_.checkpoint_before<ReadCheckpoint>(at - 1) : std::nullopt;
    }
  }

  void compare_with(const ReadCheckpoint& noted) {
    if (log_.saved().loss_at(noted.shard) != nullptr) return;
    const Item shard = Input(*node.inputs[0], scope.probe()).fetch(noted.shard);
    refuse_if_rewritten(opener_, shard.as<Shard>().url, options_, noted.known());
  }

  void lose_rest(OpenShard& open, const std::exception_ptr& error) {
    if (open.known) refuse_if_rewritten(opener_, open.shard().url, options_, *open.known);
    rethrow_unless_skippable(error, scope.resources->options);
    if (!open.end && log_.has_passed(open.number)) log_.refuse_to_guess();
    open.reader.reset();
    open.lost_from = open.index;
    open.known_end = std::max(open.known_end, open.index);
    open.end = open.known_end;
    const std::uint64_t begin = open.shard().begin;
    log_.record_loss(open.number, {Loss::Kind::shard, open.index - begin, open.known_end - begin}, {error});
  }

  void note_sample(OpenShard& open, const Sample& sample, std::uint64_t at, Access access) {
    constexpr std::uint64_t samples_apart = 64;
    constexpr std::uint64_t bytes_apart = std::uint64_t{4} << 20U;
    ShardReader& reader = open.reader->first();
    const std::uint64_t in_file = open.sample_in_file();
    if (!last_ || open.number != last_->shard || in_file >= last_->sample_in_shard + samples_apart ||
        sample.offset >= last_->offset + bytes_apart) {
      last_ = {open.number, in_file, sample.offset, hash_of_key(sample.key) & 0xffffffffU,
               reader.stored_size().value_or(0)};
      // An index knows every offset, so there the checkpoints would only make the state larger.
      // A view names the contents of its shards itself.
      if ((open.shard().offsets_id == 0 || !open.shard().bytes) && view_of(open.shard()) == nullptr)
        log_.record_checkpoint(at, *last_);
      open.nears_end = reader.nears_end(sample.offset);
    }
    empty_shards_ = 0;
    if (!field_names_.is_done()) field_names_.check(sample, reader, node, scope);
    if (access != Access::prefetch) return;
    const bool is_remote = open.is_remote.value_or(false);
    if (looked_ahead_) {
      if (is_remote) advance_next_shard();
    } else if (open.nears_end || (is_remote && timer_.is_due(open.index, open.end, sample.offset,
                                                             reader.stored_size().value_or(0)))) {
      prepare_next_shard();
    }
  }

  JoinedReader& reader_of(OpenShard& open) {
    if (!open.reader) {
      // A stream that resamples may never start another pass, so each of its shards draws for itself.
      const bool is_resampled = node.facts.partition.method == Partition::Method::resampled;
      open.reader = std::make_unique<JoinedReader>(
          opener_, open.shard(), options_, !names_fields_,
          is_resampled ? open.item.seed : scope.resources->view_draw(scope.epoch));
    }
    if (open.known && std::exchange(open.is_known_new, false)) open.reader->first().remember(*open.known);
    return *open.reader;
  }

  /// Asks a server for the next shard shortly before this one ends, which hides the wait for its first byte.
  void prepare_next_shard() {
    looked_ahead_ = true;
    try {
      upcoming_ = pull_shard();
    } catch (const std::exception&) {
      upcoming_failure_ = std::current_exception();
    }
    if (!upcoming_ || (upcoming_->index != 0 && view_of(upcoming_->shard()) == nullptr)) return;
    upcoming_->was_asked_early = true;
    reader_of(*upcoming_).prepare();
  }

  /// A view's shard on a server needs two round trips before its first sample: one for its offsets and its
  /// part of the view, and one for the ranges. So the first overlaps all of the shard before it, and the
  /// second that shard's last requests.
  void read_view_ahead(OpenShard& open) {
    constexpr std::uint64_t last_samples = 256;
    if (!open.is_remote.value_or(true) || (!open.is_remote && !opener_.is_on_server(open.shard().url)))
      return;
    if (!looked_ahead_) {
      reader_of(open).prepare();
      prepare_next_shard();
    }
    reader_of(open).fetch_ahead(open.sample_in_file());
    if (!open.is_remote || !upcoming_ || !upcoming_->reader) return;
    if (open.index + last_samples < open.end && !timer_.is_due(open.index, open.end, 0, 0)) return;
    try {
      if (!std::exchange(upcoming_->is_fetching, true))
        upcoming_->reader->fetch_ahead(upcoming_->shard().begin);
    } catch (const std::exception&) {  // It is reported when that shard's turn comes.
      upcoming_->reader.reset();
    }
  }

  /// A connection is set up only while it is attended to, which the rest of this shard may not need.
  void advance_next_shard() {
    if (!upcoming_ || !upcoming_->reader || Clock::now() - last_advance_ < std::chrono::milliseconds(2))
      return;
    upcoming_->reader->prepare();
    last_advance_ = Clock::now();
  }

  std::optional<OpenShard> pull_shard() {
    const std::uint64_t number = input.position();
    std::optional<Item> item = input.next(Access::in_order);
    if (!item) return std::nullopt;
    const Shard& shard = item->as<Shard>();
    const std::optional<std::uint64_t> samples = samples_in(shard);
    return OpenShard{*item, number, shard.begin,
                     samples ? std::optional(shard.begin + *samples) : std::nullopt};
  }

  std::uint64_t next_shard_number() const { return upcoming_ ? upcoming_->number : input.position(); }

  /// Opens the next shard, whose first sample has position `at`, with what the saved run found in it.
  bool take_shard(std::uint64_t at) {
    constexpr unsigned hopeless = 10'000;
    if (upcoming_failure_) std::rethrow_exception(upcoming_failure_);
    current_ = std::exchange(looked_ahead_, false) ? std::exchange(upcoming_, std::nullopt) : pull_shard();
    if (node.facts.endless() && ++empty_shards_ > hopeless) {
      throw DataError(cat("an endless stream has had no sample from ", hopeless,
                          " shards in a row; check that they are not empty"));
    }
    std::unique_ptr<JoinedReader> earlier = std::move(earlier_reader_);
    if (!current_) return false;
    OpenShard& open = *current_;
    open.follows_piece = earlier && earlier->first().move_on_to(open.shard());
    if (open.follows_piece) open.reader = std::move(earlier);
    if (const auto count = log_.saved().count_of(open.number); count && !open.end)
      open.end = open.index + *count;
    if (const Loss* loss = log_.saved().loss_at(open.number)) {
      open.end = open.index + loss->positions;
      open.lost_from = open.index + loss->readable;
      log_.record_loss(open.number, *loss);
    }
    const bool is_last_passed = open.number == log_.saved().passed() && scope.passed_outputs > at;
    open.known_end = open.end.value_or(open.index + (is_last_passed ? scope.passed_outputs - at : 0));
    return true;
  }

  std::uint64_t go_to_shard(Boundary boundary) {
    current_.reset();
    if (!upcoming_ || upcoming_->number != boundary.input) {
      upcoming_.reset();
      looked_ahead_ = false;
      input.return_to(boundary.input, Access::in_order);
    }
    log_.jump_to(boundary);
    return boundary.output;
  }

  void log_count(OpenShard& open) {
    if (!std::exchange(open.logged, true)) log_.record(open.number, open.index - open.shard().begin);
  }

  void close_shard() {
    log_count(*current_);
    if (current_->shard().end) earlier_reader_ = std::move(current_->reader);
    current_.reset();
  }

  StageLog log_;
  ReadOptions options_;
  bool names_fields_;
  FieldNameCheck field_names_;
  Opener opener_;
  std::optional<OpenShard> current_;
  std::optional<OpenShard> upcoming_;
  std::exception_ptr upcoming_failure_;
  std::unique_ptr<JoinedReader> earlier_reader_;  // Kept for a later piece of the same file.
  bool looked_ahead_ = false;
  bool has_compared_ = false;
  ShardTimer timer_;
  Clock::time_point last_advance_;
  std::optional<ReadCheckpoint> last_;
  unsigned empty_shards_ = 0;
};

class ReadSamples final : public Stage {
 public:
  explicit ReadSamples(ReadOptions options)
      : Stage("read_samples", {.count = Preserves::Count::ratio,
                               .order = true,
                               .reads_to_end = true,
                               .rereads = Preserves::Rereads::last_item}),
        options_(std::move(options)) {}

  Identity identity(const Facts& own) const override {
    Identity folds = Identity::array();
    if (const auto& selected = own.sources.at(0)->folds) {
      for (const Fold& fold : selected->all()) folds.push_back({fold.share, fold.held});
    }
    return {{"stage", "read_samples"},
            {"renamed", options_.rename != nullptr},
            {"fields", printable(join(options_.fields))},
            {"folds", folds}};
  }

  void add_to(Chain& chain, std::span<const StagePtr> earlier) const override {
    chain.build(earlier);
    const Division& division = chain.setup.division;
    if (division.way != Division::Way::shards) return chain.append(shared_from_this());
    chain.append(shards_of_process_stage(division.process));
    const auto own = std::make_shared<ReadSamples>(*this);
    own->kind += cat(" in process ", division.process.index);  // The kind seeds the samples' random numbers.
    chain.append(own);
  }

  void derive(const Facts& before, Facts& facts) const override {
    facts.become(Unit::sample);
    facts.origin = Origin::each_key;
    facts.can_split_folds = before.origin == Origin::each_key;
    facts.pads_gaps = facts.partition.method == Partition::Method::even;
    facts.has_failures = true;
    for (const auto& source : facts.sources) source->options.read = options_;
  }

  void configure(Node& node) const override {
    node.log_kind = node.timed_as = "read_samples";
    node.counts.counts_shards = true;
  }

  void demand(const Node& node, Demand& demand) const override { demand.reader = &node; }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<ReadCursor>(node, scope, options_);
  }

 private:
  ReadOptions options_;
};

}  // namespace

Step read_samples_step(ReadOptions options) { return step_of(ReadSamples(std::move(options))); }

}  // namespace wds::detail
