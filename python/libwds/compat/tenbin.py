"""The tenbin format: a list of arrays, each with a label of up to 8 characters. docs/formats.md describes it.

The engine's codec cannot stand in for this: it drops the labels, and reads neither single chunks nor part of a stream.
"""

import io
import itertools
import os
import struct
import sys
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from .._options import Path
from ._left_out import left_out

Array = npt.NDArray[Any]
Labels = Sequence[str] | None

magic_str = "~TenBin~"
magic_bytes = magic_str.encode()
magic = int.from_bytes(magic_bytes, "little")
_TYPES = {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"}
short_to_long = {code: np.dtype(code).name for code in sorted(_TYPES)}
long_to_short = {name: code for code, name in short_to_long.items()}
_ALIGNMENT = 64


def write_chunk(stream: IO[bytes], buf: Any) -> None:
    """Writes one chunk: the magic bytes, the size, and the padded content."""
    content = bytes(buf)
    stream.write(struct.pack("<8sq", magic_bytes, len(content)) + content + bytes(-len(content) % _ALIGNMENT))


def read_chunk(stream: IO[bytes]) -> bytes | None:
    """The content of the next chunk, or None at the end."""
    if not (start := stream.read(16)):
        return None
    size = int.from_bytes(start[8:], "little", signed=True)
    if len(start) < 16 or not start.startswith(magic_bytes) or size < 0:
        raise ValueError("this is not tenbin data, or it is damaged; write it again")
    if len(content := stream.read(size)) < size:
        raise ValueError("the tenbin data is cut short; write it again")
    stream.read(-size % _ALIGNMENT)
    return content


def write(stream: IO[bytes], l: Sequence[Array], infos: Labels = None) -> None:  # noqa: E741
    """Writes arrays, with the labels in `infos`."""
    for array, label in zip(l, [""] * len(l) if infos is None else infos, strict=True):
        code = array.dtype.str[1:]
        if code not in _TYPES or array.ndim > 9 or len(label) > 8:
            raise ValueError(
                f"tenbin cannot store {array.dtype} with {array.ndim} axes and the label {label!r}; it takes integers "
                "or floats, up to 9 axes, and up to 8 characters"
            )
        write_chunk(
            stream,
            struct.pack(f"<8s8s{1 + array.ndim}q", code.encode(), label.encode("ascii"), array.ndim, *array.shape),
        )
        write_chunk(stream, array.astype(f"<{code}", copy=False).tobytes())


def read(stream: IO[bytes], n: int = sys.maxsize, infos: bool | Labels = False) -> Any:
    """Up to n arrays. If `infos` is True, their labels too. If it is a list, their labels must be those."""
    arrays, labels = [], []
    for header in itertools.islice(iter(lambda: read_chunk(stream), None), n):
        code, label = (header[at : at + 8].rstrip(b"\0").decode("ascii") for at in (0, 8))
        content = read_chunk(stream)
        if code not in _TYPES or len(header) < 24 or content is None:
            raise ValueError("the tenbin data is damaged or cut short; write it again")
        rank, *shape = np.frombuffer(header, "<i8", offset=16)
        arrays.append(np.frombuffer(content, f"<{code}").reshape(shape[:rank]))
        labels.append(label)
    if isinstance(infos, list | tuple) and list(infos) != labels[: len(infos)]:
        raise ValueError(f"the arrays have the labels {labels}, not {infos}")
    return (arrays, labels) if infos is True else arrays


def encode_buffer(l: list[Array], infos: Labels = None) -> bytearray:  # noqa: E741
    """As `write`, to memory."""
    if not isinstance(l, list):
        raise ValueError("encode_buffer takes a list of arrays")
    write(buffer := io.BytesIO(), l, infos)
    return bytearray(buffer.getbuffer())


def decode_buffer(buf: bytes | bytearray | memoryview, infos: bool | Labels = False) -> Any:
    """As `read`, from memory."""
    return read(io.BytesIO(buf), infos=infos)


def _checked(fname: Path, nocheck: bool) -> Path:
    if not nocheck and not os.fspath(fname).lower().endswith(".ten"):
        raise ValueError(f"{fname}: the name does not end in .ten; rename it, or pass nocheck=True")
    return fname


def save(fname: Path, *args: Array, infos: Labels = None, nocheck: bool = False) -> None:
    """As `write`, to a file."""
    data = encode_buffer(list(args), infos)
    with open(_checked(fname, nocheck), "wb") as file:
        file.write(data)


def load(fname: Path, infos: bool | Labels = False, nocheck: bool = False) -> Any:
    """As `read`, from a file."""
    with open(_checked(fname, nocheck), "rb") as file:
        return read(file, infos=infos)


__getattr__ = left_out(
    __name__,
    {
        "encode_header encode_list encode_chunks bytedata bytelen roundup str64 check_acceptable_input_type": (
            "encode_buffer"
        ),
        "decode_header decode_list decode_chunks unstr64 check_infos": "decode_buffer",
    },
)
