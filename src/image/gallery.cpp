// Samples as HTML, for notebooks.

#include <openssl/evp.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>
#include <sstream>

#include "core/text.hpp"
#include "image/thumbnail.hpp"
#include "wds/core/error.hpp"
#include "wds/image.hpp"

namespace wds::image {
namespace {

/// The elements of an array of numbers, or none if its type is not one that pictures have.
std::vector<float> floats_of(const Array& array) {
  std::vector<float> floats;
  const auto take = [&]<class T>(T /*type*/) {
    if (array.dtype() != dtype_of<T>()) return;
    for (const T value : array.values<T>()) floats.push_back(static_cast<float>(value));
  };
  std::apply([&](auto... types) { (take(types), ...); },
             std::tuple<bool, std::uint8_t, std::uint16_t, std::int32_t, std::int64_t, float, double>());
  return floats;
}

/// The values that become black and white.
std::pair<float, float> range_of(const std::vector<float>& values, DType dtype) {
  if (dtype == DType::uint8) return {0, 255};
  float low = INFINITY;
  float high = -INFINITY;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return low >= high || (low >= 0 && high <= 1) ? std::pair(0.F, 1.F) : std::pair(low, high);
}

/// The array as RGB, if it has the shape of a picture. A matrix counts only in a field named like a picture.
std::optional<Array> rgb_of(const Array& array, bool is_named_as_picture) {
  const Shape& shape = array.shape();
  if (array.size() == 0 || shape.size() < (is_named_as_picture ? 2 : 3)) return std::nullopt;
  if (shape.size() > 3) return rgb_of(array.row(static_cast<std::size_t>(shape[0]) / 2), false);
  const auto counts_channels = [](std::int64_t size) { return size == 1 || size == 3 || size == 4; };
  const bool is_interleaved = shape.size() == 2 || counts_channels(shape[2]);
  const std::vector<float> values = floats_of(array);
  if (values.empty() || (!is_interleaved && !counts_channels(shape[0]))) return std::nullopt;

  Array rgb(DType::uint8, {shape[is_interleaved ? 0 : 1], shape[is_interleaved ? 1 : 2], 3});
  const std::span<std::uint8_t> levels = rgb.values<std::uint8_t>();
  const std::size_t pixels = levels.size() / 3;
  const std::size_t channels = values.size() / pixels;
  const auto [low, high] = range_of(values, array.dtype());
  for (std::size_t i = 0; i < levels.size(); ++i) {
    const std::size_t channel = i % 3 % channels;
    const float value = values[is_interleaved ? i / 3 * channels + channel : channel * pixels + i / 3];
    const float level = (value - low) / (high - low) * 255;
    levels[i] = std::isfinite(level) ? static_cast<std::uint8_t>(std::lround(level)) : 0;
  }
  return rgb;
}

std::string data_url_of(const Array& rgb) {
  constexpr int side = 224;
  const Bytes jpeg = encode({"jpg", fitted(rgb, side)}, encoders(90));
  std::vector<unsigned char> text((jpeg.size() + 2) / 3 * 4 + 1);
  ::EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(jpeg.data()),
                    static_cast<int>(jpeg.size()));
  return cat("data:image/jpeg;base64,", reinterpret_cast<const char*>(text.data()));
}

std::string caption_of(const Value& value) {
  if (value.kind() == Value::Kind::text) return std::string(trim(value.text()));
  if (value.kind() == Value::Kind::integer) return cat(value.integer());
  if (value.kind() == Value::Kind::real) return cat(value.real());
  if (value.kind() == Value::Kind::json)
    return value.json().dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return value.describe();
}

void add_caption(pugi::xml_node figure, std::string text) {
  constexpr std::size_t longest = 600;
  std::size_t end = std::min(longest, text.size());
  while (end > 0 && end < text.size() && (static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80) --end;
  if (end < text.size()) text = text.substr(0, end) + " ...";
  figure.append_child("div").text().set(printable(text).c_str());
}

void add_field(pugi::xml_node figure, const Field& field) {
  // The elements of a Python tuple have only numbers for names.
  const std::string label = field.name.starts_with("__") ? "" : field.name + ": ";
  Sample alone{.fields = {field}};
  try {
    decode(alone, {rgb8});
  } catch (const Error& error) {
    return add_caption(figure, label + error.what());
  }
  const Value& value = alone.fields.begin()->value;
  const std::optional<Array> rgb =
      value.kind() == Value::Kind::array ? rgb_of(value.array(), is_image_field(field.name)) : std::nullopt;
  if (!rgb) return add_caption(figure, label + caption_of(value));
  pugi::xml_node picture = figure.insert_child_before("img", figure.child("div"));
  picture.append_attribute("src").set_value(data_url_of(*rgb).c_str());
  picture.append_attribute("title").set_value(printable(label + value.describe()).c_str());
}

}  // namespace

std::string gallery(const std::vector<Sample>& samples, std::size_t left_out) {
  pugi::xml_document document;
  pugi::xml_node all = document.append_child("div");
  // Jupyter would set a caption's text between two dollar signs as a formula.
  all.append_attribute("class").set_value("tex2jax_ignore mathjax_ignore");
  all.append_attribute("style").set_value("display: flex; flex-wrap: wrap; gap: 12px; font-size: small");
  for (const Sample& sample : samples) {
    pugi::xml_node figure = all.append_child("figure");
    figure.append_attribute("style").set_value("margin: 0; width: 224px; overflow-wrap: anywhere");
    add_caption(figure, sample.padding ? "(padding) " + sample.key : sample.key);
    figure.child("div").append_attribute("style").set_value("font-weight: bold");
    for (const Field& field : sample.fields) add_field(figure, field);
  }
  if (left_out > 0) add_caption(all, cat("and ", left_out, " more"));
  std::ostringstream html;
  all.print(html, "", pugi::format_raw | pugi::format_no_empty_element_tags);
  return html.str();
}

}  // namespace wds::image
