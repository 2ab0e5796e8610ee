#include "core/elements.hpp"
#include "core/text.hpp"
#include "pipeline/runtime/map_context.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Lays documents end to end and cuts rows. Its log counts the tokens of each document, so the tokens of one
/// that is lost during a resume keep their places, which hold filling.
class PackCursor final : public Stage {
 public:
  PackCursor(const Node& own, const Scope& where, std::string field, std::size_t length, PackOptions options)
      : Stage(own, where), log_(node, scope), field_(std::move(field)), length_(length), options_(options) {}

  std::optional<Item> next(Access access) override {
    Item item{.seed = Random::key(scope.key, position())};
    std::optional<Sample> row;
    std::size_t filled = 0;
    for (std::int32_t segment = 0; filled < length_ && has_tokens(access);) {
      const std::size_t count = std::min<std::uint64_t>(length_ - filled, end_ - at_);
      if (document_.status == Item::Status::present && document_.real_samples > 0) {
        if (!row) row = empty_row();
        copy_tokens(*row, filled, count, ++segment);
      } else {
        item.missing_rows = std::make_shared<const std::vector<std::size_t>>();
      }
      filled += count;
      at_ += count;
    }
    if (rows_in(filled) == 0) return std::nullopt;
    if (!row) return Item{.seed = item.seed, .status = Item::Status::gap};
    item.put(std::move(*row));
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const std::uint64_t first_token = std::min<std::uint64_t>(target, INT64_MAX / length_) * length_;
    if (const std::optional<Boundary> shortcut = log_.take_shortcut(input, first_token, access)) {
      at_ = shortcut->output;
      end_ = at_;
    }
    while (at_ < first_token && has_tokens(std::min(access, Access::in_order)))
      at_ = std::min(end_, first_token);
    return rows_in(at_);
  }

 private:
  std::uint64_t rows_in(std::uint64_t tokens) const {
    return (tokens + (options_.last == LastBatch::keep ? length_ - 1 : 0)) / length_;
  }

  const Array& tokens() const { return document_.as<Sample>()[field_].array(); }

  /// Goes on to a document with tokens left. Padding and skipped samples add none.
  bool has_tokens(Access access) {
    constexpr unsigned hopeless = 1'000'000;
    for (unsigned empty = 0; at_ == end_; ++empty) {
      if (empty == hopeless)
        throw DataError(cat("packed() has had ", hopeless, " empty samples in a row; check the data"));
      std::optional<Item> document = input.next(access);
      if (!document) return false;
      document_ = std::move(*document);
      const std::uint64_t number = input.position() - 1;
      const bool is_empty = document_.status == Item::Status::gap || document_.real_samples == 0;
      end_ += log_.settle(number, log_.is_lost(number, document_), is_empty ? 0 : tokens().size());
    }
    return true;
  }

  Sample empty_row() const {
    const auto& first = document_.as<Sample>();
    const Shape shape{static_cast<std::int64_t>(length_)};
    return {.key = first.key,
            .fields = {{field_, filled_array(tokens().dtype(), shape, options_.fill)},
                       {field_ + ".segment", filled_array(DType::int32, shape, 0)}},
            .url = first.url,
            .offset = first.offset};
  }

  void copy_tokens(const Sample& row, std::size_t place, std::size_t count, std::int32_t segment) const {
    const Array& from = tokens();
    const Array& to = row[field_].array();
    if (from.dtype() != to.dtype()) {
      throw DataError(cat(document_.as<Sample>().place(), ": its tokens are ", name_of(from.dtype()),
                          " and those before it ", name_of(to.dtype()),
                          "; convert them to one type in a map"));
    }
    const std::size_t width = size_of(to.dtype());
    const std::size_t used = from.size() - (end_ - at_);
    std::copy_n(from.bytes().data() + used * width, count * width, to.bytes().data() + place * width);
    std::fill_n(row[field_ + ".segment"].array().values<std::int32_t>().data() + place, count, segment);
  }

  StageLog log_;
  std::string field_;
  std::size_t length_;
  PackOptions options_;
  Item document_;
  std::uint64_t at_ = 0;   // The number of the next token, counted over all documents.
  std::uint64_t end_ = 0;  // The number of the first token after the current document.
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
  return [=, field = std::move(field)](StageList& stages) {
    stages.add(function_spec("documents", Unit::sample, [field, options](Item& item, MapContext&) {
      prepare_document(item.as<Sample>(), field, options.separator);
    }));
    stages.add({.kind = "packed",
                .description =
                    cat("packed(", length, options.separator ? cat(", separator ", *options.separator) : "",
                        options.last == LastBatch::drop ? ", dropping the last)" : ")"),
                .preserves = {.order = true, .reads_to_end = true, .rereads = Preserves::Rereads::last_item},
                .open = open_with<PackCursor>(field, length, options),
                .timed_as = "packed",
                .number = length});
  };
}

}  // namespace wds::detail
