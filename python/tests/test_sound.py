"""Sounds from the ffmpeg program, compared with PyAV, SciPy and soxr."""

import io

import av
import numpy as np
import pytest
import scipy.signal
import soxr
from support import ffmpeg, run, shard_of

import libwds as wds

TONES = "-f lavfi -i aevalsrc=sin(2*PI*440*t)/2|sin(2*PI*(300+900*t)*t)/3:d=2:s=44100"


def sound_in(data, **options):
    return wds.decode({"wav": data}, wds.audio.decoder(**options))["wav"]


def wav(*channels, rate=8000):
    return wds.encode("wav", {"waveform": np.array(channels, np.float32), "rate": rate})


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("a.m4a", ""),
        ("a.aac", ""),
        ("a.ac3", ""),
        ("a.mka", "-c:a libopus"),
        ("a.mp3", ""),
        ("a.mp3", "-q:a 2 -write_xing 0"),
    ],
)
def test_the_content_decides_the_format_and_all_frames_come(tmp_path, name, flags, capfd):
    data = ffmpeg(tmp_path / name, f"{TONES} {flags}")
    ours = sound_in(data)
    assert capfd.readouterr() == ("", "")
    frames = list(av.open(io.BytesIO(data)).decode(audio=0))
    theirs = np.concatenate([frame.to_ndarray() for frame in frames], axis=1)
    count = min(ours["waveform"].shape[1], theirs.shape[1])
    assert ours["rate"] == frames[0].sample_rate and abs(ours["waveform"].shape[1] - theirs.shape[1]) <= 1024
    assert count >= 2 * ours["rate"] and np.abs(ours["waveform"][:, :count] - theirs[:, :count]).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "flags"), [("a.m4a", "-movflags +faststart"), ("a.mp3", ""), ("a.mka", ""), ("a.ogg", ""), ("a.opus", "")]
)
def test_a_cut_sound_is_an_error(tmp_path, name, flags):
    data = ffmpeg(tmp_path / name, f"{TONES} {flags}")
    with pytest.raises(wds.DataError, match="truncated"):
        sound_in(data[: len(data) * 3 // 4])


def test_chained_ogg_files_and_an_mp3_in_a_wav_come_whole(tmp_path):
    data = ffmpeg(tmp_path / "a.ogg", TONES)
    assert np.array_equal(sound_in(data * 2)["waveform"], np.tile(sound_in(data)["waveform"], 2))
    assert 88200 <= sound_in(ffmpeg(tmp_path / "a.wav", f"{TONES} -c:a libmp3lame"))["waveform"].shape[1] < 91000


@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_resampling_agrees_with_soxr_and_scipy(tmp_path, rate):
    data = ffmpeg(tmp_path / "a.wav", TONES)
    mono = sound_in(data)["waveform"].mean(0)
    (ours,) = sound_in(data, rate=rate, channels=1)["waveform"]
    assert ours == pytest.approx(soxr.resample(mono, 44100, rate), abs=1e-5)
    assert ours[200:rate] == pytest.approx(scipy.signal.resample_poly(mono, rate, 44100)[200:rate], abs=3e-3)


def test_surround_sound_is_mixed_by_its_layout_and_mono_is_copied():
    left, right = sound_in(wav(*np.eye(6)), channels=2)["waveform"]
    assert left[0] > left[2] == right[2] > 0 == right[0]  # The third channel is the centre.
    assert sound_in(wav([0.5, 0.25]), channels=2)["waveform"].tolist() == [[0.5, 0.25]] * 2


def test_waveforms_are_cropped_padded_bucketed_and_batched_by_duration(tmp_path):
    lengths = [400, 8000, 1600, 12000, 800, 7000]
    sounds = wds.dataset(shard_of(tmp_path, *({"wav": wav(np.arange(n) / 16384)} for n in lengths)))
    (batch,) = run(sounds.decode(wds.audio.waveform("wav", 8000, seconds=0.5)).batched(6))
    assert batch["wav"].shape == (6, 4000) and batch["wav.length"].tolist() == [400, 4000, 1600, 4000, 800, 4000]
    for row, length in zip(batch["wav"] * 16384, batch["wav.length"], strict=True):
        assert np.all(np.diff(row[:length]) == 1) and not row[length:].any()
    assert batch["wav"][3, 0] > 0

    whole = sounds.decode(wds.audio.waveform("wav", 16000))
    buckets = run(whole.bucketed(wds.by_length("wav", [4000]), 3, padding=wds.Padding("wav")))
    assert [batch["wav.length"].tolist() for batch in buckets] == [[800, 3200, 1600], [16000, 24000, 14000]]
    assert sorted(batch["wav"].shape for batch in run(whole.batched_by_tokens("wav", 2 * 16000))) == [
        (1, 24000),
        (2, 16000),
        (3, 3200),
    ]
