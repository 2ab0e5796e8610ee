#include "format/joined_reader.hpp"

#include "format/shard_relations.hpp"
#include "io/local/file_source.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

void add_fields(Sample& sample, Sample other) {
  for (Field& field : other.fields) {
    const Value* own = sample.fields.find(field.name);
    if (own != nullptr && own->kind() == Value::Kind::bytes &&
        own->bytes().view() != field.value.bytes().view()) {
      throw BadSample(cat(sample.place(), ": the joined shard ", printable(other.url), " has another field ",
                          quote(field.name), "; leave that field out with fields()"));
    }
    sample.fields.set(std::move(field.name), std::move(field.value));
  }
}

}  // namespace

JoinedReader::JoinedReader(Opener& opener, const Shard& shard, const ReadOptions& options, bool name_unread,
                           bool tolerant)
    : opener_(opener), options_(options), tolerant_(tolerant), first_(opener, shard, options, name_unread) {
  for (const Shard& companion : companions_of(shard))
    companions_.emplace_back(opener, companion, options, name_unread);
}

std::optional<Sample> JoinedReader::read(std::uint64_t index, ShardReader::Access access, bool with_data,
                                         std::uint64_t run_end) {
  std::optional<Sample> sample = first_.read(index, access, with_data, run_end);
  for (Companion& companion : companions_) {
    if (!sample) {
      check_ends(companion, index);
      continue;
    }
    Sample other = read_partner(companion, *sample, index, access, with_data, run_end);
    if (with_data) add_fields(*sample, std::move(other));
  }
  return sample;
}

Sample JoinedReader::read_partner(Companion& companion, const Sample& sample, std::uint64_t index,
                                  ShardReader::Access access, bool with_data, std::uint64_t run_end) {
  ShardReader& reader = companion.reader;
  std::optional<Sample> other;
  if (!companion.numbers) {
    if (index < reader.shard().count.value_or(index + 1))
      other = reader.read(index, access, with_data, run_end);
    if (other && other->key == sample.key) return std::move(*other);
    const std::string message =
        mismatch(companion, other ? cat("has the key ", quote(other->key), " in place of ", quote(sample.key))
                                  : "ends before the key " + quote(sample.key));
    if (!tolerant_ || !can_reopen(reader.shard().url)) throw DataError(message);
    const Scan scan = scan_shard(opener_, reader.shard().url, options_);
    if (scan.failure) std::rethrow_exception(scan.failure);
    companion.numbers.emplace();
    for (std::uint64_t i = 0; i + 1 < scan.starts.size(); ++i)
      companion.numbers->emplace(scan.starts[i].key_hash, i);
  }
  for (auto [found, end] = companion.numbers->equal_range(hash_of_key(sample.key)); found != end; ++found) {
    other = reader.read(found->second, access, with_data);
    if (other && other->key == sample.key) return std::move(*other);
  }
  throw BadSample(mismatch(companion, "lacks the key " + quote(sample.key)));
}

void JoinedReader::check_nothing_follows() {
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
  first_.prepare();
  for (Companion& companion : companions_) companion.reader.prepare();
}

std::string JoinedReader::mismatch(const Companion& companion, const std::string& finding) const {
  return cat(shown(companion.reader.shard().url), ", which is joined with ", shown(first_.shard().url), ", ",
             finding, "; give both the same keys in the same order, or look them up with associate()");
}

}  // namespace wds
