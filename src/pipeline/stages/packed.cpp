#include "core/elements.hpp"
#include "core/text.hpp"
#include "pipeline/program.hpp"
#include "pipeline/run.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Lays documents end to end and cuts rows. A landmark is {row, number of its first document, tokens of that
/// document in earlier rows}.
class PackStage final : public Cursor {
 public:
  PackStage(const Node& node, const Scope& scope, std::string field, std::size_t length, PackOptions options)
      : upstream_(Stream::before(node, scope)),
        track_(scope.run->track(node, scope)),
        key_(scope.key),
        field_(std::move(field)),
        length_(length),
        options_(options) {}

  std::optional<Item> next() override {
    if (!has_tokens()) return std::nullopt;
    track_->add({position(), upstream_.position() - 1, used_});
    const auto& first = document_->as<Sample>();
    Sample row{.key = first.key, .url = first.url, .offset = first.offset};
    const Array tokens = filled_array(tokens_->dtype(), {static_cast<std::int64_t>(length_)}, options_.fill);
    const Array segments = filled_array(DType::int32, tokens.shape(), 0);

    std::size_t filled = 0;
    for (std::int32_t segment = 1; filled < length_ && has_tokens(); ++segment) {
      const std::size_t count = std::min(length_ - filled, tokens_->size() - used_);
      copy_tokens(tokens, filled, count);
      std::fill_n(segments.values<std::int32_t>().data() + filled, count, segment);
      filled += count;
    }
    if (filled < length_ && options_.last == LastBatch::drop) return std::nullopt;
    row.fields = {{field_, tokens}, {field_ + ".segment", segments}};
    Item item{.seed = Random::key(key_, position()), .past_a_shard = past_a_shard_};
    item.put(std::move(row));
    return item;
  }

  std::uint64_t seek(std::uint64_t target) override {
    const auto mark = track_->at_or_before(target, 3);
    if (!mark || (*mark)[0] <= position()) return discard(position(), target);
    if (upstream_.position() != (*mark)[1] + 1) {
      tokens_.reset();
      upstream_.seek((*mark)[1]);
      has_tokens();
    }
    if (!tokens_ || (*mark)[2] >= tokens_->size())
      throw DataError("a document is shorter than when the loader's state was saved; restore the data");
    used_ = (*mark)[2];
    return discard((*mark)[0], target);
  }

 private:
  /// Goes on to a document with tokens left. Padding and skipped samples add none.
  bool has_tokens() {
    constexpr unsigned hopeless = 1'000'000;
    for (unsigned empty = 0; !tokens_ || used_ == tokens_->size(); ++empty) {
      if (empty == hopeless)
        throw DataError(cat("packed() has had ", hopeless, " empty samples in a row; check the data"));
      document_ = upstream_.next();
      tokens_.reset();
      used_ = 0;
      if (!document_) return false;
      past_a_shard_ = past_a_shard_ || document_->past_a_shard;
      if (document_->status == Item::Status::present && document_->real_samples > 0)
        tokens_ = document_->as<Sample>()[field_].array();
    }
    return true;
  }

  void copy_tokens(const Array& row, std::size_t at, std::size_t count) {
    if (tokens_->dtype() != row.dtype()) {
      throw DataError(cat(document_->as<Sample>().place(), ": its tokens are ", name_of(tokens_->dtype()),
                          " and those before it ", name_of(row.dtype()),
                          "; convert them to one type in a map"));
    }
    const std::size_t width = size_of(row.dtype());
    std::copy_n(tokens_->bytes().data() + used_ * width, count * width, row.bytes().data() + at * width);
    used_ += count;
  }

  Stream upstream_;
  std::shared_ptr<Track> track_;
  std::uint64_t key_;
  std::string field_;
  std::size_t length_;
  PackOptions options_;
  std::optional<Item> document_;
  std::optional<Array> tokens_;
  std::size_t used_ = 0;
  bool past_a_shard_ = false;
};

/// Checks a document on the pool, where a bad one can be skipped, and ends it with the separator.
void prepare_document(Sample& sample, const std::string& field, std::optional<double> separator) {
  const Array tokens = sample[field].array();
  if (tokens.shape().size() != 1)
    throw DataError(
        cat("field ", quote(field), " is ", tokens.describe(), "; make it one-dimensional in a map"));
  if (!separator) return;
  const Array ended = filled_array(tokens.dtype(), {tokens.shape()[0] + 1}, *separator);
  std::copy_n(tokens.bytes().data(), tokens.bytes().size(), ended.bytes().data());
  sample.fields.set(field, ended);
}

}  // namespace

Step packed_step(std::string field, std::size_t length, PackOptions options) {
  require_positive("packed", length);
  return [=, field = std::move(field)](Program& program) {
    map_step("documents", Unit::sample, [field, options](Item& item, Random&) {
      prepare_document(item.as<Sample>(), field, options.separator);
    })(program);
    program.settle();
    program.flow.lose_count("packed");
    program.flow.holes = false;
    program.describe(cat("packed(", length, options.separator ? cat(", separator ", *options.separator) : "",
                         options.last == LastBatch::drop ? ", dropping the last)" : ")"));
    program.add<PackStage>("packed", field, length, options).tally = std::make_shared<Tally>("packed");
  };
}

}  // namespace wds::detail
