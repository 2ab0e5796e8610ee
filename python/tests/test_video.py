"""Videos from the ffmpeg program, compared with what PyAV decodes."""

import io
import json
import socket
import subprocess

import av
import numpy as np
import pytest
from PIL import Image
from support import TOOL, ffmpeg, ls, run, run_python, shard_of

import libwds as wds

SOURCE = "-f lavfi -i testsrc2=s=100x62:r=10:d=4"
X265 = "-c:v libx265 -x265-params log-level=none:keyint=9"
KINDS = {
    "h264.mp4": "-g 9 -movflags +faststart",
    "open-gop.mkv": "-x264-params open-gop=1:keyint=9:b-adapt=0",
    "refresh.mp4": "-x264-params intra-refresh=1:keyint=9",
    "hevc.mov": X265,
    # At 10 bits, each version of FFmpeg interpolates sharp edges between colours in its own way.
    "10-bit.mkv": f"{X265} -vf gblur=4 -pix_fmt yuv420p10le",
    "vp9.webm": "-g 9 -cpu-used 8",
    "av1.mp4": "-c:v libaom-av1 -cpu-used 8 -g 9",
    "h264.avi": "-c:v libx264 -g 9",
    "mjpeg.avi": "-c:v mjpeg",
    "variable.mp4": "-vf setpts=N*N/200/TB+N/10/TB -fps_mode vfr -g 9",
    "full.mp4": "-vf scale=out_color_matrix=bt709:out_range=pc -colorspace bt709 -color_range pc -pix_fmt yuv444p",
    "bt709.webm": "-vf scale=out_color_matrix=bt709 -colorspace bt709 -cpu-used 8",
    "fragments.mp4": "-g 9 -movflags frag_keyframe+empty_moov",
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    made = {name: ffmpeg(folder / name, f"{SOURCE} {flags}") for name, flags in KINDS.items()}
    made["trimmed.mp4"] = ffmpeg(folder / "trimmed.mp4", f"-ss 1.25 -i {folder}/h264.mp4 -c copy")
    made["sound.mp4"] = ffmpeg(folder / "sound.mp4", f"{SOURCE} -f lavfi -i aevalsrc=t/8:d=4:s=16000 -c:a alac")
    for degrees in (90, 180, 270):
        made[degrees] = ffmpeg(folder / "turned.mov", f"-i {folder}/h264.mp4 -c copy -metadata:s:v rotate={degrees}")
    return made


def with_pyav(data):
    frames = list(av.open(io.BytesIO(data)).decode(video=0))
    pictures = [np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)) for frame in frames]
    return np.stack(pictures), [frame.time for frame in frames]


def decoded(data, decoder, seed=0):
    return wds.decode({"mp4": data}, decoder, seed=seed)


@pytest.mark.parametrize("kind", [*KINDS, "trimmed.mp4", 90, 180, 270])
def test_frames_and_times_agree_with_pyav_and_clips_are_among_them(videos, kind, capfd):
    ours = decoded(videos[kind], wds.video.decoder())["mp4"]
    clips = [
        decoded(videos[kind], wds.video.clip("mp4", wds.video.Clip(4, stride=1 + seed % 7)), seed) for seed in range(30)
    ]
    clips.append(decoded(videos[kind], wds.video.clip("mp4", wds.video.Clip(3, start="spread"))))
    assert capfd.readouterr() == ("", "")
    frames, times = with_pyav(videos[kind])
    assert ours["frames"].shape == frames.shape and np.abs(ours["frames"] - frames.astype(int)).mean() < 1.5
    if kind == "h264.avi":  # An AVI does not say when frames are shown, and PyAV's guesses are out of order.
        times = np.arange(40) / 10
    assert ours["times"] == pytest.approx(times)
    for clip in clips:
        assert np.array_equal(clip["mp4"], ours["frames"][np.searchsorted(ours["times"], clip["mp4.times"])])
    assert clips[-1]["mp4.times"][[0, -1]].tolist() == ours["times"][[0, -1]].tolist()


@pytest.mark.parametrize(
    ("clip", "tenths"),
    [
        (wds.video.Clip(3, stride=5, start="beginning"), [0, 5, 10]),
        (wds.video.Clip(2, stride=3, start="middle"), [18, 21]),
        (wds.video.Clip(4, rate=4, start="beginning"), [0, 2, 5, 7]),
        (wds.video.Clip(4, rate=20, start="beginning"), [0, 0, 1, 1]),
        (wds.video.Clip(4, start="spread"), [0, 13, 26, 39]),
        (wds.video.Clip(4, stride=25), [0, 25, 39, 39]),
        (wds.video.Clip(4, stride=25, when_short="loop"), [0, 25, 10, 35]),
        (wds.video.Clip(4, rate=0.4, when_short="loop"), [0, 25, 10, 35]),
    ],
)
def test_a_clip_takes_the_frames_that_its_rule_names(videos, clip, tenths):
    assert decoded(videos["vp9.webm"], wds.video.clip("mp4", clip))["mp4.times"] * 10 == pytest.approx(tenths)


def test_random_starts_cover_the_video_and_a_short_one_can_fail(videos):
    clip = wds.video.clip("mp4", wds.video.Clip(2, stride=36))
    assert {round(10 * decoded(videos["h264.mp4"], clip, seed)["mp4.times"][0]) for seed in range(40)} == {0, 1, 2, 3}
    with pytest.raises(wds.DataError, match=r"40 frames \(4.00 s\) are too few"):
        decoded(videos["h264.mp4"], wds.video.clip("mp4", wds.video.Clip(2, stride=40, when_short="fail")))


def test_clips_are_batched_with_one_crop_for_all_frames_and_with_their_sound(videos, tmp_path):
    clip = wds.video.Clip(3, stride=5, sound=wds.audio.Conversion(rate=8000))
    crop = wds.video.random_resized_crop("mp4", clip, (24, 32), box=True, format="torchrgb")
    (batch,) = run(wds.dataset(shard_of(tmp_path, *[{"mp4": videos["sound.mp4"]}] * 6)).decode(crop).batched(6))
    assert batch["mp4"].shape == (6, 3, 3, 24, 32) and batch["mp4.waveform"].shape == (6, 1, 8800)
    assert batch["mp4.waveform"][:, 0, 400] == pytest.approx((batch["mp4.times"][:, 0] + 0.05) / 8, abs=2e-3)
    frames, _ = with_pyav(videos["sound.mp4"])
    for own, times, box in zip(batch["mp4"], batch["mp4.times"], batch["mp4.box"], strict=True):
        x, y, width, height, *_, mirrored = box
        for frame, time in zip(own, times, strict=True):
            part = Image.fromarray(frames[round(time * 10)]).crop((x, y, x + width, y + height))
            expected = np.asarray(part.resize((32, 24), Image.Resampling.BILINEAR))[:, :: -1 if mirrored else 1]
            assert np.abs(frame.transpose(1, 2, 0) * 255 - expected).mean() < 1.5
    assert decoded(videos["h264.mp4"], wds.video.decoder(sound=wds.audio.Conversion()))["mp4"]["waveform"].size == 0


def test_sound_keeps_to_its_frames_if_it_starts_late_or_drops_out(tmp_path):
    gaps = "-af aselect=between(t\\,1\\,2)+gte(t\\,3) -c:a pcm_s16le"
    data = ffmpeg(tmp_path / "a.mkv", f"{SOURCE} -f lavfi -i aevalsrc=t/8:d=4:s=8000:n=80 {gaps}")
    sound = wds.audio.Conversion()
    clip = decoded(data, wds.video.clip("mp4", wds.video.Clip(40, sound=sound)))["mp4.waveform"]
    for (waveform,) in clip, decoded(data, wds.video.decoder(sound=sound))["mp4"]["waveform"]:
        assert waveform[4000::8000] * 8 == pytest.approx([0, 1.5, 0, 3.5], abs=0.01)


@pytest.mark.parametrize("kind", ["h264.mp4", "hevc.mov", "open-gop.mkv", "vp9.webm", "h264.avi"])
def test_a_cut_file_is_an_error_whatever_the_clip(videos, kind, capfd):
    first_frame = wds.video.clip("mp4", wds.video.Clip(1, start="beginning"))
    for size in range(0, len(videos[kind]) * 9 // 10, 97):
        with pytest.raises(wds.DataError, match="field 'mp4'"):
            decoded(videos[kind][:size], first_frame)
    assert capfd.readouterr() == ("", "")


def test_a_playlist_opens_no_other_file_or_address(videos, tmp_path):
    (tmp_path / "real.mp4").write_bytes(videos["h264.mp4"])
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        lists = [
            "ffconcat version 1.0\nfile real.mp4\n" + "#" * 64,
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n",
        ]
        code = """
            for text in sys.argv[1:]:
                for decoder in wds.video.decoder(), wds.audio.waveform("mp4", 8000):
                    try:
                        wds.decode({"mp4": text.encode()}, decoder)
                    except wds.DataError as error:
                        print("in a known format" in str(error))
        """
        assert run_python(code, *lists, cwd=tmp_path) == "True\n" * 4
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_wds_command_understands_video(videos, tmp_path):
    shard = shard_of(tmp_path, {"mp4": videos["sound.mp4"]}, {"mp4": videos["h264.mp4"]})
    value = ls(shard, "--decode=torchrgb8", "--audio-rate=8000")[0]["fields"]["mp4"]["value"]
    assert (
        value["frames"]["shape"] == [40, 3, 62, 100]
        and value["times"][3] == pytest.approx(0.3)
        and value["rate"] == 8000
    )
    assert value["frames"]["mean"] == pytest.approx(with_pyav(videos["sound.mp4"])[0].mean((0, 1, 2)), abs=1)
    subprocess.run([TOOL, "show", shard, "-o", tmp_path / "sheet.png"], check=True, capture_output=True)
    assert np.ptp(np.asarray(Image.open(tmp_path / "sheet.png"))[60:180, 20:200], axis=2).mean() > 100
    bench = subprocess.run([TOOL, "bench", shard, "--job=clips", "--json"], check=True, capture_output=True)
    assert json.loads(bench.stdout)["bytes"] >= 2 * 16 * 224 * 224 * 3

    voice = ffmpeg(tmp_path / "voice.webm", "-f lavfi -i sine=d=1")
    subprocess.run([TOOL, "check", shard_of(tmp_path, {"webm": voice})], check=True, capture_output=True)

    damaged = bytearray(videos["h264.mp4"])
    damaged[-3000:-2500] = b"\xff" * 500
    check = subprocess.run([TOOL, "check", "--json", shard_of(tmp_path, {"mp4": damaged})], capture_output=True)
    assert [problem["kind"] for problem in json.loads(check.stdout)["problems"]] == ["undecodable_field"]
