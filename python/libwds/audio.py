"""Decoding of sound. A field's content decides its format. AAC, m4a and the sound of videos need FFmpeg installed."""

from dataclasses import dataclass
from typing import Any, Literal

from . import _core
from ._codecs import Decoder
from ._native import Binder, call_text
from ._options import Limits

__all__ = ["Conversion", "decode", "decoder", "duration", "waveform"]


@dataclass(frozen=True)
class Conversion:
    """What a video's sound is converted to. By default it keeps its own rate and channels."""

    rate: int | None = None
    channels: int | None = None


def decoder(*, rate: int | None = None, channels: int | None = None) -> Decoder:
    """Decodes every field with the extension of a sound to a dict, and may resample it and mix it down.

    "waveform" is a float32 array from -1 to 1 with the shape [channels, frames], and "rate" is in frames a second.
    """
    arguments = {"rate": rate, "channels": channels}
    return Decoder("audio.decoder", arguments, call_text("audio.decoder", arguments, decoder.__kwdefaults__ or {}))


def decode(
    data: bytes,
    start: float = 0,
    end: float | None = None,
    *,
    rate: int | None = None,
    channels: int | None = None,
    limits: Limits | None = None,
) -> dict[str, Any]:
    """Decodes a sound, or a video's, from `start` to `end` in seconds. It gives the same dict as `decoder`.

    The result ends early if the sound does. In WAV, FLAC, MP3 and Opus, little more than the range is decoded.
    """
    options = {"start": start, "end": end, "rate": rate, "channels": channels, "limits": limits or Limits()}
    return _core.decode_sound(data, Binder()(options))


def duration(data: bytes, *, limits: Limits | None = None) -> float:
    """The length of a sound in seconds."""
    return _core.sound_duration(data, Binder()({"limits": limits or Limits()}))


def waveform(
    field: str,
    rate: int,
    *,
    channels: int = 1,
    seconds: float | None = None,
    start: Literal["random", "beginning", "middle"] = "random",
    pad: bool = True,
) -> Decoder:
    """For batching: decodes `field`, which may also be a video, to a plain float32 array at `rate`.

    Its shape is [frames] for one channel, and otherwise [channels, frames]. With `seconds`, a longer sound is cropped
    at `start`. With `pad` too, a shorter one is filled up with silence, and "<field>.length" counts its real frames.
    All fields that it matches are cropped at the same time. In `Pipeline.windows` it starts with the window, and by
    default is as long.
    """
    arguments = dict(locals())
    return Decoder("audio.waveform", arguments, call_text("audio.waveform", arguments, waveform.__kwdefaults__ or {}))
