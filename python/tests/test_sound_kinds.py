"""Sound in several channels, with tags, without lengths and in rare codecs, compared with PyAV."""

import io
import struct
import subprocess

import av
import numpy as np
import pytest
from support import ffmpeg

import libwds as wds

TONE = "-f lavfi -i sine=r=16000:d=2"
ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")
ID3V2 = b"ID3\3\0\0\0\0\1\0" + (b"TIT2\0\0\0\2\0\0\0a").ljust(128, b"\0")
ITEM = struct.pack("<II", 1, 0) + b"Title\0a"
APE = ITEM.join(b"APETAGEX" + struct.pack("<4I8x", 2000, 32 + len(ITEM), 1, flags << 29) for flags in (5, 4))


def waveform(data, **options):
    return wds.decode({"wav": data}, wds.audio.decoder(**options))["wav"]["waveform"]


def part(data, **options):
    return wds.audio.decode(data, 0.5, 0.75, **options)["waveform"]


SURROUND = ["a.wav", "a.flac", "a.ogg", "a.opus", "a.m4a", "a.caf", "a.aiff", "a.wv", "alac.caf", "alac.m4a", "a.mka"]


@pytest.mark.parametrize(
    ("layout", "channels", "names"),
    [
        ("3.0", 3, SURROUND),
        ("quad", 4, ["a.wav", "a.flac", "a.ogg", "a.opus", "a.caf", "a.wv"]),
        ("2.1", 3, ["a.wav", "a.flac", "a.wv"]),
        ("5.0", 5, SURROUND),
        ("5.1", 6, [*SURROUND, "a.ac3"]),
        ("6.1", 7, ["a.wav", "a.flac", "a.ogg", "a.opus"]),
        ("7.1", 8, ["a.wav", "a.flac", "a.ogg", "a.opus", "a.m4a", "a.mka"]),
    ],
)
def test_channels_have_one_order_and_one_mix_in_every_container(tmp_path, layout, channels, names):
    tones = 40 + 8 * np.arange(channels)  # They are low enough for the bass channel.
    source = "|".join(f"sin(2*PI*{tone}*t)/8" for tone in tones)

    def levels(sound):
        spectrum = np.abs(np.fft.rfft(sound))[:, np.rint(tones * sound.shape[1] / 48000).astype(int)]
        return spectrum / sound.shape[1] * 16

    mixed = None
    for name in names:
        codec = "-c:a alac" if name.startswith("alac") else "-mapping_family 1" if name == "a.opus" else ""
        data = ffmpeg(tmp_path / name, f"-f lavfi -i aevalsrc={source}:c={layout}:s=48000:d=4 {codec}")
        for sound in waveform(data)[:, 24000:36000], part(data):
            assert levels(sound).argmax(1).tolist() == list(range(channels)), name
        mixed = levels(part(data, channels=2)) if mixed is None else mixed
        assert levels(waveform(data, channels=2)[:, 24000:36000]) == pytest.approx(mixed, abs=0.2), name
    if layout == "3.0":
        assert mixed[0, 2] == pytest.approx(mixed[1, 2]) and mixed[0, 2] > 0.3


@pytest.mark.parametrize(
    "name",
    [
        "a.flac",
        "a.wav",
        "a.aiff",
        "a.ogg",
        "a.opus",
        "a.mp3",
        "a.aac",
        "a.wv",
        "a.m4a",
        "a.au",
        "a.w64",
        "a.caf",
        "a.wma",
    ],
)
def test_tags_change_nothing_and_hide_no_cut(tmp_path, name, capfd):
    data = ffmpeg(tmp_path / name, TONE)
    for before, after in (b"", ID3V1), (b"", APE), (b"", APE + ID3V1), (ID3V2, b""), (ID3V2 * 2, ID3V1):
        assert np.array_equal(waveform(before + data + after), waveform(data))
        assert np.array_equal(part(before + data + after), part(data))
        if name != "a.aac":  # That has no length.
            with pytest.raises(wds.DataError):
                waveform(before + data[: len(data) // 2] + after)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kind", ["wav", "wav -rf64 always", "aiff", "au", "caf", "flac", "ogg", "matroska -c:a flac"])
def test_sound_that_was_written_to_a_pipe_comes_whole(tmp_path, kind):
    piped = subprocess.run(f"ffmpeg -v error {TONE} -f {kind} -".split(), check=True, capture_output=True).stdout
    expected = ffmpeg(tmp_path / "a", f"{TONE} -f {kind}")
    for data in piped, piped + ID3V1:
        assert np.array_equal(waveform(data), waveform(expected)) and np.array_equal(part(data), part(expected))
    with pytest.raises(wds.DataError):
        waveform(expected[: len(expected) // 2])


def test_a_wav_whose_lengths_stayed_zero_comes_whole_and_an_empty_one_stays_empty(tmp_path):
    data = ffmpeg(tmp_path / "a.wav", f"{TONE} -bitexact")
    silent_start = data[:44] + bytes(100) + data[144:]
    for whole in data, silent_start:
        for length in 0, 36, len(data) - 8:
            unset = whole[:4] + struct.pack("<I", length) + whole[8:40] + bytes(4) + whole[44:]
            assert np.array_equal(waveform(unset), waveform(whole)) and np.array_equal(part(unset), part(whole))
    notes = b"LIST\4\0\0\0INFO"
    assert waveform(data[:4] + struct.pack("<I", 36 + len(notes)) + data[8:40] + bytes(4) + notes).size == 0


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "adpcm_yamaha"),
        ("a.wav", "g722"),
        ("a.wav", "mp2"),
        ("a.wav", "flac"),
        ("a.wav", "pcm_s64le"),
        ("a.aiff", "adpcm_ima_qt"),
        ("a.caf", "adpcm_ima_qt"),
        ("a.ogg", "flac"),
    ],
)
def test_ffmpeg_reads_the_codecs_that_libsndfile_lacks(tmp_path, name, codec):
    data = ffmpeg(tmp_path / name, f"{TONE} -c:a {codec}")
    frames = sum(frame.samples for frame in av.open(io.BytesIO(data)).decode(audio=0))
    (ours,) = waveform(data)
    assert len(ours) == frames and np.abs(np.fft.rfft(ours[8000:24000])).argmax() == 440
    with pytest.raises(wds.DataError):
        waveform(data[: len(data) // 2])
