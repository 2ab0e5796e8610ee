#include <algorithm>
#include <opencv2/imgproc.hpp>

#include "cli/commands.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/image.hpp"
#include "wds/io/files.hpp"
#include "wds/opencv.hpp"

namespace wds::cli {
namespace {

constexpr int picture_size = 224;
constexpr int line_height = 16;
constexpr int gap = 8;
constexpr int cell_width = picture_size + gap;
constexpr int cell_height = picture_size + 2 * line_height + gap;

/// OpenCV's fonts have only ASCII.
void draw_line(cv::Mat& cell, int line, std::string text) {
  std::erase_if(text, [](char c) { return (static_cast<unsigned char>(c) & 0xc0U) == 0x80; });
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  cv::Mat area = cell(cv::Rect(0, picture_size + line * line_height, picture_size, line_height));
  cv::putText(area, text.substr(0, 60), {0, line_height - 4}, cv::FONT_HERSHEY_SIMPLEX, 0.4,
              cv::Scalar::all(0), 1, cv::LINE_AA);
}

cv::Mat draw_cell(const Sample& sample) {
  cv::Mat cell(cell_height, cell_width, CV_8UC3, cv::Scalar::all(255));
  cell(cv::Rect(0, 0, picture_size, picture_size)) = cv::Scalar::all(230);
  std::vector<std::string> labels;
  bool drawn = false;
  for (const auto& [name, value] : sample.fields) {
    if (value.kind() == Value::Kind::integer) labels.insert(labels.begin(), cat(name, " ", value.integer()));
    if (value.kind() == Value::Kind::text) labels.emplace_back(trim(value.text()));
    if (value.kind() != Value::Kind::array || !is_image_field(name) || std::exchange(drawn, true)) continue;
    const cv::Mat picture = image::to_mat(value.array());
    const int longer = std::max(picture.cols, picture.rows);
    const auto fitted = [&](int side) {
      return std::max(1, static_cast<int>(std::int64_t{side} * picture_size / longer));
    };
    const cv::Size size(fitted(picture.cols), fitted(picture.rows));
    cv::resize(picture,
               cell(cv::Rect({(picture_size - size.width) / 2, (picture_size - size.height) / 2}, size)),
               size, 0, 0, cv::INTER_AREA);
  }
  constexpr std::size_t key_room = 32;
  const std::string key =
      sample.key.size() > key_room ? "..." + sample.key.substr(sample.key.size() - key_room + 3) : sample.key;
  draw_line(cell, 0, sample.padding ? "(padding) " + key : key);
  draw_line(cell, 1, join(labels, "; "));
  return cell;
}

}  // namespace

int show(ShowFlags flags) {
  constexpr std::uint64_t most = 1024;
  if (!flags.pipeline.limit) flags.pipeline.limit = 24;
  if (*flags.pipeline.limit > most)
    throw UsageError(cat("a sheet holds up to ", most, " samples; lower --limit"));
  const std::string extension = lower_case(flags.output.substr(flags.output.rfind('.') + 1));
  if (extension != "png" && extension != "jpg" && extension != "jpeg")
    throw UsageError("the sheet's name must end in .png or .jpg");

  std::vector<Decoder> decoders = all_decoders("rgb8", flags.exif_rotation);
  if (flags.job != "raw")
    decoders.insert(decoders.begin(), job_decoder(flags.job, join(decoders[0].extensions, ";")));
  Loader loader(flags.pipeline.bounded(flags.pipeline.samples().decode(decoders)),
                flags.pipeline.loader_options());
  std::vector<cv::Mat> cells;
  run_loader(flags.pipeline, loader, [&](const Sample& sample) {
    cells.push_back(draw_cell(sample));
    return 1;
  });
  if (cells.empty()) throw DataError("the pipeline gave no samples to show; check the spec and the split");

  const int count = static_cast<int>(cells.size());
  const int columns = std::min(count, std::max(6, static_cast<int>(std::sqrt(count))));
  cv::Mat sheet(gap + (count + columns - 1) / columns * cell_height, gap + columns * cell_width, CV_8UC3,
                cv::Scalar::all(255));
  for (int i = 0; i < count; ++i)
    cells[i].copyTo(sheet(
        cv::Rect(gap + i % columns * cell_width, gap + i / columns * cell_height, cell_width, cell_height)));
  write_atomically(flags.output, encode({extension, image::to_array(sheet)}, image::encoders(92)).view());
  print(cat(printable(flags.output), ": ", count, " samples"));
  return 0;
}

}  // namespace wds::cli
