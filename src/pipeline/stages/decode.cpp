#include "core/text.hpp"
#include "pipeline/runtime/map_context.hpp"

namespace wds::detail {

Step decode_step(std::vector<Decoder> decoders) {
  std::vector<std::string> names;
  names.reserve(decoders.size());
  for (const Decoder& decoder : decoders) {
    if (decoder.in_states) names.push_back(printable(decoder.name));
  }
  auto work = [decoders = std::move(decoders)](Item& item, MapContext& context) {
    const auto allocate = [&context](DType dtype, Shape shape) {
      return context.memory.row(context.position, context.columns++, dtype, std::move(shape));
    };
    decode(item.as<Sample>(), decoders, {context.random, context.options.io.limits, allocate, context.stop});
  };
  return step_of({.kind = "decode",
                  .description = cat("decode(", join(names), ")"),
                  .preserves = Preserves::all_but_fields(),
                  .map = Map{std::move(work)},
                  .can_fail = true});
}

}  // namespace wds::detail
