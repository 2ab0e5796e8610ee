#pragma once

#include <span>

#include "image/planes.hpp"
#include "wds/augment.hpp"
#include "wds/image.hpp"

namespace wds::image {

using augment::Operation;

/// Throws `UsageError` if an operation's numbers are out of range.
void check(const Operation& operation);

/// Throws `UsageError` if the options' augmentations do not suit the others. Returns text for the decoder's
/// name.
std::string checked_augmentations(const ResizeOptions& options);

/// The operations of all augmentations for one picture.
std::vector<Operation> draw_operations(const std::vector<augment::Augmentation>& augmentations, Size size,
                                       Random& random);

/// Applies the operations, and writes the result into `target` in the options' format. It spoils `planes`.
void finish(Planes& planes, std::span<const Operation> operations, const ResizeOptions& options,
            const Array& target);

/// The operations that treat each pixel on its own: all from `brightness` to `equalize`, but for the two
/// below.
void change_colours(Planes& planes, const Operation& operation);

/// The operations that look at other pixels: `sharpness`, `blur`, and all from `shear_x` to `rotate`.
void filter(Planes& planes, const Operation& operation);

}  // namespace wds::image
