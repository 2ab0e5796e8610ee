#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/elements.hpp"
#include "core/text.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Lays documents end to end and cuts rows. Its log counts the tokens of each document, so the tokens of one
/// that is lost during a resume keep their places, which hold filling.
class PackCursor final : public UnaryCursor {
 public:
  /// The first of `fields` holds the tokens.
  PackCursor(const Node& own, const Scope& where, std::vector<AlignedField> fields, std::size_t length,
             LastBatch last)
      : UnaryCursor(own, where),
        log_(node, scope),
        fields_(std::move(fields)),
        segments_(fields_[0].name + ".segment"),
        length_(length),
        last_(last) {}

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
    return (tokens + (last_ == LastBatch::keep ? length_ - 1 : 0)) / length_;
  }

  const Array& tokens() const { return document_.as<Sample>()[fields_[0].name].array(); }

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
                               kind == Value::Kind::object ||
                               (kind == Value::Kind::json && value.json().is_array());
      if (!is_sequence || std::ranges::count(fields_, name, &AlignedField::name) > 0 ||
          !warned_of_.insert(name).second)
        continue;
      scope.resources->warn_once(
          cat(node.name(), name),
          cat("packed() leaves out the field ", quote(name),
              "; name it as aligned to pack it too, or remove it before with fields()"));
    }
  }

  Sample empty_row() const {
    const auto& first = document_.as<Sample>();
    const Shape shape{static_cast<std::int64_t>(length_)};
    Sample row{.key = first.key, .url = first.url, .offset = first.offset};
    for (const AlignedField& field : fields_)
      row.fields.set(field.name,
                     filled_array(first[field.name].array().dtype(), shape, field.fill.value_or(0)));
    row.fields.set(segments_, filled_array(DType::int32, shape, 0));
    return row;
  }

  void copy_tokens(const Sample& row, std::size_t place, std::size_t count, std::int32_t segment) const {
    const auto& document = document_.as<Sample>();
    for (const AlignedField& field : fields_) {
      const Array& from = document[field.name].array();
      const Array& to = row[field.name].array();
      if (from.dtype() != to.dtype()) {
        throw DataError(cat(document.place(), ": its tokens in ", quote(field.name), " are ",
                            name_of(from.dtype()), " and those before it ", name_of(to.dtype()),
                            "; convert them to one type in a map"));
      }
      const std::size_t width = size_of(to.dtype());
      const std::size_t used = from.size() - (end_ - at_);
      std::copy_n(from.bytes().data() + used * width, count * width, to.bytes().data() + place * width);
    }
    std::fill_n(row[segments_].array().values<std::int32_t>().data() + place, count, segment);
  }

  StageLog log_;
  std::vector<AlignedField> fields_;
  std::string segments_;
  std::size_t length_;
  LastBatch last_;
  std::set<std::string> warned_of_;
  PaddingRun padding_run_;
  Item document_;
  std::uint64_t at_ = 0;   // The number of the next token, counted over all documents.
  std::uint64_t end_ = 0;  // The number of the first token after the current document.
};

/// Checks a document on the pool, where a bad one can be skipped, and ends it with the separator.
void prepare_document(Sample& sample, const std::vector<AlignedField>& fields, LastBatch last) {
  const std::size_t count = sample[fields[0].name].array().size();
  for (const AlignedField& field : fields) {
    const Array values = sample[field.name].array();
    if (values.shape().size() != 1)
      throw DataError(
          cat("field ", quote(field.name), " is ", values.describe(), "; make it one-dimensional in a map"));
    if (values.size() != count) {
      throw DataError(cat("field ", quote(field.name), " has ", values.size(), " values and ",
                          quote(fields[0].name), " has ", count, "; give it one for each token"));
    }
    const bool is_filled = last == LastBatch::keep || (fields[0].separator && !field.separator);
    if (is_filled && !field.fill && values.dtype() != DType::boolean) {
      throw UsageError(cat("packed() would fill the field ", quote(field.name),
                           " with 0, which may be one of its values; name it in an AlignedField with a fill, "
                           "such as -100 for labels or 0 for a mask"));
    }
    if (!fields[0].separator) continue;
    const Array ended = filled_array(values.dtype(), {values.shape()[0] + 1},
                                     field.separator.value_or(field.fill.value_or(0)));
    std::copy_n(values.bytes().data(), values.bytes().size(), ended.bytes().data());
    sample.fields.set(field.name, ended);
  }
}

class Packed final : public Stage {
 public:
  Packed(std::vector<AlignedField> fields, std::size_t length, LastBatch last)
      : Stage("packed", {.order = true, .reads_to_end = true, .rereads = Preserves::Rereads::last_item}),
        fields_(std::move(fields)),
        length_(length),
        last_(last) {}

  Identity identity(const Facts& /*own*/) const override {
    std::vector<std::string> aligned;
    for (std::size_t i = 1; i < fields_.size(); ++i) aligned.push_back(printable(fields_[i].name));
    return {{"stage", kind},
            {"length", length_},
            {"aligned", join(aligned)},
            {"separator", or_null(fields_[0].separator)},
            {"drops_last", last_ == LastBatch::drop}};
  }

  void configure(Node& node) const override { node.timed_as = kind; }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<PackCursor>(node, scope, fields_, length_, last_);
  }

 private:
  std::vector<AlignedField> fields_;
  std::size_t length_;
  LastBatch last_;
};

}  // namespace

Step packed_step(std::string field, std::size_t length, PackOptions options) {
  require_positive("packed", length);
  std::vector<AlignedField> fields{{std::move(field), options.fill, options.separator}};
  for (AlignedField& aligned : options.aligned) {
    if (std::ranges::count(fields, aligned.name, &AlignedField::name) > 0)
      throw UsageError(cat("packed() is given the field ", quote(aligned.name), " twice; name it once"));
    fields.push_back(std::move(aligned));
  }
  return [=, last = options.last](StageList& list) {
    list.add(function_stage("documents", Unit::sample, [fields, last](Item& item, MapContext&) {
      prepare_document(item.as<Sample>(), fields, last);
    }));
    list.add(Packed(fields, length, last));
  };
}

}  // namespace wds::detail
