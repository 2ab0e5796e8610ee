"""Videos that FFmpeg decodes without complaint, though their packets are not simply their frames."""

import io

import av
import numpy as np
import pytest
from support import ffmpeg

import libwds as wds

SOURCE = "-f lavfi -i testsrc2=s=64x48:r=25:d=3"
OPEN_GROUPS = {
    "h264": "-c:v libx264 -x264-params open-gop=1:repeat-headers=1:keyint=20:b-adapt=0:bframes=3",
    "refresh": "-c:v libx264 -x264-params intra-refresh=1:repeat-headers=1:keyint=20",
    "hevc": "-c:v libx265 -x265-params log-level=none:pools=1:keyint=20:b-adapt=0",
    "mpeg2": "-c:v mpeg2video -bf 2 -g 15",
    "mpeg4": "-c:v mpeg4 -bf 2 -g 15",
}


def assert_frames_as_in_pyav(data, clips=12):
    """Returns the frames with their times."""
    theirs = [frame.to_ndarray(format="rgb24") for frame in av.open(io.BytesIO(data)).decode(video=0)]
    ours = wds.decode({"mp4": data}, wds.video.decoder())["mp4"]
    assert ours["frames"].shape == (len(theirs), *theirs[0].shape) and np.all(np.diff(ours["times"]) > 0)
    for own, other in zip(ours["frames"], theirs, strict=True):
        assert own.shape != other.shape or np.abs(own - other.astype(int)).mean() < 1.5
    rules = [wds.video.Clip(3, stride=1 + seed % 5) for seed in range(clips)] + [wds.video.Clip(3, start="spread")]
    for seed, rule in enumerate(rules):
        clip = wds.decode({"mp4": data}, wds.video.clip("mp4", rule), seed=seed)
        on_screen = np.searchsorted(ours["times"], clip["mp4.times"], side="right") - 1
        assert np.array_equal(clip["mp4"], ours["frames"][on_screen])
    return ours


@pytest.mark.parametrize("codec", OPEN_GROUPS)
def test_cuts_and_remuxes_of_open_groups_of_pictures(tmp_path, codec, capfd):
    ffmpeg(tmp_path / "whole.mp4", f"{SOURCE} {OPEN_GROUPS[codec]}")
    whole = f"-i {tmp_path}/whole.mp4"
    for container in "mkv", "mp4", "avi" if codec == "mpeg4" else "ts":
        for cut in whole, f"-ss 1.1 {whole} -t 1.3", f"{whole} -ss 0.5 -t 1.5":
            data = ffmpeg(tmp_path / f"cut.{container}", f"{cut} -c copy")
            wds.decode({"mp4": data}, wds.video.decoder())
            assert capfd.readouterr() == ("", "")
            assert_frames_as_in_pyav(data)
            capfd.readouterr()  # PyAV may have printed.


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_hidden_frames_are_no_frames(tmp_path, codec):
    command = f"{SOURCE} -threads 1 -c:v {codec} -auto-alt-ref 1 -lag-in-frames 25 -passlogfile {tmp_path}/log"
    ffmpeg(tmp_path / "first.webm", f"{command} -pass 1")
    data = ffmpeg(tmp_path / "a.webm", f"{command} -pass 2")
    if codec == "libvpx-vp9":  # Its hidden frames usually share a packet with the next.
        data = ffmpeg(tmp_path / "a.nut", f"-i {tmp_path}/a.webm -c copy -bsf:v vp9_superframe_split")
    assert sum(packet.size > 0 for packet in av.open(io.BytesIO(data)).demux()) > 75
    assert assert_frames_as_in_pyav(data, clips=100)["times"] == pytest.approx(np.arange(75) / 25, abs=1e-4)


@pytest.mark.parametrize("container", ["avi", "mkv"])
def test_packets_that_only_repeat_a_picture_are_no_damage(tmp_path, container):
    """Xvid stores a frame that it has dropped as a header that says "not coded"."""
    source = av.open(io.BytesIO(ffmpeg(tmp_path / f"a.{container}", f"{SOURCE} -c:v mpeg4 -g 100")))
    with av.open(tmp_path / f"b.{container}", "w") as copy:
        stream = copy.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(packet for packet in source.demux() if packet.size):
            own = packet
            if number in (30, 31, 50):
                # A predicted frame, its number within the second in five bits, and a zero for "not coded".
                own = av.Packet(b"\0\0\1\xb6" + (0b0101_00000_10_01111 | number % 25 << 7).to_bytes(2, "big"))
                own.pts, own.dts, own.time_base = packet.pts, packet.dts, packet.time_base
            own.stream = stream
            copy.mux(own)
    assert len(assert_frames_as_in_pyav((tmp_path / f"b.{container}").read_bytes())["times"]) == 72


def test_all_clips_have_the_first_size_of_a_video_whose_size_changes(tmp_path):
    parts = [
        ffmpeg(
            tmp_path / f"{number}.ts",
            f"-f lavfi -i testsrc2=s={size}:r=25:d=0.6 -c:v libx264 -mpegts_flags initial_discontinuity",
        )
        for number, size in enumerate(["64x48", "128x80", "32x32"])
    ]
    (tmp_path / "list.txt").write_text("file 0.ts\nfile 1.ts\nfile 2.ts\n")
    joined = [ffmpeg(tmp_path / name, f"-f concat -i {tmp_path}/list.txt -c copy") for name in ("a.mkv", "a.ts")]
    for data in *joined, b"".join(parts):
        assert assert_frames_as_in_pyav(data)["frames"].shape == (45, 48, 64, 3)
        assert wds.video.decode(data, 1.3, 1.5)["frames"].shape[1:] == (48, 64, 3)


@pytest.mark.parametrize("pixels", ["yuv420p10le", "yuv444p12le", "gbrp10le", "gray10le", "yuva420p10le"])
def test_floats_keep_ten_bits(tmp_path, pixels):
    ramp = np.linspace(0, 1, 1020)
    np.tile(np.uint16(ramp * 65535), (2, 16, 1)).tofile(tmp_path / "ramp.raw")
    source = f"-f rawvideo -pix_fmt gray16le -s 1020x16 -i {tmp_path}/ramp.raw"
    sample = {"mkv": ffmpeg(tmp_path / "a.mkv", f"{source} -c:v ffv1 -pix_fmt {pixels}")}
    clip = wds.video.Clip(2)
    for row in [
        wds.decode(sample, wds.video.decoder(format="rgb"))["mkv"]["frames"][1, 8, :, 1],
        wds.decode(sample, wds.video.clip("mkv", clip, format="l"))["mkv"][1, 8],
        wds.decode(sample, wds.video.clip("mkv", clip, format="torchrgba"))["mkv"][1, 2, 8],
        wds.decode(sample, wds.video.resize_center_crop("mkv", clip, 16, (16, 1020), format="rgb"))["mkv"][1, 8, :, 0],
    ]:
        assert len(np.unique(row)) > 800 and np.abs(row - ramp).max() < 0.006


@pytest.mark.parametrize("codec", ["libx264", "mpeg4 -bf 2"])
def test_an_avi_with_reordered_frames_that_was_copied_to_mp4(tmp_path, codec):
    ffmpeg(tmp_path / "a.avi", f"{SOURCE} -c:v {codec}")
    assert_frames_as_in_pyav(ffmpeg(tmp_path / "a.mp4", f"-i {tmp_path}/a.avi -c copy"))


@pytest.mark.parametrize("name", ["a.wmv", "a.ogv", "a.ts", "a.m2ts", "a.flv"])
def test_a_truncated_file_fails_in_the_rarer_containers_too(tmp_path, name):
    data = ffmpeg(tmp_path / name, SOURCE)
    first_frame = wds.video.clip("mp4", wds.video.Clip(1, start="beginning"))
    assert wds.decode({"mp4": data}, first_frame)["mp4"].shape == (1, 48, 64, 3)
    with pytest.raises(wds.DataError, match="truncated"):
        wds.decode({"mp4": data[: len(data) // 2 + 9]}, first_frame)
