#pragma once

namespace wds {

/// The defaults are those of timm's ImageNet recipes. An alpha of 0 turns that kind of mixing off.
struct MixupOptions {
  double mixup_alpha = 0.8;  ///< Mixup blends whole pictures, by a share drawn from Beta(alpha, alpha).
  double cutmix_alpha = 1;   ///< Cutmix pastes a rectangle, whose share of the area is drawn likewise.
  double probability = 1;    ///< That a batch is mixed at all.
  double cutmix_probability = 0.5;  ///< That a batch which is mixed gets cutmix, if both kinds are on.
  double label_smoothing = 0;       ///< This share of each label is spread evenly over all classes.
};

}  // namespace wds
