#include "format/joined_reader.hpp"

#include <algorithm>

#include "core/field_names.hpp"
#include "format/selection.hpp"
#include "io/local/file_source.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

void add_fields(Sample& sample, Sample other, const std::vector<std::string>& replaced) {
  for (Field& field : other.fields) {
    const Value* own = sample.fields.find(field.name);
    if (own != nullptr && own->kind() == Value::Kind::bytes &&
        std::ranges::count(replaced, field.name) == 0 && own->bytes().view() != field.value.bytes().view()) {
      throw BadSample(cat(sample.place(), ": the joined shard ", printable(other.url), " has another field ",
                          quote(field.name),
                          "; name it in joined_with's option replace, or leave it out with fields()"));
    }
    sample.fields.set(std::move(field.name), std::move(field.value));
  }
}

}  // namespace

JoinedReader::JoinedReader(Opener& opener, const Shard& shard, const ReadOptions& options, bool name_unread,
                           std::uint64_t draw)
    : opener_(opener),
      options_(options),
      shard_(shard),
      draw_(draw),
      first_(opener, view_of(shard) != nullptr ? whole_file_of(shard) : shard, options, name_unread) {
  for (const Shard& companion : companions_of(shard))
    companions_.emplace_back(opener, companion, options, name_unread);
}

ViewReader& JoinedReader::view(bool random) {
  if (view_) return *view_;
  wanted_fields_ = with_other_spellings(field_alternatives(options_.fields));
  return view_.emplace(opener_, shard_, draw_, random);
}

std::optional<Sample> JoinedReader::read(std::uint64_t index, ShardReader::Access access, bool with_data,
                                         std::uint64_t run_end) {
  if (view_of(shard_) == nullptr) return read_stored(index, access, with_data, run_end);
  ViewReader& part = view(access == ShardReader::Access::random);
  if (access == ShardReader::Access::sequential) fetch_ahead(index);
  const ViewOrder& order = part.order(first_.offsets());
  const std::uint64_t number = order.at(index);
  if (index < run_begin_ || index >= run_end_) {
    const std::uint64_t most = access != ShardReader::Access::sequential ? index + 1
                               : run_end != 0                            ? run_end
                                                                         : shard_.end.value_or(order.size());
    run_begin_ = index;
    for (run_end_ = index + 1; run_end_ < most && order.at(run_end_) == order[run_end_ - 1] + 1;) ++run_end_;
  }
  std::optional<Sample> sample = read_stored(number, access, with_data, number + run_end_ - index);
  if (first_.has_unnumbered()) first_.take_unnumbered(true);  // A sample without a number is in no view.
  for (Field& field : sample&& with_data ? part.fields_of(number, sample->key) : Fields()) {
    if (wanted_fields_.empty() || names_field(wanted_fields_, field.name))
      sample->fields.set(std::move(field.name), std::move(field.value));
  }
  return sample;
}

void JoinedReader::fetch_ahead(std::uint64_t index) {
  if (view_of(shard_) == nullptr || fetches_ahead_) return;
  prepare();
  const ViewOrder& order = view().order(first_.offsets());
  ViewOrder numbers;
  const detail::Selection wanted = detail::selection_of(shard_).moved(index, UINT64_MAX, index);
  for (const auto& [begin, end] : wanted.ranges()) {
    for (std::uint64_t place = begin; place < end; ++place) numbers.push_back(order.at(place));
  }
  first_.expect(numbers);
  for (Companion& companion : companions_) {
    list_keys(companion);
    ViewOrder theirs;
    for (const std::uint32_t number : numbers) {
      const auto found = companion.numbers_with(first_.offsets().all()[number].key_hash, number);
      if (!found.empty()) theirs.push_back(static_cast<std::uint32_t>(found[0]));
    }
    companion.reader.expect(theirs);
  }
  fetches_ahead_ = true;
}

std::optional<Sample> JoinedReader::read_stored(std::uint64_t number, ShardReader::Access access,
                                                bool with_data, std::uint64_t run_end) {
  std::optional<Sample> sample = first_.read(number, access, with_data, run_end);
  for (Companion& companion : companions_) {
    if (!sample) {
      check_ends(companion, number);
      continue;
    }
    std::optional<Sample> other = read_partner(companion, *sample, number, access, with_data, run_end);
    if (!other && companion.join.missing != Missing::keep)
      throw BadSample(mismatch(companion, "lacks the key " + quote(sample->key)));
    if (other && with_data) add_fields(*sample, std::move(*other), companion.join.replace);
  }
  return sample;
}

void JoinedReader::list_keys(Companion& companion) {
  if (companion.numbers) return;
  const Shard& shard = companion.reader.shard();
  const Scan scan = has_key_hashes(shard) ? Scan{companion.reader.offsets().all(), {}, scan_failure_of(shard)}
                                          : scan_shard(opener_, shard.url, options_);
  if (scan.failure) std::rethrow_exception(scan.failure);
  companion.numbers.emplace();
  for (std::uint64_t i = 0; i + 1 < scan.starts.size(); ++i)
    companion.numbers->emplace_back(scan.starts[i].key_hash, i);
  std::ranges::sort(*companion.numbers);
}

std::vector<std::uint64_t> JoinedReader::Companion::numbers_with(std::uint64_t hash,
                                                                 std::uint64_t likely) const {
  std::vector<std::uint64_t> found;
  for (auto entry = std::ranges::lower_bound(*numbers, std::pair(hash, std::uint64_t{0}));
       entry != numbers->end() && entry->first == hash; ++entry)
    found.insert(entry->second == likely ? found.begin() : found.end(), entry->second);
  return found;
}

std::optional<Sample> JoinedReader::read_partner(Companion& companion, const Sample& sample,
                                                 std::uint64_t index, ShardReader::Access access,
                                                 bool with_data, std::uint64_t run_end) {
  ShardReader& reader = companion.reader;
  std::optional<Sample> other;
  if (!companion.numbers) {
    if (index < reader.shard().count.value_or(index + 1))
      other = reader.read(index, access, with_data, run_end);
    if (other && other->key == sample.key) return other;
    if (!can_reopen(reader.shard().url))
      throw DataError(
          mismatch(companion, "is a stream that does not go on with the key " + quote(sample.key)));
    list_keys(companion);
  }
  for (const std::uint64_t number : companion.numbers_with(hash_of_key(sample.key), index)) {
    other = reader.read(number, access, with_data, number + 1);
    if (other && other->key == sample.key) return other;
  }
  return std::nullopt;
}

void JoinedReader::check_nothing_follows() {
  if (view_of(shard_) != nullptr) return;  // It has been checked against the offsets of all samples.
  first_.check_nothing_follows();
  for (Companion& companion : companions_) check_ends(companion, first_.shard().count.value_or(0));
}

// Where keys are looked up, each sample has had its own verdict.
void JoinedReader::check_ends(Companion& companion, std::uint64_t count) {
  if (companion.numbers) return;
  const auto own = companion.reader.shard().count;
  if (own ? own != count : companion.reader.read(count, ShardReader::Access::sequential, false).has_value())
    throw DataError(mismatch(companion, cat("does not end after ", count, " samples")));
  if (own) companion.reader.check_nothing_follows();
}

void JoinedReader::prepare() {
  const bool has_view = view_of(shard_) != nullptr;
  if (has_view) view().prepare();
  first_.prepare(has_view);
  for (Companion& companion : companions_) companion.reader.prepare(has_view);
}

std::string JoinedReader::mismatch(const Companion& companion, const std::string& finding) const {
  return cat(shown(companion.reader.shard().url), ", which is joined with ", shown(first_.shard().url), ", ",
             finding,
             "; give both the same keys, set joined_with's option missing to keep or drop such samples, or "
             "look them up with associate()");
}

}  // namespace wds
