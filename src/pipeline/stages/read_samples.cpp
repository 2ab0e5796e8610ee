#include <algorithm>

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
#include "pipeline/stages/next_shard.hpp"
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
    if (access == Access::prefetch) next_.before_sample(open);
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
      next_.timer.start_shard(Clock::now() - asked, open.was_asked_early, open.index, sample->offset);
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
    if (access == Access::prefetch) next_.after_sample(open, sample.offset);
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

  std::optional<OpenShard> pull_shard() {
    const std::uint64_t number = input.position();
    std::optional<Item> item = input.next(Access::in_order);
    if (!item) return std::nullopt;
    const Shard& shard = item->as<Shard>();
    const std::optional<std::uint64_t> samples = samples_in(shard);
    return OpenShard{*item, number, shard.begin,
                     samples ? std::optional(shard.begin + *samples) : std::nullopt};
  }

  std::uint64_t next_shard_number() const { return next_.number().value_or(input.position()); }

  /// Opens the next shard, whose first sample has position `at`, with what the saved run found in it.
  bool take_shard(std::uint64_t at) {
    constexpr unsigned hopeless = 10'000;
    current_ = next_.take();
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
    if (next_.number() != boundary.input) {
      next_.forget();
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
  NextShard next_{opener_, [this] { return pull_shard(); },
                  [this](OpenShard& open) -> JoinedReader& { return reader_of(open); }};
  std::unique_ptr<JoinedReader> earlier_reader_;  // Kept for a later piece of the same file.
  bool has_compared_ = false;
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
