#include "image/jpeg.hpp"

// Each of these needs the one before it.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <csetjmp>
#include <vector>

#include "core/text.hpp"
#include "image/headers.hpp"
#include "wds/core/error.hpp"

namespace wds::image {

struct Jpeg::State {
  State() {
    info.err = jpeg_std_error(&errors);
    info.client_data = this;
    errors.error_exit = give_up;
    errors.emit_message = [](j_common_ptr common, int level) {
      // After these libjpeg would go on, and make up the rest of the picture.
      const int code = common->err->msg_code;
      // At the end of the file it puts in an end marker. That does harm only if blocks are still wanted.
      if (level < 0 && code == JWRN_JPEG_EOF) static_cast<State*>(common->client_data)->ran_out = true;
      if (level < 0 && (code == JWRN_ARITH_BAD_CODE || code == JWRN_HIT_MARKER ||
                        code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
        give_up(common);
      }
    };
    progress.progress_monitor = [](j_common_ptr common) {
      constexpr int most_scans = 500;  // each one costs a pass over the picture
      if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number > most_scans)
        ERREXIT1(common, JERR_BAD_SCAN_SCRIPT, most_scans);
    };
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { jpeg_destroy_decompress(&info); }

  [[noreturn]] static void give_up(j_common_ptr common) {
    std::longjmp(static_cast<State*>(common->client_data)->way_out, 1);
  }

  /// Runs calls into libjpeg, which leaves by `longjmp`: `calls` must own nothing.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(way_out) == 0) return calls();
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors.format_message(reinterpret_cast<j_common_ptr>(&info), message.data());
    throw DataError(cat(
        ran_out || errors.msg_code == JWRN_HIT_MARKER ? "the JPEG is truncated (" : "the JPEG is damaged (",
        message.data(), "); replace it"));
  }

  /// Whether a file that ran out has had all its scans. The last of a progressive file give the lowest bits.
  bool has_all_scans() const {
    for (int component = 0; component < info.num_components; ++component) {
      if (info.comp_info[component].quant_table == nullptr) return false;
      if (info.coef_bits != nullptr && std::ranges::count(info.coef_bits[component], 0) != DCTSIZE2)
        return false;
    }
    return info.arith_code == FALSE;  // That coding does not tell when its data ends too early.
  }

  std::string_view file;
  bool ran_out = false;
  jpeg_decompress_struct info{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  std::jmp_buf way_out{};
};

namespace {

/// Adobe's programs, which write nearly all such files, store the inks inverted.
Pixels inks_to_rgb(const Pixels& inks) {
  Pixels colours(inks.width, inks.height, 3);
  std::uint8_t* out = colours.row(0);
  for (const std::uint8_t* in = inks.row(0); in != inks.row(inks.height); in += 4) {
    for (int c = 0; c < 3; ++c) *out++ = static_cast<std::uint8_t>((in[c] * in[3] + 127) / 255);
  }
  return colours;
}

}  // namespace

bool is_jpeg(std::string_view file) { return file.starts_with("\xff\xd8\xff"); }

Jpeg::Jpeg(std::string_view file, const Limits& limits) : state_(std::make_unique<State>()) {
  jpeg_decompress_struct* info = &state_->info;
  state_->file = file;
  state_->run([&] {
    jpeg_create_decompress(info);
    info->progress = &state_->progress;
    jpeg_mem_src(info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(info, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(info, TRUE);
  });
  check_size(info->image_width, info->image_height, limits);
}

Jpeg::~Jpeg() = default;

int Jpeg::width() const { return static_cast<int>(state_->info.image_width); }

int Jpeg::height() const { return static_cast<int>(state_->info.image_height); }

bool Jpeg::is_grey() const { return state_->info.num_components == 1; }

int Jpeg::orientation() const {
  for (const auto* marker = state_->info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.size() > 6 && data.starts_with("Exif")) return exif_orientation(data.substr(6));
  }
  return 1;
}

Pixels Jpeg::decode(Rect& region, int reduction, int channels, const Bytes& memory, bool checks_all) {
  jpeg_decompress_struct* info = &state_->info;
  const bool inks = info->num_components == 4;
  const bool only_rgb = channels == 1 && info->jpeg_color_space == JCS_RGB;
  info->out_color_space = inks                        ? JCS_CMYK
                          : channels == 4             ? JCS_EXT_RGBA
                          : channels == 3 || only_rgb ? JCS_RGB
                                                      : JCS_GRAYSCALE;
  info->scale_num = 1;
  info->scale_denom = static_cast<unsigned>(reduction);
  state_->run([&] {
    jpeg_start_decompress(info);
    // Colour at the edge of what is decoded is not blended with its neighbour's, hence the margin.
    constexpr int margin = 2;
    auto x = static_cast<JDIMENSION>(std::max(0, region.x - margin));
    JDIMENSION width =
        std::min(info->output_width, static_cast<JDIMENSION>(region.x + region.width + margin)) - x;
    if (width < info->output_width) jpeg_crop_scanline(info, &x, &width);
    region.x = static_cast<int>(x);
    region.width = static_cast<int>(width);
    if (region.y > 0) jpeg_skip_scanlines(info, static_cast<JDIMENSION>(region.y));
  });

  const Pixels pixels(region.width, region.height, info->output_components, memory);
  std::vector<JSAMPROW> rows(static_cast<std::size_t>(region.height));
  for (int y = 0; y < region.height; ++y) rows[y] = pixels.row(y);
  // Skipping rows still decodes their blocks' codes, which finds any that are missing.
  checks_all = checks_all || !state_->file.ends_with("\xff\xd9");
  std::vector<JSAMPLE> last_row(pixels.stride());
  state_->run([&] {
    for (JDIMENSION done = 0; done < rows.size();)
      done += jpeg_read_scanlines(info, &rows[done], static_cast<JDIMENSION>(rows.size()) - done);
    if (!checks_all || info->output_scanline == info->output_height) return;
    jpeg_skip_scanlines(info, info->output_height - info->output_scanline - 1);
    JSAMPROW last = last_row.data();
    jpeg_read_scanlines(info, &last, 1);
  });
  if (state_->ran_out && !state_->has_all_scans()) throw DataError("the JPEG is truncated; replace it");
  return with_channels(inks ? inks_to_rgb(pixels) : pixels, channels);
}

}  // namespace wds::image
