#pragma once

namespace wds::image {

/// A width and a height. One number stands for a square.
struct Size {
  constexpr Size(int side) : width(side), height(side) {}
  constexpr Size(int columns, int rows) : width(columns), height(rows) {}
  bool operator==(const Size&) const = default;

  int width;
  int height;
};

/// A rectangle of pixels.
struct Rect {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
  bool operator==(const Rect&) const = default;
};

}  // namespace wds::image
