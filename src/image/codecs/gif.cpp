// Through giflib, since OpenCV reads GIF only from version 4.11.

#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "core/text.hpp"
#include "image/codecs/codec.hpp"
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
  for (GifRecordType record{}; record != TERMINATE_RECORD_TYPE;) {
    if (DGifGetRecordType(gif, &record) != GIF_OK && gif->Error != D_GIF_ERR_WRONG_RECORD) break;
    // Like Pillow, this passes over stray bytes between the blocks.
    if (record == UNDEFINED_RECORD_TYPE || record == TERMINATE_RECORD_TYPE) continue;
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

/// A GIF that has been read up to the pixels of its first frame.
struct OpenGif {
  explicit OpenGif(std::string_view file) : rest(file) {
    const auto read = [](GifFileType* from, GifByteType* out, int size) {
      auto& left = *static_cast<std::string_view*>(from->UserData);
      const std::size_t got = left.copy(reinterpret_cast<char*>(out), static_cast<std::size_t>(size));
      left.remove_prefix(got);
      return static_cast<int>(got);
    };
    int code = 0;
    gif.reset(DGifOpen(&rest, read, &code));
    if (!gif) refuse_gif(code);
    transparent = find_first_frame(gif.get());
  }

  /// A frame may reach beyond the screen that the header names.
  Size size(const Limits& limits = {.pixels = UINT64_MAX}) const {
    const GifImageDesc& frame = gif->Image;
    checked_pixels(frame.Width, frame.Height, limits);
    return checked_pixels(std::max(gif->SWidth, frame.Left + frame.Width),
                          std::max(gif->SHeight, frame.Top + frame.Height), limits);
  }

  /// Without a palette, the indices are grey levels.
  Palette palette() const {
    const ColorMapObject* own = gif->Image.ColorMap != nullptr ? gif->Image.ColorMap : gif->SColorMap;
    Palette colours{};
    for (int i = 0; i < 256; ++i) {
      const auto grey = static_cast<GifByteType>(own == nullptr ? i : 0);
      const GifColorType colour =
          own != nullptr && i < own->ColorCount ? own->Colors[i] : GifColorType{grey, grey, grey};
      colours[i] = {colour.Red, colour.Green, colour.Blue,
                    static_cast<std::uint8_t>(i == transparent ? 0 : 255)};
    }
    return colours;
  }

  std::string_view rest;
  std::unique_ptr<GifFileType, void (*)(GifFileType*)> gif{
      nullptr, [](GifFileType* open) { DGifCloseFile(open, nullptr); }};
  int transparent = -1;
};

Array decode_gif(std::string_view file, const Format& format, const Limits& limits) {
  OpenGif open(file);
  GifFileType* gif = open.gif.get();
  const GifImageDesc& frame = gif->Image;
  const Size size = open.size(limits);
  const Pixels indices(size.width, size.height, 1);
  std::fill_n(indices.row(0), indices.bytes.size(), std::max(open.transparent, 0));
  using Passes = std::vector<std::pair<int, int>>;  // first row and step
  for (const auto& [first, step] :
       frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
    for (int y = first; y < frame.Height; y += step) {
      if (DGifGetLine(gif, indices.row(frame.Top + y) + frame.Left, frame.Width) != GIF_OK)
        refuse_gif(gif->Error);
    }
  }
  return array_of(format.as_stored ? indices
                                   : looked_up(indices, open.palette(), std::max(3, format.channels)));
}

}  // namespace

const Codec gif_codec{[](std::string_view file) { return file.starts_with("GIF8"); },
                      [](std::string_view file) { return OpenGif(file).size(); }, always_upright, decode_gif};

}  // namespace wds::image
