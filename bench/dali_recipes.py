"""The jobs `recipe` and `multicrop` in DALI's CPU operators. DALI has no mixup, and erases without noise."""

from collections.abc import Callable
from typing import Any

from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug.rand_augment import rand_augment

Reader = Callable[[], tuple[Any, Any]]


def normalized(picture: Any, mirror: Any = 0) -> Any:
    return fn.crop_mirror_normalize(picture, mean=[123.7, 116.3, 103.5], std=[58.4, 57.1, 57.4], mirror=mirror)


def chance(probability: float) -> Any:
    return fn.random.coin_flip(probability=probability, dtype=types.BOOL)


@pipeline_def(enable_conditionals=True)  # type: ignore[untyped-decorator]
def recipe(read: Reader) -> tuple[Any, ...]:
    data, label = read()
    crop = fn.decoders.image_random_crop(data, random_area=(0.08, 1))
    picture = fn.flip(
        fn.resize(crop, size=(224, 224), interp_type=types.INTERP_CUBIC), horizontal=fn.random.coin_flip()
    )
    picture = normalized(rand_augment(picture, n=2, m=9, shape=(224, 224), fill_value=124))
    if chance(0.25):
        corner = fn.random.uniform(range=(0, 0.6), shape=2)
        picture = fn.erase(picture, anchor=corner, shape=(0.4, 0.4), normalized=True, axis_names="HW")
    return picture, label


def view(photo: Any, size: int, area: tuple[float, float], blur: float, solarize: float) -> Any:
    def factor(amount: float) -> Any:
        return fn.random.uniform(range=(1 - amount, 1 + amount))

    picture = fn.random_resized_crop(photo, size=size, random_area=area, interp_type=types.INTERP_CUBIC)
    if chance(0.8):
        hue = fn.random.uniform(range=(-36, 36))
        picture = fn.color_twist(picture, brightness=factor(0.4), contrast=factor(0.4), saturation=factor(0.2), hue=hue)
    if chance(0.2):
        picture = fn.saturation(picture, saturation=0)
    if chance(blur):
        picture = fn.gaussian_blur(picture, window_size=9, sigma=fn.random.uniform(range=(0.1, 2)))
    if chance(solarize):
        picture = fn.lookup_table(
            picture, keys=[*range(256)], values=[*range(128), *range(127, -1, -1)], dtype=types.UINT8
        )
    return normalized(picture, fn.random.coin_flip())


@pipeline_def(enable_conditionals=True)  # type: ignore[untyped-decorator]
def multicrop(read: Reader) -> tuple[Any, ...]:
    data, label = read()
    photo = fn.decoders.image(data)
    small = [view(photo, 96, (0.05, 0.4), 0.5, 0) for _ in range(8)]
    return view(photo, 224, (0.4, 1), 1, 0), label, view(photo, 224, (0.4, 1), 0.1, 0.2), *small
