#include "image/codecs/jpeg.hpp"

#include <algorithm>
#include <vector>

#include "image/codecs/codec.hpp"
#include "image/codecs/exif.hpp"
#include "image/codecs/libjpeg.hpp"

namespace wds::image {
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

jpeg::HuffmanCode code_of(const JHUFF_TBL& table) {
  jpeg::HuffmanCode code;
  std::ranges::copy(table.bits, code.counts.begin());
  std::ranges::copy(table.huffval, code.symbols.begin());
  return code;
}

Array decode_jpeg(std::string_view file, const Format& format, const Limits& limits) {
  Jpeg jpeg(file, limits);
  Rect all{0, 0, jpeg.width(), jpeg.height()};
  return array_of(jpeg.decode(all, 1, !format.as_stored ? format.channels : jpeg.is_grey() ? 1 : 3));
}

Size jpeg_size(std::string_view file) {
  const JpegReader reader(file, false);
  return checked_pixels(reader.info.image_width, reader.info.image_height);
}

int jpeg_orientation(std::string_view file) {
  const JpegReader reader(file, false);
  std::string_view exif;
  std::string_view xmp;
  for (const auto* marker = reader.info.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (exif.empty() && data.starts_with("Exif")) exif = data;
    if (data.starts_with("http://ns.adobe.com/xap/1.0/")) xmp = data;
  }
  return orientation_in(exif, xmp);
}

}  // namespace

const Codec jpeg_codec{is_jpeg, jpeg_size, jpeg_orientation, decode_jpeg};

// Delegating makes the destructor run if the header is bad.
JpegReader::JpegReader(std::string_view whole_file, bool keeps_all_markers) : JpegReader() {
  file = whole_file;
  errors.watch(info);
  progress.progress_monitor = [](j_common_ptr common) {
    constexpr int most_scans = 500;  // each one costs a pass over the picture
    if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number > most_scans)
      ERREXIT1(common, JERR_BAD_SCAN_SCRIPT, most_scans);
  };
  errors.run([&] {
    jpeg_create_decompress(&info);
    info.progress = &progress;
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    for (int number = 0; number < 16; ++number) {
      if (number == 1 || keeps_all_markers) jpeg_save_markers(&info, JPEG_APP0 + number, 0xffff);
    }
    if (keeps_all_markers) jpeg_save_markers(&info, JPEG_COM, 0xffff);
    jpeg_read_header(&info, TRUE);
  });
}

void JpegReader::require_all_scans() const {
  if (!errors.ran_out) return;
  // Arithmetic coding does not tell when its data ends too early.
  bool is_whole = info.arith_code == FALSE;
  for (int component = 0; component < info.num_components; ++component) {
    // The last scans of a progressive file give the lowest bits.
    is_whole = is_whole && info.comp_info[component].quant_table != nullptr &&
               (info.coef_bits == nullptr || std::ranges::count(info.coef_bits[component], 0) == DCTSIZE2);
  }
  if (!is_whole) throw DataError("the JPEG is truncated; replace it");
}

bool is_jpeg(std::string_view file) { return file.starts_with("\xff\xd8\xff"); }

Jpeg::Jpeg(std::string_view file, const Limits& limits) : reader_(std::make_unique<JpegReader>(file, false)) {
  checked_pixels(reader_->info.image_width, reader_->info.image_height, limits);
}

Jpeg::~Jpeg() = default;

int Jpeg::width() const { return static_cast<int>(reader_->info.image_width); }

int Jpeg::height() const { return static_cast<int>(reader_->info.image_height); }

bool Jpeg::is_grey() const { return reader_->info.num_components == 1; }

bool Jpeg::has_usual_sampling() const {
  const jpeg_decompress_struct& info = reader_->info;
  for (int number = 0; number < info.num_components; ++number) {
    const jpeg_component_info& own = info.comp_info[number];
    if (std::max(own.h_samp_factor, own.v_samp_factor) > (number == 0 ? 2 : 1)) return false;
  }
  return true;
}

std::optional<jpeg::Frame> Jpeg::frame() const {
  const jpeg_decompress_struct& info = reader_->info;
  constexpr int narrowest = 5;  // libjpeg does not blend the colour samples of narrower pictures.
  const bool is_progressive = info.progressive_mode != FALSE;
  if (info.arith_code != FALSE || info.data_precision != 8 || reader_->errors.ran_out ||
      (info.jpeg_color_space != JCS_YCbCr && info.jpeg_color_space != JCS_GRAYSCALE) ||
      (!is_progressive && info.comps_in_scan != info.num_components) || width() < narrowest ||
      !has_usual_sampling()) {
    return std::nullopt;
  }
  jpeg::Frame frame{{width(), height()}, {}, is_progressive, 0, reader_->file};
  if (!is_progressive) {
    frame.restart_interval = static_cast<int>(info.restart_interval);
    frame.data = {reinterpret_cast<const char*>(info.src->next_input_byte), info.src->bytes_in_buffer};
  }
  frame.components.reserve(info.num_components);
  for (int number = 0; number < info.num_components; ++number) {
    const jpeg_component_info& own = info.comp_info[number];
    const JQUANT_TBL* steps =
        own.quant_tbl_no < NUM_QUANT_TBLS ? info.quant_tbl_ptrs[own.quant_tbl_no] : nullptr;
    if (steps == nullptr || std::ranges::max(steps->quantval) > 255) return std::nullopt;
    // The sampling factors of a single component mean nothing.
    jpeg::Component component{is_grey() ? 1 : own.h_samp_factor, is_grey() ? 1 : own.v_samp_factor,
                              std::to_array(steps->quantval), static_cast<unsigned>(own.component_id)};
    if (is_progressive) {
      if (std::ranges::count(frame.components, component.id, &jpeg::Component::id) > 0) return std::nullopt;
    } else {
      if (info.cur_comp_info[number] != &own || std::max(own.dc_tbl_no, own.ac_tbl_no) >= NUM_HUFF_TBLS)
        return std::nullopt;
      const JHUFF_TBL* dc = info.dc_huff_tbl_ptrs[own.dc_tbl_no];
      const JHUFF_TBL* ac = info.ac_huff_tbl_ptrs[own.ac_tbl_no];
      if (dc == nullptr || ac == nullptr) return std::nullopt;
      component.dc = code_of(*dc);
      component.ac = code_of(*ac);
    }
    frame.components.push_back(component);
  }
  return frame;
}

Pixels Jpeg::decode(Rect& region, int reduction, int channels, const Bytes& memory, bool checks_all) {
  jpeg_decompress_struct* info = &reader_->info;
  const bool inks = info->num_components == 4;
  const bool only_rgb = channels == 1 && info->jpeg_color_space == JCS_RGB;
  info->out_color_space = inks                        ? JCS_CMYK
                          : channels == 4             ? JCS_EXT_RGBA
                          : channels == 3 || only_rgb ? JCS_RGB
                                                      : JCS_GRAYSCALE;
  info->scale_num = 1;
  info->scale_denom = static_cast<unsigned>(reduction);
  reader_->errors.run([&] {
    jpeg_start_decompress(info);
    // With other samplings, libjpeg-turbo gives wrong pixels after it has skipped rows or columns.
    if (!has_usual_sampling())
      region = {0, 0, static_cast<int>(info->output_width), static_cast<int>(info->output_height)};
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
  checks_all = checks_all || !reader_->file.ends_with("\xff\xd9");
  std::vector<JSAMPLE> last_row(pixels.stride());
  reader_->errors.run([&] {
    for (JDIMENSION done = 0; done < rows.size();)
      done += jpeg_read_scanlines(info, &rows[done], static_cast<JDIMENSION>(rows.size()) - done);
    if (!checks_all || info->output_scanline == info->output_height) return;
    jpeg_skip_scanlines(info, info->output_height - info->output_scanline - 1);
    JSAMPROW last = last_row.data();
    jpeg_read_scanlines(info, &last, 1);
  });
  reader_->require_all_scans();
  return with_channels(inks ? inks_to_rgb(pixels) : pixels, channels);
}

}  // namespace wds::image
