#include <set>

#include "core/text.hpp"
#include "image/decode_views.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

/// The settings with which the picture is decoded for all views.
ResizeOptions common_options(const std::vector<Views>& all) {
  if (all.empty()) throw UsageError("multi_crop() has no views; give at least one");
  ResizeOptions common{.format = all[0].options.resize.format, .check_whole_file = false};
  std::set<std::string> fields;
  for (const Views& views : all) {
    const ResizeOptions& own = views.options.resize;
    const auto refuse = [&](const char* fault) {
      throw UsageError(cat("the views ", quote(views.field), " ", fault));
    };
    if (views.field.empty() || !fields.insert(views.field).second) refuse("need a field name of their own");
    if (views.count && (*views.count < 1 || *views.count > 1000)) refuse("need a count from 1 to 1000");
    if (own.format.as_stored || !own.masks.empty() || !own.photos.empty())
      refuse("cannot be stored pixels, or take other fields with them; ask for their box");
    if (!own.into.empty()) refuse("cannot be a list; give them a count");
    if (own.format.channels != common.format.channels ||
        own.format.exif_rotation != common.format.exif_rotation)
      refuse(
          "differ from the first in their channels or EXIF rotation; the picture is decoded once, so give "
          "all the same");
    common.format.floating = common.format.floating && own.format.floating;
    common.dct_scaling = common.dct_scaling && own.dct_scaling;
    common.check_whole_file = common.check_whole_file || own.check_whole_file;
  }
  return common;
}

/// Draws the views of one kind, and gives the sample their fields.
void add_outputs(std::vector<Output>& outputs, const Views& views, const Crop& crop, Size picture,
                 DecodeContext& context) {
  const Format& format = crop.options.format;
  Shape shape = RowWriter::shape(format, views.size.width, views.size.height);
  Shape box_shape{box_numbers};
  if (views.count) {
    shape.insert(shape.begin(), *views.count);
    box_shape.insert(box_shape.begin(), *views.count);
  }
  const Array pixels = context.allocate(RowWriter::dtype(format), shape);
  const Array boxes(DType::float32, box_shape);
  for (std::size_t i = 0; i < static_cast<std::size_t>(views.count.value_or(1)); ++i) {
    const View view = crop.draw(picture, context.random);
    std::ranges::copy(box_of(view, picture).values<float>(), &boxes.values<float>()[i * box_numbers]);
    outputs.push_back({view, &crop.options, views.count ? pixels.row(i) : pixels});
  }
  context.further.set(views.field, pixels);
  if (crop.options.box) context.further.set(views.field + ".box", boxes);
}

}  // namespace

Decoder multi_crop(std::string_view field, std::vector<Views> views) {
  const ResizeOptions common = common_options(views);
  std::string name = cat("multi_crop(", field);
  std::vector<Crop> crops;
  for (const Views& own : views) {
    name += cat("; ", own.field, ", ", own.count ? cat(*own.count, " of ") : "",
                crops.emplace_back(random_resized(own.size, own.options)).name);
  }
  return required_decoder(
      name + ")", field,
      [=, views = std::move(views), crops = std::move(crops)](const Bytes& bytes, DecodeContext& context) {
        if (!context.companions.empty()) {
          throw UsageError(cat("multi_crop() takes one picture, and also matches ",
                               quote(context.companions[0]),
                               "; keep one with fields(), or rename the other"));
        }
        for (const Views& own : views) {
          if (own.field != context.field && context.sample != nullptr && context.sample->contains(own.field))
            throw UsageError(
                cat("the sample already has a field ", quote(own.field), "; give the views another name"));
        }
        decode_views(bytes, common, context.limits, [&](Size picture) {
          std::vector<Output> outputs;
          for (std::size_t i = 0; i < views.size(); ++i)
            add_outputs(outputs, views[i], crops[i], picture, context);
          return outputs;
        });
        context.removes_field = !context.further.contains(context.field);
        return Value();
      });
}

}  // namespace wds::image
