"""Turns a sample's values into bytes, by the extensions of their fields."""

import functools
import gzip
import io
import json
import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from . import tenbin
from .utils import identity, require

Encoders = dict[str, Callable[[Any], Any]]


def _saved(save: Callable[[io.BytesIO], object]) -> bytes:
    save(file := io.BytesIO())
    return file.getvalue()


def imageencoder(image: Any, format: str = "PNG") -> bytes:
    """Stores a PIL image, or an array of bytes or of floats from 0 to 1. A JPEG gets the quality 100."""
    from PIL import Image

    require(isinstance(image, Image.Image | np.ndarray), f"an image cannot be a {type(image).__name__}; pass an array")
    if isinstance(image, np.ndarray):
        if image.dtype in (np.float32, np.float64):
            if not -0.001 < image.min() <= image.max() < 1.001:
                raise ValueError(f"the image has values from {image.min()} to {image.max()}; scale them to 0 to 1")
            image = (image.clip(0, 1) * 255).astype(np.uint8)
        require(image.shape[2:] in [(), (1,), (3,), (4,)] and image.ndim > 1, f"{image.shape} is not HW or HWC")
        image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
    name = {"JPG": "JPEG", **dict.fromkeys(["IMG", "IMAGE", "PBM", "PGM"], "PPM")}.get(format.upper(), format)
    return _saved(lambda file: image.save(file, name, **({"quality": 100} if name == "JPEG" else {})))


def bytestr(data: object) -> bytes:
    """Bytes as they are, and anything else as its text in ASCII."""
    return data if isinstance(data, bytes) else str(data).encode("ascii")


def torch_dumps(data: object) -> bytes:
    """What `torch.save` writes."""
    import torch

    return _saved(lambda file: torch.save(data, file))


def numpy_dumps(data: Any) -> bytes:
    """An array in the npy format."""
    return _saved(lambda file: np.lib.format.write_array(file, data))


def numpy_npz_dumps(data: dict[str, Any]) -> bytes:
    """A dict of arrays in the compressed npz format."""
    are_arrays = isinstance(data, dict) and all(isinstance(value, np.ndarray) for value in data.values())
    require(are_arrays, "an npz field takes a dict of arrays")
    return _saved(lambda file: np.savez_compressed(file, **data))


def tenbin_dumps(x: Any) -> memoryview:
    """An array, or a list of them, in the tenbin format."""
    return memoryview(tenbin.encode_buffer(x if isinstance(x, list) else [x]))


def cbor_dumps(x: object) -> Any:
    """A value in CBOR. It needs the package cbor."""
    import cbor

    return cbor.dumps(x)


def mp_dumps(x: object) -> Any:
    """A value in MessagePack. It needs the package msgpack."""
    import msgpack

    return msgpack.packb(x)


def add_handlers(d: Encoders, keys: str | Iterable[str], value: Callable[[Any], Any]) -> None:
    """Enters one encoder for several extensions, such as "jpg jpeg"."""
    d.update(dict.fromkeys(keys.split() if isinstance(keys, str) else keys, value))


def make_handlers() -> Encoders:
    """A new table of the built-in encoders, by extension."""
    images = dict.fromkeys(["jpg", "jpeg", "img", "image"], "jpg") | {"tif": "tiff"}
    images |= {name: name for name in ("png", "pbm", "pgm", "ppm", "tiff")}
    return {
        **dict.fromkeys(["cls", "cls2", "class", "count", "index", "inx", "id"], bytestr),
        **dict.fromkeys(["txt", "text", "transcript", "html", "htm"], lambda text: text.encode()),
        **dict.fromkeys(["json", "jsn"], lambda value: json.dumps(value).encode()),
        **dict.fromkeys(["pyd", "pickle"], pickle.dumps),
        **dict.fromkeys(["ten", "tenbin", "tb"], tenbin_dumps),
        **dict.fromkeys(["mp", "msgpack", "msg"], mp_dumps),
        **{"pth": torch_dumps, "npy": numpy_dumps, "npz": numpy_npz_dumps, "cbor": cbor_dumps},
        **{extension: functools.partial(imageencoder, format=format) for extension, format in images.items()},
    }


default_handlers = make_handlers()


def encode_based_on_extension1(data: Any, tname: str, handlers: Encoders) -> Any:
    """One field's bytes. Bytes and texts are stored as they are, and a field such as "json.gz" is then gzipped."""
    if tname.startswith("_"):
        if not isinstance(data, str):
            raise ValueError(f"{tname!r} is metadata, which must be a str, not {type(data).__name__}")
        return data
    extension = tname.removesuffix(".gz").rpartition(".")[2].lower()
    if isinstance(data, str):
        data = data.encode()
    elif not isinstance(data, bytes):
        if extension not in handlers:
            raise ValueError(f"no encoder knows the field {tname!r}; pass bytes, or use an extension such as json")
        data = handlers[extension](data)
    return gzip.compress(data, mtime=0) if tname.endswith(".gz") else data


def encode_based_on_extension(sample: Mapping[str, Any], handlers: Encoders) -> dict[str, Any]:
    """A new sample with each field encoded."""
    return {field: encode_based_on_extension1(value, field, handlers) for field, value in sample.items()}


def make_encoder(spec: Any) -> Any:
    """A function that encodes a sample, from True, a table of encoders, a function, or False for none."""
    if spec is True or isinstance(spec, dict):
        return functools.partial(encode_based_on_extension, handlers=default_handlers if spec is True else spec)
    if spec is None or spec is False:
        return identity
    if not callable(spec):
        raise ValueError(f"the encoder cannot be {spec!r}; pass True, False, a dict of encoders or a function")
    return spec
