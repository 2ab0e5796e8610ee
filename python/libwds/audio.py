"""Decoding of sound."""

from ._codecs import Decoder

__all__ = ["decoder"]


def decoder() -> Decoder:
    """Decodes wav, flac, ogg, opus, mp3, aiff and au fields to dicts.

    "waveform" is a float32 array from -1 to 1 with the shape [channels, frames], and "rate" is in frames a second.
    """
    return Decoder("audio.decoder", {}, "audio.decoder()")
