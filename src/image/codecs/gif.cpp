// Through giflib, since OpenCV reads GIF only from version 4.11.

#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "core/text.hpp"
#include "image/pixels.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

[[noreturn]] void refuse_gif(int code) {
  const char* message = GifErrorString(code);
  throw DataError(cat("the GIF is damaged or truncated (", message != nullptr ? message : "no picture in it",
                      "); replace it"));
}

/// Reads up to the first frame's pixels, and returns its transparent colour, or -1.
int find_first_frame(GifFileType* gif) {
  GraphicsControlBlock control{
      .DisposalMode = 0, .UserInputFlag = false, .DelayTime = 0, .TransparentColor = -1};
  for (GifRecordType record{};
       DGifGetRecordType(gif, &record) == GIF_OK && record != TERMINATE_RECORD_TYPE;) {
    if (record == IMAGE_DESC_RECORD_TYPE) {
      if (DGifGetImageDesc(gif) != GIF_OK) break;
      return control.TransparentColor;
    }
    int code = 0;
    GifByteType* block = nullptr;
    if (DGifGetExtension(gif, &code, &block) != GIF_OK) break;
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) DGifExtensionToGCB(block[0], block + 1, &control);
    while (block != nullptr) {
      if (DGifGetExtensionNext(gif, &block) != GIF_OK) refuse_gif(gif->Error);
    }
  }
  refuse_gif(gif->Error);
}

}  // namespace

Array decode_gif(std::string_view file, Keep keep, const Limits& limits) {
  const auto read = [](GifFileType* gif, GifByteType* out, int size) {
    auto& rest = *static_cast<std::string_view*>(gif->UserData);
    const std::size_t got = rest.copy(reinterpret_cast<char*>(out), static_cast<std::size_t>(size));
    rest.remove_prefix(got);
    return static_cast<int>(got);
  };
  int code = 0;
  const std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif(
      DGifOpen(&file, read, &code), [](GifFileType* open) { DGifCloseFile(open, nullptr); });
  if (!gif) refuse_gif(code);
  const int transparent = find_first_frame(gif.get());
  const GifImageDesc& frame = gif->Image;
  const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : gif->SColorMap;
  if (palette == nullptr) refuse_gif(D_GIF_ERR_NO_COLOR_MAP);
  const int width = std::max(gif->SWidth, frame.Left + frame.Width);
  const int height = std::max(gif->SHeight, frame.Top + frame.Height);
  check_size(static_cast<std::uint64_t>(frame.Width), static_cast<std::uint64_t>(frame.Height), limits);
  check_size(static_cast<std::uint64_t>(width), static_cast<std::uint64_t>(height), limits);

  const Pixels pixels(width, height, keep == Keep::all ? 1 : 4);
  const auto paint = [&](int x, int y, int index) {
    if (keep == Keep::all) {
      pixels.row(y)[x] = static_cast<std::uint8_t>(index);
      return;
    }
    const GifColorType colour = index < palette->ColorCount ? palette->Colors[index] : GifColorType{};
    const std::array<std::uint8_t, 4> pixel{colour.Red, colour.Green, colour.Blue,
                                            static_cast<std::uint8_t>(index == transparent ? 0 : 255)};
    std::copy(pixel.begin(), pixel.end(), pixels.row(y) + std::ptrdiff_t{4} * x);
  };
  for (int y = 0; y < height && (frame.Width < width || frame.Height < height); ++y) {
    for (int x = 0; x < width; ++x) paint(x, y, std::max(transparent, 0));
  }
  using Passes = std::vector<std::pair<int, int>>;  // first row and step
  std::vector<GifPixelType> line(static_cast<std::size_t>(frame.Width));
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step) {
      if (DGifGetLine(gif.get(), line.data(), frame.Width) != GIF_OK) refuse_gif(gif->Error);
      for (int x = 0; x < frame.Width; ++x) paint(frame.Left + x, frame.Top + y, line[x]);
    }
  }
  return array_of(pixels);
}

}  // namespace wds::image
