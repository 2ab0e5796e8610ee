#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <vector>

#include "wds/pipeline/adapters.hpp"
#include "wds/pipeline/steps.hpp"

namespace wds {

/// An immutable description of a stream of `T`: `Shard`, `Sample`, `Batch` or a type of the user's.
/// Each method returns a longer pipeline. Nothing is read, from files or the environment, until a `Loader`
/// iterates it.
template <class T>
class Pipeline {
  static constexpr bool of_shards = std::is_same_v<T, Shard>;
  static constexpr bool of_samples = std::is_same_v<T, Sample>;
  static constexpr bool has_fields = of_samples || std::is_same_v<T, Batch>;

 public:
  using value_type = T;

  explicit Pipeline(detail::PlanPtr plan) : plan_(std::move(plan)) {}
  const detail::PlanPtr& plan() const { return plan_; }

  // Who reads what.

  /// Gives each rank every n-th item. Steps may differ between ranks, so train under `Join`.
  Pipeline split_by_node() const { return then(detail::split_by_node_step()); }

  /// Gives each worker of a rank every n-th item.
  Pipeline split_by_worker() const { return then(detail::split_by_worker_step()); }

  /// Gives each worker of each rank an equal run of samples, cut inside shards where needed. Needs counts.
  Pipeline split_evenly(Remainder remainder = Remainder::pad) const {
    static_assert(of_shards, "wds: split_evenly() divides shards; put it before read_samples()");
    return then(detail::split_evenly_step(remainder));
  }

  /// Gives each worker of each rank its own endless draws of shards, with replacement: uniform, or in
  /// proportion to `weight`. End its epochs with `with_epoch`.
  Pipeline resample(std::function<double(const Shard&)> weight = {}) const {
    static_assert(of_shards, "wds: resample() draws shards; put it before read_samples()");
    return then(detail::resample_step(std::move(weight)));
  }

  /// Declares that every rank is meant to read everything.
  Pipeline replicated() const { return then(detail::replicated_step()); }

  /// Declares that ranks may run different numbers of steps, because the trainer uses `Join`.
  Pipeline uneven_steps() const { return then(detail::uneven_steps_step()); }

  /// Opens everything before it `count` times on each rank, and takes from those workers in turn.
  Pipeline workers(unsigned count) const {
    static_assert(!of_shards,
                  "wds: workers() merges what the workers have read; put it after read_samples()");
    return then(detail::workers_step(count));
  }

  /// As `workers`, but `count` is the total over all ranks. With a `global_batch`, a job then sees the same
  /// steps, and resumes, at every world size up to `count`. Without one, the world size must divide `count`.
  Pipeline streams(unsigned count) const {
    static_assert(!of_shards,
                  "wds: streams() merges what the workers have read; put it after read_samples()");
    return then(detail::streams_step(count));
  }

  /// Names this pipeline as a source of a mixture. Reports use the name, and `continue_from` finds the source
  /// by it when others have been added or removed.
  Pipeline named(const std::string& name) const { return then(detail::named_step(name)); }

  // Reading and shuffling.

  /// Puts all shards in a new order each pass. Before a split, all ranks share that order.
  Pipeline shuffle() const {
    static_assert(of_shards, "wds: only shards are shuffled whole; give a buffer size, as in shuffle(5000)");
    return then(detail::shuffle_shards_step());
  }

  /// Holds `buffer` items, and hands on a random one as each new one arrives.
  Pipeline shuffle(std::size_t buffer) const { return then(detail::shuffle_step(buffer)); }

  /// Streams each shard's samples.
  Pipeline<Sample> read_samples(ReadOptions options = {}) const {
    static_assert(of_shards, "wds: read_samples() takes shards, and these are already read; remove it");
    return then<Sample>(detail::read_samples_step(std::move(options)));
  }

  // One item at a time. These run on the loader's threads, so functions must be safe to call at once.

  /// Keeps only these fields. "jpg;png" takes the first that is there and calls it "jpg". A missing one is
  /// an error of that sample. A pattern such as "*.jpg" keeps all that match, which may be none. Other fields
  /// are not even read, unless a function of the user's comes between.
  Pipeline fields(std::initializer_list<std::string> names) const {
    return fields(std::vector<std::string>(names));
  }
  Pipeline fields(std::vector<std::string> names) const {
    static_assert(of_samples,
                  "wds: fields() takes samples; put it after read_samples() and before batched()");
    return then(detail::fields_step(std::move(names)));
  }

  /// Decodes each field with the first of `decoders` that applies, else by the default for its extension.
  template <class... Decoders>
  Pipeline decode(const Decoders&... decoders) const {
    static_assert(of_samples,
                  "wds: decode() takes samples; put it after read_samples() and before batched()");
    static_assert(
        (std::is_convertible_v<Decoders, Decoder> && ...),
        "wds: decode() takes decoders, such as wds::image::rgb8 or wds::decoder(\"ext\", function)");
    if constexpr ((std::is_convertible_v<Decoders, Decoder> && ...)) {
      return then(detail::decode_step({Decoder(decoders)...}));
    } else {
      return *this;
    }
  }

  /// The same, with a list of decoders.
  Pipeline decode(const std::vector<Decoder>& decoders) const {
    static_assert(of_samples,
                  "wds: decode() takes samples; put it after read_samples() and before batched()");
    return then(detail::decode_step(decoders));
  }

  /// In place of `decode`, for long recordings: replaces each sample with some windows of time. Clips,
  /// waveforms and `series` among the decoders read only a window. Other fields are decoded once, and copied.
  /// A window has the fields "__start__" and "__end__", in seconds from the start of the recordings.
  Pipeline windows(std::vector<Decoder> decoders, WindowOptions options) const {
    static_assert(of_samples, "wds: windows() takes samples; use it in place of decode()");
    return then(detail::windows_step(std::move(decoders), std::move(options)));
  }

  /// Applies a function that returns a new item, or changes a `T&` and returns nothing. With a second
  /// parameter, `Random&`, it gets the item's own generator. A `Sample` returned with no key keeps the old
  /// one.
  template <class Function>
  auto map(Function function) const {
    static_assert(
        detail::TakesItem<Function, T>,
        "wds: map() needs a function of this pipeline's item (Sample before batched(), Batch after), "
        "and optionally a wds::Random&; it cannot be a mutable lambda");
    if constexpr (detail::TakesItem<Function, T>) {
      return then<detail::MapResult<Function, T>>(detail::map_step_of<T>(std::move(function)));
    } else {
      return *this;
    }
  }

  /// As `map`, with a function that returns a `std::vector` of any number of items. If it always
  /// returns the same number, give that as `ratio`: lengths and equal steps then survive it.
  template <class Function>
  auto flat_map(Function function, std::optional<std::size_t> ratio = {}) const {
    if constexpr (requires { requires detail::is_vector<detail::MapResult<Function, T>>; }) {
      using Part = typename detail::MapResult<Function, T>::value_type;
      const auto lists = map(detail::parts_function<T>(std::move(function)));
      if (!ratio) return lists.template flattened<Part>("flat_map");
      return lists.template then<Part>(
          detail::fixed_ratio_step(detail::unit_of<Part>, detail::scatter_vector<Part>, *ratio));
    } else {
      static_assert(!std::is_same_v<Function, Function>,
                    "wds: flat_map() needs a function of this pipeline's item that returns a std::vector");
      return *this;
    }
  }

  /// Gives each sample `times` times in a row, and later stages draw other random numbers for each. Before
  /// `decode`, this is repeated augmentation. Lengths and equal steps survive it.
  Pipeline repeat_each(std::size_t times) const {
    static_assert(of_samples,
                  "wds: repeat_each() takes samples; put it after read_samples() and before decode()");
    return then(detail::repeat_each_step(times));
  }

  /// Renames fields, as in `rename({{"image", "jpg;png"}})`. All the alternatives go; other fields stay.
  Pipeline rename(std::initializer_list<Rename> renames) const { return rename(std::vector(renames)); }
  Pipeline rename(const std::vector<Rename>& renames) const {
    static_assert(has_fields, "wds: rename() takes samples or batches; put it after read_samples()");
    return then(detail::rename_step(detail::unit_of<T>, renames));
  }

  /// Replaces the values of fields, as in `map_dict({{"txt", tokenize}})`.
  Pipeline map_dict(const std::vector<FieldMap>& maps) const {
    static_assert(has_fields, "wds: map_dict() takes samples or batches; put it after read_samples()");
    return then(detail::map_dict_step(detail::unit_of<T>, maps));
  }

  /// Adds the fields that `lookup` gives for each sample's key, replacing any of the same name.
  Pipeline associate(std::function<Fields(const std::string& key)> lookup) const {
    static_assert(of_samples,
                  "wds: associate() takes samples; put it after read_samples() and before batched()");
    return then(detail::associate_step(
        [lookup = std::move(lookup)](const std::string& key, const std::stop_token&) { return lookup(key); },
        false));
  }

  /// The same for a look-up that waits, as for a database. It runs on threads of its own, and should give up
  /// once the token is set.
  Pipeline associate(std::function<Fields(const std::string& key, const std::stop_token&)> lookup) const {
    static_assert(of_samples,
                  "wds: associate() takes samples; put it after read_samples() and before batched()");
    return then(detail::associate_step(std::move(lookup), true));
  }

  /// The same, with the undecoded sample of that key in another dataset. A missing key is an error of that
  /// sample.
  Pipeline associate(const IndexedDataset& others) const {
    static_assert(of_samples,
                  "wds: associate() takes samples; put it after read_samples() and before batched()");
    return then(detail::associate_step(others));
  }

  /// Takes fields out as typed values, as in `to_tuple<Array, int>("jpg;png", "cls")`. The names `__key__`,
  /// `__url__` and `__mask__`, which is false for padding, work too.
  template <class... Types, class... Names>
  Pipeline<std::tuple<Types...>> to_tuple(const Names&... names) const {
    static_assert(has_fields, "wds: to_tuple() takes samples or batches; put it after read_samples()");
    static_assert(
        sizeof...(Types) == sizeof...(Names),
        R"(wds: to_tuple() needs a type for each name, as in to_tuple<wds::Array, int>("jpg", "cls"))");
    if constexpr (has_fields && sizeof...(Types) == sizeof...(Names)) {
      const auto convert = [all = std::array<std::string, sizeof...(Names)>{names...}](const T& record) {
        return detail::tuple_of<Types...>(record, all, std::index_sequence_for<Types...>());
      };
      return then<std::tuple<Types...>>(
          detail::map_step("to_tuple", detail::Unit::other, detail::map_work<T>(convert)));
    } else {
      return then<std::tuple<Types...>>({});
    }
  }

  // Some of the items.

  /// Keeps the items for which `keep(item)`, or `keep(item, random)`, is true.
  template <class Predicate>
  Pipeline select(Predicate keep) const {
    static_assert(
        detail::JudgesItem<Predicate, T>,
        "wds: select() needs a function that takes this pipeline's item by const reference and returns bool");
    if constexpr (detail::JudgesItem<Predicate, T>) {
      return then(detail::select_step("select", detail::select_work<T>(std::move(keep))));
    } else {
      return *this;
    }
  }

  /// Keeps each item with that probability, anew in each pass.
  Pipeline rsample(double probability) const { return then(detail::rsample_step(probability)); }

  /// Keeps that share of the samples, by a hash of their keys and `salt`: the same ones in every epoch, under
  /// any seed. `not_held_out` keeps all the others. With salt 0, the fold of indexed shards has a length and
  /// equal steps.
  Pipeline held_out(double share, std::uint64_t salt = 0) const { return by_key(share, salt, true); }
  Pipeline not_held_out(double share, std::uint64_t salt = 0) const { return by_key(share, salt, false); }

  /// Keeps the first `stop` items of each pass at this place: of each worker, if it comes before `workers`.
  Pipeline slice(std::uint64_t stop) const { return slice(0, stop); }

  /// Keeps every `step`-th item from `start` up to `stop`, or to the end.
  Pipeline slice(std::uint64_t start, std::optional<std::uint64_t> stop, std::uint64_t step = 1) const {
    return then(detail::slice_step(start, stop, step));
  }

  // Batches.

  /// Collates `size` samples into a `Batch`. The size is for one rank, unless it is a `global_batch(n)`.
  Pipeline<Batch> batched(BatchSize size, LastBatch last = LastBatch::keep) const {
    return batched(size, Padding(), last);
  }

  /// The same, with arrays of different sizes padded, as in `batched(32, Padding{{"tokens"}})`.
  Pipeline<Batch> batched(BatchSize size, Padding padding, LastBatch last = LastBatch::keep) const {
    static_assert(
        of_samples,
        "wds: batched(n) takes samples; put it after read_samples() and before to_tuple(), or give it a "
        "collate function");
    return then<Batch>(detail::batched_step(size, std::move(padding), last));
  }

  /// Hands `size` items at a time to `collate`, which takes a `std::vector<T>`.
  template <std::invocable<std::vector<T>> Collate>
  auto batched(BatchSize size, Collate collate, LastBatch last = LastBatch::keep) const {
    using Result = std::decay_t<std::invoke_result_t<Collate, std::vector<T>>>;
    return then<Result>(detail::group_step(size, last, detail::unit_of<Result>,
                                           detail::gather_with<T>(std::move(collate)), false));
  }

  /// Batches samples of the same bucket, such as `by_length(...)`. At the end, each bucket gives what it has
  /// left. With a `global_batch`, each stream instead sorts 64 steps' samples by bucket, so all batches are
  /// full, but some hold neighbouring buckets.
  Pipeline<Batch> bucketed(BucketOf bucket_of, BatchSize size, Padding padding = {},
                           LastBatch last = LastBatch::keep) const {
    static_assert(of_samples, "wds: bucketed() takes samples; use it in place of batched()");
    return then<Batch>(detail::bucketed_step(std::move(bucket_of), size, std::move(padding), last));
  }

  /// Makes padded batches whose number of samples times the longest length of the array `field` is at most
  /// `tokens`. A longer sample is an error of that sample.
  Pipeline<Batch> batched_by_tokens(std::string field, std::size_t tokens,
                                    TokenBatchOptions options = {}) const {
    static_assert(of_samples, "wds: batched_by_tokens() takes samples; use it in place of batched()");
    return then<Batch>(detail::token_batches_step(std::move(field), tokens, std::move(options)));
  }

  /// Lays the one-dimensional arrays in `field` end to end, and cuts them into rows of `length`. A row is a
  /// sample with that field and the `aligned` ones. Other fields are left out, with a warning if they hold
  /// sequences. "<field>.segment" numbers the row's documents from 1, "<field>.position" numbers the tokens
  /// of each from 0, and both are 0 for filling. "<field>.offsets" has 0 and then the end of each document.
  Pipeline packed(std::string field, std::size_t length, PackOptions options = {}) const {
    static_assert(of_samples,
                  "wds: packed() takes samples; put it after the map that tokenizes, and before batched()");
    return then(detail::packed_step(std::move(field), length, std::move(options)));
  }

  /// Fills rows of `length` with whole samples. A longer sample is an error of that sample. A row has the
  /// fields of a `packed` row. "__keys__", "__urls__" and all other fields are lists with an entry for each
  /// sample. If `field` holds whole numbers, those are the lengths, and a row has only the lists.
  Pipeline packed_samples(std::string field, std::size_t length, SamplePackOptions options = {}) const {
    static_assert(of_samples, "wds: packed_samples() takes samples; put it before batched()");
    return then(detail::packed_samples_step(std::move(field), length, std::move(options)));
  }

  /// The same for samples that only a function can measure. A row has only the lists.
  Pipeline packed_samples(std::function<std::uint64_t(const Sample&)> length_of, std::size_t length,
                          SamplePackOptions options = {}) const {
    options.length_of = std::move(length_of);
    return packed_samples(std::string(), length, std::move(options));
  }

  /// Mixes each picture of a batch with the one before it, by mixup or cutmix. The labels become float32
  /// shares of the shape [rows, classes]. Padding is neither mixed nor mixed in.
  Pipeline mixup(std::string pictures, std::string labels, std::size_t classes,
                 const MixupOptions& options = {}) const {
    static_assert(std::is_same_v<T, Batch>, "wds: mixup() takes batches; put it after batched()");
    return then(detail::mixup_step(std::move(pictures), std::move(labels), classes, options));
  }

  /// Groups `size` items, without collating them.
  Pipeline<std::vector<T>> listed(BatchSize size, LastBatch last = LastBatch::keep) const {
    const auto gather = detail::gather_with<T>([](std::vector<T> items) { return items; });
    return then<std::vector<T>>(detail::group_step(size, last, detail::Unit::other, gather, true));
  }

  /// Gives the elements of each vector.
  auto unlisted() const {
    static_assert(detail::is_vector<T>,
                  "wds: unlisted() takes vectors; put it after listed(), or use unbatched()");
    if constexpr (detail::is_vector<T>) {
      return flattened<typename T::value_type>("unlisted");
    } else {
      return *this;
    }
  }

  /// Takes batches apart again.
  Pipeline<Sample> unbatched() const {
    static_assert(std::is_same_v<T, Batch>, "wds: unbatched() takes batches; put it after batched()");
    return then<Sample>(detail::unbatched_step());
  }

  // Epochs.

  /// Runs everything before it `times` times, or without end. Each pass shuffles anew.
  Pipeline repeat(std::optional<std::uint64_t> times = {}) const { return then(detail::repeat_step(times)); }

  /// Makes an epoch exactly `items` items at this place, on each rank, however many workers there are.
  /// After `resample` each epoch draws afresh; otherwise each goes on where the one before it stopped.
  Pipeline with_epoch(std::uint64_t items) const { return then(detail::with_epoch_step(items)); }

  /// Declares a length, for progress bars, and changes nothing else.
  Pipeline with_length(std::uint64_t length) const { return then(detail::with_length_step(length)); }

  /// Keeps a pass in memory. Everything before it then runs once, as in epoch 0, so shuffle and augment after
  /// it. A random stage before it is refused, unless `draws` is `Draws::keep`.
  Pipeline cached(Draws draws = Draws::refuse) const {
    static_assert(std::is_copy_constructible_v<T>,
                  "wds: cached() gives copies; put it where the items can be copied");
    return then(detail::cached_step(detail::unshare<T>, draws));
  }

  // Stages of the user's.

  /// Applies a reusable run of stages: a function from a pipeline to a pipeline.
  template <class Stages>
  auto compose(const Stages& stages) const {
    static_assert(std::invocable<const Stages&, const Pipeline&>,
                  "wds: compose() needs a function that takes this pipeline and returns a longer one");
    return stages(*this);
  }

  /// Adds a stage. `open(Upstream<T>, const Context&)` returns an object with `std::optional<Out> next()`.
  /// It resumes by replaying from a recent `Upstream::checkpoint`, or else from the start of the pass, unless
  /// it also has `std::uint64_t seek(std::uint64_t)`, as `Upstream` does.
  /// Padding bypasses it. Only a stage that seeks gets padding too, so that its positions are its input's.
  template <class Open>
  auto stage(const std::string& name, Open open, StageOptions options = {}) const {
    using Out = typename decltype(open(std::declval<Upstream<T>>(), Context()).next())::value_type;
    return then<Out>(
        detail::custom_step(name, detail::unit_of<Out>, options, detail::open_custom<T>(std::move(open))));
  }

 private:
  template <class>
  friend class Pipeline;

  template <class Part>
  Pipeline<Part> flattened(const std::string& name) const {
    return then<Part>(detail::flatten_step(name, detail::unit_of<Part>, detail::scatter_vector<Part>));
  }

  Pipeline by_key(double share, std::uint64_t salt, bool held) const {
    static_assert(of_samples,
                  "wds: held_out() takes samples; put it after read_samples() and before batched()");
    return then(detail::held_out_step(share, salt, held));
  }
  template <class Out = T>
  Pipeline<Out> then(detail::Step step) const {
    return Pipeline<Out>(detail::extend(plan_, std::move(step)));
  }

  detail::PlanPtr plan_;
};

}  // namespace wds
