#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "pipeline/stages/token_row.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Lays documents end to end and cuts rows. Its log counts the tokens of each document, so the tokens of one
/// that is lost during a resume keep their places, which hold filling.
class PackCursor final : public UnaryCursor {
 public:
  PackCursor(const Node& own, const Scope& where, const TokenFields& fields, std::size_t length,
             LastBatch last)
      : UnaryCursor(own, where),
        log_(node, scope),
        memory_(node.demand.batch_size, scope.resources->options.batch_memory),
        fields_(fields),
        length_(length),
        last_(last) {}

  std::optional<Item> next(Access access) override {
    Item item{.seed = Random::key(scope.key, position())};
    std::optional<TokenRow> row;
    std::size_t filled = 0;
    while (filled < length_ && has_tokens(access)) {
      const std::size_t count = std::min<std::uint64_t>(length_ - filled, end_ - at_);
      if (document_.status == Item::Status::present && document_.real_samples > 0) {
        if (!row) row.emplace(fields_, length_, document_.as<Sample>(), memory_, position());
        row->put(document_.as<Sample>(), tokens().size() - (end_ - at_), count, filled);
      } else {
        item.missing_rows = std::make_shared<const std::vector<std::size_t>>();
      }
      filled += count;
      at_ += count;
    }
    if (rows_in(filled) == 0) return std::nullopt;
    if (!row) return Item{.seed = item.seed, .status = Item::Status::gap};
    item.put(std::move(*row).finish());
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
    return (tokens + (last_ == LastBatch::keep ? length_ - 1 : 0)) / length_;
  }

  const Array& tokens() const { return document_.as<Sample>()[fields_.tokens()].array(); }

  /// Goes on to a document with tokens left. Padding and skipped samples add none.
  bool has_tokens(Access access) {
    constexpr unsigned hopeless = 1'000'000;
    for (unsigned empty = 0; at_ == end_; ++empty) {
      if (empty == hopeless)
        throw DataError(cat("packed() has had ", hopeless, " empty samples in a row; check the data"));
      std::optional<Item> document = input.next(access);
      if (!document) return false;
      document_ = std::move(*document);
      padding_run_.note(document_, node);
      const std::uint64_t number = input.position() - 1;
      const bool is_empty = document_.status == Item::Status::gap || document_.real_samples == 0;
      end_ += log_.settle(number, log_.is_lost(number, document_), is_empty ? 0 : tokens().size());
      if (!is_empty && !scope.is_probe()) warn_of_lost_sequences();
    }
    return true;
  }

  /// Texts and numbers describe a whole document, so only what may belong to its tokens is worth a warning.
  void warn_of_lost_sequences() {
    for (const auto& [name, value] : document_.as<Sample>().fields) {
      const Value::Kind kind = value.kind();
      const bool is_sequence = kind == Value::Kind::array || kind == Value::Kind::list ||
                               kind == Value::Kind::object || kind == Value::Kind::numpy ||
                               (kind == Value::Kind::json && value.ordered_json().is_array());
      if (!is_sequence || fields_.contains(name) || !warned_of_.insert(name).second) continue;
      scope.resources->warn_once(
          cat(node.name(), name),
          cat("packed() leaves out the field ", quote(name),
              "; name it as aligned to pack it too, or remove it before with fields()"));
    }
  }

  StageLog log_;
  BatchMemory memory_;
  const TokenFields& fields_;
  std::size_t length_;
  LastBatch last_;
  std::set<std::string> warned_of_;
  PaddingRun padding_run_;
  Item document_;
  std::uint64_t at_ = 0;   // The number of the next token, counted over all documents.
  std::uint64_t end_ = 0;  // The number of the first token after the current document.
};

class Packed final : public Stage {
 public:
  Packed(TokenFields fields, std::size_t length, LastBatch last)
      : Stage("packed", {.order = true, .reads_to_end = true, .rereads = Preserves::Rereads::last_item}),
        fields_(std::move(fields)),
        length_(length),
        last_(last) {}

  Identity identity(const Facts& /*own*/) const override {
    Identity own = fields_.settings();
    own.update({{"length", length_}, {"drops_last", last_ == LastBatch::drop}});
    return own;
  }

  void configure(Node& node) const override { node.timed_as = kind; }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<PackCursor>(node, scope, fields_, length_, last_);
  }

 private:
  TokenFields fields_;
  std::size_t length_;
  LastBatch last_;
};

}  // namespace

Step packed_step(std::string field, std::size_t length, PackOptions options) {
  require_positive("packed", length);
  const TokenFields fields("packed", {std::move(field), options.fill, options.separator},
                           std::move(options.aligned), options.last == LastBatch::keep);
  return [=, last = options.last](StageList& list) {
    list.add(function_stage("documents", Unit::sample,
                            [fields](Item& item, MapContext&) { fields.prepare(item.as<Sample>()); }));
    list.add(Packed(fields, length, last));
  };
}

}  // namespace wds::detail
