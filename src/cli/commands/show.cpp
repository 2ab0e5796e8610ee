#include <algorithm>
#include <cmath>

#include "cli/commands.hpp"
#include "cli/commands/chosen.hpp"
#include "cli/commands/jobs.hpp"
#include "core/text.hpp"
#include "image/pixels.hpp"
#include "image/thumbnail.hpp"
#include "wds/core/error.hpp"
#include "wds/io/files.hpp"

#ifdef WDS_HAS_OPENCV
#include <opencv2/imgproc.hpp>
#endif

namespace wds::cli {
namespace {

constexpr int picture_size = 224;
constexpr int line_height = 16;
constexpr int gap = 8;
constexpr int cell_width = picture_size + gap;
constexpr int cell_height = picture_size + 2 * line_height + gap;

/// What the sheet shows of one sample.
struct Cell {
  std::optional<Array> picture{};  ///< It fits into a square of `picture_size`.
  std::string key{};
  std::string labels{};
};

Cell cell_of(const Sample& sample) {
  Cell cell;
  std::vector<std::string> labels;
  for (const auto& [name, value] : sample.fields) {
    if (value.kind() == Value::Kind::integer) labels.insert(labels.begin(), cat(name, " ", value.integer()));
    if (value.kind() == Value::Kind::text) labels.emplace_back(trim(value.text()));
    if (value.kind() == Value::Kind::array && is_image_field(name) && !cell.picture)
      cell.picture = image::fitted(value.array(), picture_size);
    if (value.kind() == Value::Kind::array && is_video_field(name) && !cell.picture)
      cell.picture = image::fitted(value.array().row(value.array().shape()[0] / 2), picture_size);
  }
  constexpr std::size_t key_room = 32;
  const std::string key =
      sample.key.size() > key_room ? "..." + sample.key.substr(sample.key.size() - key_room + 3) : sample.key;
  cell.key = sample.padding ? "(padding) " + key : key;
  cell.labels = join(labels, "; ");
  return cell;
}

/// Writes the two lines under the picture whose corner is at `x` and `y`.
void label_cell([[maybe_unused]] const image::Pixels& sheet, const Cell& cell, int x, int y) {
#ifdef WDS_HAS_OPENCV
  const cv::Mat all(sheet.height, sheet.width, CV_8UC3, sheet.row(0));
  y += picture_size;
  for (std::string text : {cell.key, cell.labels}) {  // OpenCV's fonts have only ASCII.
    std::erase_if(text, [](char c) { return (static_cast<unsigned char>(c) & 0xc0U) == 0x80; });
    std::ranges::replace_if(
        text, [](char c) { return c < ' ' || c > '~'; }, '?');
    cv::putText(all(cv::Rect(x, y, picture_size, line_height)), text.substr(0, 60), {0, line_height - 4},
                cv::FONT_HERSHEY_SIMPLEX, 0.4, cv::Scalar::all(0), 1, cv::LINE_AA);
    y += line_height;
  }
#else  // There is no font, so the lines go to the terminal.
  print(cat("row ", y / cell_height + 1, ", column ", x / cell_width + 1, ": ", printable(cell.key), "  ",
            printable(cell.labels)));
#endif
}

void draw_cell(const image::Pixels& sheet, const Cell& cell, int x, int y) {
  for (int row = 0; row < picture_size; ++row)
    std::fill_n(sheet.row(y + row) + std::ptrdiff_t{3} * x, 3 * picture_size, 230);
  if (cell.picture) {
    const std::int64_t height = cell.picture->shape()[0];
    const std::int64_t width = cell.picture->shape()[1];
    const int top = y + static_cast<int>(picture_size - height) / 2;
    for (int row = 0; row < height; ++row) {
      std::ranges::copy(cell.picture->row(row).values<std::uint8_t>(),
                        sheet.row(top + row) + 3 * (x + (picture_size - width) / 2));
    }
  }
  label_cell(sheet, cell, x, y);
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

  std::vector<Decoder> decoders =
      all_decoders({.exif_rotation = flags.exif_rotation, .frames = DecodeFlags::Frames::middle});
  if (flags.job != "raw")
    decoders.insert(
        decoders.begin(),
        job_decoder(flags.job, join(flags.job == "clips" ? video_extensions() : image_extensions(), ";"),
                    true));
  const Pipeline<Sample> samples = flags.pipeline.samples().decode(decoders);
  std::vector<Cell> cells;
  if (flags.pipeline.step || flags.pipeline.key) {
    if (flags.pipeline.step_size > most)
      throw UsageError(cat("a sheet holds up to ", most, " samples; lower --batch"));
    for (const auto& [sample, step] : chosen_samples(flags.pipeline, samples))
      cells.push_back(cell_of(sample));
  } else if (flags.pipeline.step_size || flags.pipeline.global_batch) {
    throw UsageError("a batch size only tells --step and --key how to count; give one of those");
  } else {
    Loader loader(flags.pipeline.bounded(samples), flags.pipeline.loader_options());
    run_loader(flags.pipeline, loader, [&](const Sample& sample) {
      cells.push_back(cell_of(sample));
      return 1;
    });
  }
  if (cells.empty()) throw DataError("the pipeline gave no samples to show; check the spec and the split");

  const int count = static_cast<int>(cells.size());
  const int columns = std::min(count, std::max(6, static_cast<int>(std::sqrt(count))));
  const image::Pixels sheet(gap + columns * cell_width, gap + (count + columns - 1) / columns * cell_height,
                            3);
  std::fill_n(sheet.row(0), sheet.bytes.size(), 255);
  for (int i = 0; i < count; ++i)
    draw_cell(sheet, cells[i], gap + i % columns * cell_width, gap + i / columns * cell_height);
  const Array whole(DType::uint8, {sheet.height, sheet.width, 3}, sheet.bytes);
  write_atomically(flags.output, encode({extension, whole}, image::encoders(92)).view());
  print(cat(printable(flags.output), ": ", count, " samples"));
  return 0;
}

}  // namespace wds::cli
