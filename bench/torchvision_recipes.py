"""The jobs of `wds bench` in torchvision's transforms, for Pillow images."""

from collections.abc import Callable
from typing import Any

import torch
from torchvision.transforms import InterpolationMode, v2

Transform = Callable[[Any], Any]
NORMALIZED = [
    v2.PILToTensor(),
    v2.ToDtype(torch.float32, scale=True),
    v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True),
]


def bicubic_crop(size: int, scale: tuple[float, float]) -> list[Transform]:
    return [v2.RandomResizedCrop(size, scale, interpolation=InterpolationMode.BICUBIC), v2.RandomHorizontalFlip()]


def recipe(size: int = 224, scale: tuple[float, float] = (0.08, 1)) -> Transform:
    policy = v2.RandAugment(interpolation=InterpolationMode.BILINEAR, fill=(124, 116, 104))
    erasing = v2.RandomErasing(0.25, value="random", inplace=True)
    transform: Transform = v2.Compose([*bicubic_crop(size, scale), policy, *NORMALIZED, erasing])
    return transform


def mixup(classes: int) -> Transform:
    mix = v2.RandomChoice([v2.MixUp(alpha=0.8, num_classes=classes), v2.CutMix(num_classes=classes)])

    def mixed(batch: tuple[torch.Tensor, Any]) -> tuple[torch.Tensor, torch.Tensor]:
        pictures, shares = mix(batch[0], torch.as_tensor(batch[1]))
        return pictures, 0.9 * shares + 0.1 / classes

    return mixed


def multicrop() -> Transform:
    def view(size: int, scale: tuple[float, float], blur: float, solarize: float) -> Any:
        colours = [v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8), v2.RandomGrayscale(0.2)]
        blurs = v2.RandomApply([v2.GaussianBlur(9)], blur)
        return v2.Compose([*bicubic_crop(size, scale), *colours, blurs, v2.RandomSolarize(128, solarize), *NORMALIZED])

    views = [view(224, (0.4, 1), 1, 0), view(224, (0.4, 1), 0.1, 0.2), *[view(96, (0.05, 0.4), 0.5, 0)] * 8]

    def all_views(sample: tuple[Any, int]) -> tuple[Any, ...]:
        first, second, *small = (view(sample[0]) for view in views)
        return first, sample[1], second, torch.stack(small)

    return all_views


def transform_for(job: str) -> Transform:
    """A function of a photo and its label. The label stays the second item."""
    if job == "multicrop":
        return multicrop()
    change = {
        "train": v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()]),
        "eval": v2.Compose([v2.Resize(256), v2.CenterCrop(224), v2.PILToTensor()]),
        "recipe": recipe(),
    }[job]
    return lambda sample: (change(sample[0]), sample[1])
