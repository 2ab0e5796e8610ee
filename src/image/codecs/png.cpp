// Through libpng itself, since OpenCV lets it print warnings and errors.

#include "image/codecs/png.hpp"

#include <png.h>

#include <array>
#include <vector>

#include "core/stored_numbers.hpp"
#include "core/text.hpp"
#include "image/codecs/codec.hpp"
#include "image/codecs/png_metadata.hpp"
#include "image/png/plain_png.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view file) : rest_(file) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, [](png_structp reader, png_bytep out, std::size_t size) {
      std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(reader))->rest_;
      if (size > rest.size()) png_error(reader, "the file is truncated");
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(out), size));
    });
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // ours apply
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  /// Runs calls into libpng, which leaves by `longjmp`: `calls` must own nothing.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(png_jmpbuf(png)) == 0) return calls();
    throw DataError(cat("the PNG is damaged (", printable(message_.data()), "); replace it"));
  }

  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);

 private:
  [[noreturn]] static void give_up(png_structp reader, png_const_charp message) {
    auto& kept = static_cast<PngReader*>(png_get_error_ptr(reader))->message_;
    std::string_view(message).copy(kept.data(), kept.size() - 1);
    png_longjmp(reader, 1);
  }

  std::string_view rest_;
  std::array<char, 200> message_{};
};

Size png_size(std::string_view file, const Limits& limits) {
  constexpr std::size_t size_at = 16;
  if (file.size() < size_at + 8) throw DataError("the PNG is truncated; replace it");
  return checked_pixels(big_endian_at(file, size_at, 4), big_endian_at(file, size_at + 4, 4), limits);
}

Array decode_png(std::string_view file, const Format& format, const Limits& limits) {
  const Size size = png_size(file, limits);
  const std::optional<PlainPng> plain = PlainPng::of(file);
  const std::optional<Pixels> pixels = plain ? plain->decode({0, 0, size.width, size.height}) : std::nullopt;
  return pixels ? array_of(*pixels) : decode_with_libpng(file, format, limits);
}

}  // namespace

const Codec png_codec{[](std::string_view file) { return file.starts_with("\x89PNG"); },
                      [](std::string_view file) { return png_size(file, {.pixels = UINT64_MAX}); },
                      png_orientation, decode_png};

Array decode_with_libpng(std::string_view file, const Format& format, const Limits& limits) {
  PngReader reader(file);
  png_structp png = reader.png;
  png_infop info = reader.info;
  reader.run([&] { png_read_info(png, info); });
  checked_pixels(png_get_image_width(png, info), png_get_image_height(png, info), limits);
  reader.run([&] {
    format.as_stored ? png_set_packing(png) : png_set_expand(png);
    png_set_swap(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);
  });

  const DType dtype = png_get_bit_depth(png, info) == 16 ? DType::uint16 : DType::uint8;
  const Pixels pixels(static_cast<int>(png_get_image_width(png, info)),
                      static_cast<int>(png_get_image_height(png, info)),
                      png_get_channels(png, info) * static_cast<int>(size_of(dtype)));
  std::vector<png_bytep> rows(static_cast<std::size_t>(pixels.height));
  for (int y = 0; y < pixels.height; ++y) rows[y] = pixels.row(y);
  reader.run([&] { png_read_image(png, rows.data()); });
  return array_of(pixels, dtype);
}

Bytes encode_png(const Pixels& pixels) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<png_uint_32>(pixels.width);
  image.height = static_cast<png_uint_32>(pixels.height);
  image.format = pixels.channels == 1   ? PNG_FORMAT_GRAY
                 : pixels.channels == 3 ? PNG_FORMAT_RGB
                                        : PNG_FORMAT_RGBA;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  const Bytes room = Bytes::allocate(size);
  if (png_image_write_to_memory(&image, room.data(), &size, 0, pixels.row(0), 0, nullptr) == 0) return {};
  return room.slice(0, size);
}

// The simple interface above would take 16 bits for linear light, and divide the colours by their alpha.
Bytes encode_16_bit_png(const Array& picture) {
  const Pixels pixels = pixels_in(picture);
  std::string file;
  png_structp png = png_create_write_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp writer, png_const_charp) { png_longjmp(writer, 1); },
      [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
  const auto write = [&] {
    if (info == nullptr) return false;
    if (setjmp(png_jmpbuf(png)) != 0) return false;
    const auto append = [](png_structp writer, png_bytep data, std::size_t size) {
      static_cast<std::string*>(png_get_io_ptr(writer))->append(reinterpret_cast<const char*>(data), size);
    };
    png_set_write_fn(png, &file, append, [](png_structp) {});
    png_set_IHDR(png, info, pixels.width, pixels.height, 16,
                 pixels.channels == 2   ? PNG_COLOR_TYPE_GRAY
                 : pixels.channels == 6 ? PNG_COLOR_TYPE_RGB
                                        : PNG_COLOR_TYPE_RGBA,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    png_set_swap(png);
    for (int y = 0; y < pixels.height; ++y) png_write_row(png, pixels.row(y));
    png_write_end(png, nullptr);
    return true;
  };
  const bool is_whole = write();
  png_destroy_write_struct(&png, &info);
  return is_whole ? Bytes::copy_of(file) : Bytes();
}

}  // namespace wds::image
