"""One draw for a sample, windows of recordings, and ranges of time. The files come from the ffmpeg program."""

import numpy as np
import pytest
from support import ffmpeg, plain, run, shard_of

import libwds as wds

RATE = 8000


def clock(path, rate, seconds=4, size="32x24", flags=""):
    """A video whose brightness is 50 times its time, and whose sound's level is an eighth of it."""
    picture = f"color=s={size}:r={rate}:d={seconds},geq=lum=16+50*T*219/255:cb=128:cr=128"
    sound = f"aevalsrc=t/8:d={seconds}:s={RATE}"
    return ffmpeg(path, f"-f lavfi -i {picture} -f lavfi -i {sound} -qp 0 -g 7 -c:a alac {flags}")


def shown_times(frames):
    return frames.reshape(len(frames), -1).mean(1) / 50


@pytest.fixture(scope="module")
def episode(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episode")
    return {
        "top.mp4": clock(folder / "top.mp4", 30),
        "wrist.mkv": clock(folder / "wrist.mkv", 10, size="64x48", flags="-output_ts_offset 7"),
        "flac": ffmpeg(folder / "a.flac", "-f lavfi -i aevalsrc=t/8:d=4:s=16000"),
        "action.npy": np.arange(120)[:, None].repeat(2, 1) / 30,
        "force.npz": {"x": np.arange(400) / 100},
        "json": [{"start": 0.25, "end": 1.25, "text": "reach"}, {"start": 3.5, "end": 4, "text": "drop"}],
    }


def test_all_pictures_of_one_crop_get_the_same_box_flip_and_colours(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8).repeat(10, 0).repeat(10, 1)
    shard = shard_of(
        tmp_path, *[{"big.png": picture.repeat(2, 0).repeat(2, 1), "cond.png": picture, "png": picture}] * 12
    )
    crop = wds.image.random_resized_crop("png", 16, box=True, augment=[wds.augment.color_jitter(brightness=0.5)])
    (batch,), (alone,) = (
        run(own.decode(crop).batched(12)) for own in (wds.dataset(shard), wds.dataset(shard).fields("png"))
    )
    assert np.array_equal(batch["png"], batch["cond.png"]) and np.array_equal(batch["png"], alone["png"])
    assert np.array_equal(batch["big.png.box"], batch["png.box"] * [2, 2, 2, 2, 2, 2, 1])
    assert len(np.unique(batch["png.box"], axis=0)) == 12
    paired = run(wds.dataset(shard).decode(wds.image.random_resized_crop("png", 16, photos="cond.png")))
    assert all(np.array_equal(own["png"], own["cond.png"]) for own in paired)
    with pytest.raises(wds.UsageError, match="one picture"):
        run(wds.dataset(shard).decode(wds.image.multi_crop("png", [wds.image.Views("a", 8)])))


def test_all_videos_and_sounds_of_one_decoder_get_the_same_times(episode, tmp_path):
    sample = {name: episode[name] for name in ("top.mp4", "wrist.mkv")} | {"z.mp4": clock(tmp_path / "z.mp4", 30, 2)}
    sample |= {"a.flac": episode["flac"], "b.flac": ffmpeg(tmp_path / "b.flac", "-f lavfi -i aevalsrc=t/8:d=2:s=8000")}
    clips = wds.video.random_resized_crop("mp4;mkv", wds.video.Clip(3, stride=2), 8, box=True)
    starts = set()
    for seed in range(8):
        own = wds.decode(sample, clips, wds.audio.waveform("flac", RATE, seconds=0.5), seed=seed)
        times = own["top.mp4.times"]
        starts.add(times[0])
        assert np.array_equal(own["z.mp4.times"], times) and np.allclose(np.diff(times), 0.2)
        assert np.allclose(shown_times(own["wrist.mkv"]), times, atol=0.05)
        assert np.array_equal(own["wrist.mkv.box"], own["top.mp4.box"] * [2, 2, 2, 2, 2, 2, 1])
        assert np.allclose(own["a.flac"], own["b.flac"], atol=1e-3) and own["b.flac.length"] == RATE // 2
    assert len(starts) > 4


def test_a_window_has_one_start_for_videos_sound_and_arrays(episode, tmp_path):
    samples = wds.dataset(shard_of(tmp_path, *[episode] * 3))
    clip = wds.video.Clip(5, sound=wds.audio.Conversion(RATE, 1))
    recordings = [
        wds.series("action.npy"),
        wds.series("npz", rate=100, count=5),
        wds.video.random_resized_crop("*.mp4;*.mkv", clip, 8, box=True),
        wds.audio.waveform("flac", RATE),
    ]
    windows = samples.windows(*recordings, seconds=1, count=4)
    assert len(wds.Loader(windows.batched(2), rank=1, world_size=2)) == 4
    (batch,) = run(windows.batched(12))
    assert len(set(batch["__start__"])) > 6 and batch["__key__"] == [key for key in "012" for _ in range(4)]
    for i, start in enumerate(batch["__start__"]):
        times = start + np.arange(5) / 5
        for camera in ("top.mp4", "wrist.mkv"):
            assert np.allclose(batch[f"{camera}.times"][i], times, atol=1e-3)
            assert np.allclose(shown_times(batch[camera][i]), times, atol=0.05)
        assert np.array_equal(batch["wrist.mkv.box"][i], batch["top.mp4.box"][i] * [2, 2, 2, 2, 2, 2, 1])
        assert np.allclose(batch["action.npy"][i, :, 0], start + np.arange(30) / 30)
        assert np.allclose(batch["force.npz"][i]["x"], times)
        for sound in (batch["flac"][i], batch["top.mp4.waveform"][i, 0], batch["wrist.mkv.waveform"][i, 0]):
            assert np.allclose(8 * sound[100:-100], (start + np.arange(RATE) / RATE)[100:-100], atol=2e-3)
    assert plain(run(windows.batched(12), threads=1)) == plain([batch])


def test_ranges_come_from_a_field_or_a_function_and_short_ones_are_padded(episode, tmp_path):
    samples = wds.dataset(shard_of(tmp_path, episode)).fields("top.mp4", "flac", "action.npy", "json")
    recordings = [wds.video.clip("mp4", wds.video.Clip(4)), wds.audio.waveform("flac", RATE), wds.series("npy")]
    as_lists = samples.decode().map(lambda own: own | {"action.npy": own["action.npy"].tolist()})
    for before, ranges in [
        (samples, "json"),
        (as_lists, "json"),
        (samples, lambda own: ((part["start"], part["end"]) for part in own["json"])),
        (samples, lambda own: [np.array([0.25, 1.25]), np.array([3.5, 4])]),
    ]:
        windows = run(before.windows(*recordings, ranges=ranges))
        assert [own["json"][own["__range__"]]["text"] for own in windows] == ["reach", "drop"]
        assert [(len(own["flac"]), len(own["action.npy"])) for own in windows] == [(RATE, 30), (RATE // 2, 15)]
    _, short = run(samples.windows(*recordings, ranges="json", seconds=1))
    assert (short["__start__"], short["__end__"], short["flac.length"], short["action.npy.length"]) == (
        3.5,
        4,
        4000,
        15,
    )
    assert (
        np.allclose(short["top.mp4.times"], [3.5, 3.5 + 7 / 30, 119 / 30, 119 / 30]) and not short["flac"][4000:].any()
    )


def test_rows_with_jitter_give_windows_of_one_shape(tmp_path):
    times = np.arange(300) / 30 + np.random.default_rng(0).uniform(0, 0.01, 300)
    samples = wds.dataset(shard_of(tmp_path, {"action.npy": times, "time.npy": times.astype(np.float32)}))
    (batch,) = run(samples.windows(wds.series("action.npy", times="time.npy"), seconds=1, count=50).batched(50))
    assert batch["action.npy"].shape == (50, 30) and np.allclose(batch["action.npy"][:, 0], batch["__start__"])


def test_settings_that_a_window_would_ignore_are_refused(episode, tmp_path):
    samples = wds.dataset(shard_of(tmp_path, episode))
    for decoders, advice in [
        ([wds.video.decoder(), wds.audio.waveform("flac", RATE)], "use video.clip"),
        ([wds.audio.decoder()], "use audio.waveform"),
        ([wds.video.clip("mp4", wds.video.Clip(4, stride=2))], "in place of a stride"),
        ([wds.video.clip("mp4", wds.video.Clip(4, start="middle"))], "give the start to windows"),
        ([wds.video.clip("mp4", wds.video.Clip(4, rate=2))], "clip of 2 s does not fit"),
        ([wds.audio.waveform("flac", RATE, seconds=3)], "waveform of 3 s does not fit"),
        ([wds.video.clip("mp4", wds.video.Clip(4)), wds.audio.waveform("mp4", RATE)], "option sound"),
    ]:
        with pytest.raises(wds.UsageError, match=advice):
            run(samples.windows(*decoders, seconds=1))
    with pytest.raises(wds.DataError, match="120 rows, but 'wrist.mkv' has 40 frames"):
        run(samples.windows(wds.video.clip("mkv", wds.video.Clip(4)), wds.series("npy"), seconds=1))


def test_recordings_that_start_late_or_have_a_wrong_rate_are_never_out_of_step(episode, tmp_path):
    late = np.arange(120) / 30 + 0.8
    samples = wds.dataset(shard_of(tmp_path, {"mp4": episode["top.mp4"], "action.npy": late, "time.npy": late}))
    camera = wds.video.clip("mp4", wds.video.Clip(3))
    (first,) = run(samples.windows(camera, wds.series("action.npy", times="time.npy"), seconds=1, start="beginning"))
    assert np.allclose(first["mp4.times"], first["action.npy"][::10]) and first["__start__"] == 0.8
    with pytest.raises(wds.DataError, match=r"whose rate is 30\.00 and not 32"):
        run(samples.windows(camera, wds.series("action.npy", rate=32), seconds=1))
    (tmp_path / "top.mp4").write_bytes(episode["top.mp4"])
    for delay in (0.5, -0.5):
        inputs = f"-itsoffset {max(0, -delay)} -i {tmp_path}/top.mp4 -itsoffset {max(0, delay)} -i {tmp_path}/top.mp4"
        video = ffmpeg(tmp_path / "late.mkv", f"{inputs} -map 0:v -map 1:a -c copy")
        assert 8 * wds.audio.decode(video, 2, 3)["waveform"][0, 0] == pytest.approx(2 - delay, abs=0.01)


def test_a_range_of_a_video_has_the_frames_that_are_on_the_screen(episode):
    video = episode["wrist.mkv"]
    whole = wds.video.decode(video)
    assert wds.video.duration(video) == pytest.approx(4) and len(whole["frames"]) == 40
    for arguments, rate, frames in [
        ((1.05, 1.3), None, [10, 11, 12]),
        ((3.8, 9), None, [38, 39]),
        ((1, 2), 4, [10, 12, 15, 17]),
    ]:
        part = wds.video.decode(video, *arguments, rate=rate)
        assert np.array_equal(part["frames"], whole["frames"][frames]) and np.allclose(part["times"] * 10, frames)
    with pytest.raises(wds.DataError, match="ends at 4.000 s"):
        wds.video.decode(video, 1500, 2000)
    with pytest.raises(wds.UsageError, match="later end"):
        wds.video.decode(video, 2, 1)


SOUNDS = {
    "16.wav": ("", 0),
    "float.wav": ("-c:a pcm_f32le", 0),
    "adpcm.wav": ("-c:a adpcm_ms", 0),
    "a.flac": ("", 0),
    "a.aiff": ("", 0),
    "cbr.mp3": ("", 1e-6),
    "vbr.mp3": ("-q:a 7 -write_id3v1 1 -metadata title=a", 1e-6),
    "bare.mp3": ("-q:a 7 -write_xing 0", 1e-6),
    "8k.mp3": ("-b:a 8k -ar 24000 -ac 1", 1e-6),
    "a.opus": ("", 1e-4),
    "speech.opus": ("-b:a 12k -application voip -ar 16000 -ac 1", 1e-2),
    "long-pages.opus": ("-page_duration 10000000 -b:a 24k", 1e-3),
    "a.ogg": ("", 0),
    "a.m4a": ("", 0),
}


@pytest.fixture(scope="module")
def sounds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sounds")
    signal = "sin(2*PI*(200+30*t)*t)/3+random(0)/9|sin(2*PI*300*t)*sin(9*t)/2"
    ffmpeg(folder / "source.wav", f"-f lavfi -i aevalsrc={signal}:d=10:s=44100")
    made = {name: ffmpeg(folder / name, f"-i {folder}/source.wav {flags}") for name, (flags, _) in SOUNDS.items()}
    made["joined.mp3"] = made["cbr.mp3"] * 2
    made["joined.ogg"] = made["a.ogg"] * 2
    for name in ("a.opus", "cbr.mp3"):
        made[f"cut {name}"] = ffmpeg(folder / f"cut-{name}", f"-ss 2.5 -i {folder / name} -c copy")
    return made


@pytest.mark.parametrize("name", [*SOUNDS, "joined.mp3", "joined.ogg", "cut a.opus", "cut cbr.mp3"])
def test_a_range_of_a_sound_is_that_part_of_the_whole(sounds, name):
    data, tolerance = sounds[name], SOUNDS.get(name.removeprefix("cut "), ("", 0))[1]
    for conversion in ({}, {"rate": 16_000, "channels": 1}, {"rate": 50_002}):
        whole = wds.decode({"wav": data}, wds.audio.decoder(**conversion))["wav"]
        rate, seconds = whole["rate"], whole["waveform"].shape[1] / whole["rate"]
        assert wds.audio.duration(data) == pytest.approx(seconds, abs=1e-4)
        for start in [0, 0.01, seconds - 0.3, *np.random.default_rng(0).uniform(0, seconds - 1, 3)]:
            part = wds.audio.decode(data, start, start + 0.5, **conversion)["waveform"]
            expected = whole["waveform"][:, int(start * rate + 0.5) :][:, : int(rate / 2 + 0.5)]
            assert part.shape == expected.shape
            assert np.abs(part - expected).max() <= tolerance + (1e-5 if conversion else 0)


@pytest.mark.parametrize("name", ["16.wav", "a.flac", "cbr.mp3", "a.opus"])
def test_a_sound_that_was_cut_fails_whatever_range_is_read(sounds, name):
    with pytest.raises(wds.DataError, match="truncated"):
        wds.audio.decode(sounds[name][: len(sounds[name]) * 9 // 10], 1, 2)


@pytest.mark.parametrize("name", ["16.wav", "a.flac", "cbr.mp3", "bare.mp3", "a.opus"])
def test_a_range_is_read_without_decoding_the_whole(sounds, name):
    limits = wds.Limits(array_bytes=1_000_000)
    assert wds.audio.decode(sounds[name], 7, 8, limits=limits)["waveform"].any()
    assert wds.decode({"wav": sounds[name]}, wds.audio.waveform("wav", RATE, seconds=1), limits=limits)["wav"].any()
    with pytest.raises(wds.DataError, match="array_bytes"):
        wds.audio.decode(sounds[name], limits=limits)
