#include "format/joined_reader.hpp"

#include "format/ties.hpp"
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

JoinedReader::JoinedReader(Opener& opener, const Shard& shard, const ReadOptions& options, bool name_unread)
    : first_(opener, shard, options, name_unread) {
  for (const Shard& companion : companions_of(shard))
    companions_.emplace_back(opener, companion, options, name_unread);
}

std::optional<Sample> JoinedReader::read(std::uint64_t index, ShardReader::Access access, bool with_data) {
  std::optional<Sample> sample = first_.read(index, access, with_data);
  for (ShardReader& companion : companions_) {
    if (!sample) {
      check_ends(companion, index);
      continue;
    }
    std::optional<Sample> other;
    if (index < companion.shard().count.value_or(index + 1)) other = companion.read(index, access, with_data);
    if (!other) fail(companion, "ends before the key " + quote(sample->key));
    if (other->key != sample->key)
      fail(companion, cat("has the key ", quote(other->key), " in place of ", quote(sample->key)));
    if (with_data) add_fields(*sample, std::move(*other));
  }
  return sample;
}

void JoinedReader::check_nothing_follows() {
  first_.check_nothing_follows();
  for (ShardReader& companion : companions_) check_ends(companion, first_.shard().count.value_or(0));
}

void JoinedReader::check_ends(ShardReader& companion, std::uint64_t count) {
  const auto own = companion.shard().count;
  if (own ? own != count : companion.read(count, ShardReader::Access::sequential, false).has_value())
    fail(companion, cat("does not end after ", count, " samples"));
  if (own) companion.check_nothing_follows();
}

void JoinedReader::prepare() {
  first_.prepare();
  for (ShardReader& companion : companions_) companion.prepare();
}

void JoinedReader::fail(const ShardReader& companion, const std::string& finding) const {
  throw DataError(cat(shown(companion.shard().url), ", which is joined with ", shown(first_.shard().url),
                      ", ", finding,
                      "; give both the same keys in the same order, or look them up with associate()"));
}

}  // namespace wds
