#include <atomic>

#include "core/packed_row.hpp"
#include "core/text.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {
namespace {

/// The same decoders for use before a cache, where any that takes a random number is an error.
std::vector<Decoder> without_draws(std::vector<Decoder> decoders) {
  for (Decoder& decoder : decoders) {
    decoder.decode = [name = decoder.name, decode = decoder.decode](const Bytes& bytes,
                                                                    DecodeContext& context) {
      const Random before = context.random;
      Value value = decode(bytes, context);
      if (context.random != before) refuse_cached_draws("the decoder " + printable(name));
      return value;
    };
  }
  return decoders;
}

/// A list may be empty, so a pattern with a mistake would otherwise lose every picture in silence.
class PatternCheck {
 public:
  explicit PatternCheck(Decoder& decoder) : pattern_(join(decoder.extensions, ";")), list_(decoder.into) {
    decoder.decode = [done = is_done_, decode = decoder.decode](const Bytes& bytes, DecodeContext& context) {
      *done = true;
      return decode(bytes, context);
    };
  }

  void note(const Sample& decoded) const {
    constexpr unsigned suspicious = 100;
    if (*is_done_) return;
    const bool has_picture_left = std::ranges::any_of(decoded.fields, [](const Field& field) {
      return is_image_field(field.name) && field.value.kind() != Value::Kind::array;
    });
    if (((*samples_ += is_packed_row(decoded) ? decoded[row_keys].list().size() : 1) < suspicious &&
         !has_picture_left) ||
        is_done_->exchange(true))
      return;
    warn(cat("no field has matched ", quote(pattern_), " so far, so the list ", quote(list_), " is empty; ",
             decoded.place(), " has the fields ", printable(join(decoded.fields.names())),
             "; keep the files in each map, and write several patterns as in '*.jpg;*.png'"));
  }

 private:
  std::string pattern_;
  std::string list_;
  std::shared_ptr<std::atomic<bool>> is_done_ = std::make_shared<std::atomic<bool>>();
  std::shared_ptr<std::atomic<std::size_t>> samples_ = std::make_shared<std::atomic<std::size_t>>();
};

}  // namespace

Step decode_step(std::vector<Decoder> decoders) {
  std::vector<PatternCheck> checks;
  std::vector<std::string> names;
  names.reserve(decoders.size());
  for (Decoder& decoder : decoders) {
    if (decoder.in_states) names.push_back(printable(decoder.name));
    if (!decoder.into.empty()) checks.emplace_back(decoder);
  }
  auto work = [decoders, checks, before_cache = without_draws(decoders)](Item& item, MapContext& context) {
    const auto allocate = [&context](DType dtype, Shape shape) {
      return context.memory.row(context.position, context.columns++, dtype, std::move(shape));
    };
    decode(item.as<Sample>(), context.draws_are_cached ? before_cache : decoders,
           {context.random, context.options.io.limits, allocate, context.stop});
    for (const PatternCheck& check : checks) check.note(item.as<Sample>());
  };
  MapStage stage("decode", {.work = std::move(work), .can_fail = true});
  stage.preserves.keys = true;
  stage.settings["names"] = join(names);
  return step_of(std::move(stage));
}

}  // namespace wds::detail
