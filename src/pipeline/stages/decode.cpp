#include "core/text.hpp"
#include "pipeline/maps.hpp"

namespace wds::detail {

Step decode_step(std::vector<Decoder> decoders) {
  return [decoders = std::move(decoders)](Program& program) {
    std::vector<std::string> names;
    names.reserve(decoders.size());
    for (const Decoder& decoder : decoders) names.push_back(printable(decoder.name));
    program.describe(cat("decode(", join(names), ")"));
    add_map(program,
            {.kind = "decode", .work = [decoders](Item& item, Bench& bench) {
               const auto allocate = [&bench](DType dtype, Shape shape) {
                 return bench.memory.row(bench.position, bench.columns++, dtype, std::move(shape));
               };
               decode(item.as<Sample>(), decoders, {bench.random, bench.options.io.limits, allocate});
             }});
  };
}

}  // namespace wds::detail
