#include "core/text.hpp"
#include "pipeline/stages/map_stage.hpp"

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

}  // namespace

Step decode_step(const std::vector<Decoder>& decoders) {
  std::vector<std::string> names;
  names.reserve(decoders.size());
  for (const Decoder& decoder : decoders) {
    if (decoder.in_states) names.push_back(printable(decoder.name));
  }
  auto work = [decoders, before_cache = without_draws(decoders)](Item& item, MapContext& context) {
    const auto allocate = [&context](DType dtype, Shape shape) {
      return context.memory.row(context.position, context.columns++, dtype, std::move(shape));
    };
    decode(item.as<Sample>(), context.draws_are_cached ? before_cache : decoders,
           {context.random, context.options.io.limits, allocate, context.stop});
  };
  MapStage stage("decode", {.work = std::move(work), .can_fail = true});
  stage.preserves.keys = true;
  stage.settings["names"] = join(names);
  return step_of(std::move(stage));
}

}  // namespace wds::detail
