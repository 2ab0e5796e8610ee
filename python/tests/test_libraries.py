"""The libraries that are loaded at run time, and the report on them."""

import os
import pathlib
import subprocess

import pytest
from support import TOOL, ffmpeg, run_python, shard_of

import libwds as wds


def entry_for(format):
    (entry,) = [entry for entry in wds.format_support() if format in entry.formats]
    return entry


@pytest.fixture
def wrong_ffmpeg(tmp_path):
    """The environment of a process that is told to use an FFmpeg of an unknown version."""
    (tmp_path / "libavformat.so.999").touch()
    (tmp_path / "libavif.so.999").touch()
    return os.environ | {"WDS_LIBRARY_PREFIX": str(tmp_path)}


def test_the_report_names_the_ffmpeg_that_is_loaded():
    video = entry_for("h264")
    assert video.library.startswith(f"FFmpeg {os.environ.get('WDS_TEST_FFMPEG', '')}") and not video.missing
    assert video.path.startswith(os.environ.get("WDS_LIBRARY_PREFIX", "/"))
    assert os.path.realpath(video.path) in pathlib.Path("/proc/self/maps").read_text()
    assert (entry_for("aac").library, entry_for("aac").path) == (video.library, video.path)


def test_the_command_and_python_report_the_same():
    version, *lines = subprocess.run([TOOL, "--version"], check=True, capture_output=True, text=True).stdout.split("\n")
    assert version == wds.__version__ and "manifests" in lines
    for format, library in [
        ("zstd", "libarchive 3"),
        ("s3", "libcurl "),
        ("png", "libpng 1"),
        ("flac", "libsndfile 1"),
    ]:
        entry = entry_for(format)
        assert entry.library.startswith(library)
        # Python may have loaded other minor versions than the command.
        assert any(line.startswith(f"  {', '.join(entry.formats)}: {library}") for line in lines)
    assert "OpenCV" in entry_for("pnm").missing and not entry_for("pnm").library


def test_a_missing_ffmpeg_is_reported_and_never_skipped_in_silence(tmp_path, wrong_ffmpeg):
    report = subprocess.run([TOOL, "--version"], env=wrong_ffmpeg, check=True, capture_output=True, text=True).stdout
    assert "mjpeg: missing: video needs FFmpeg" in report and "so.999 is of an unsupported version" in report
    assert "avif: libavif" in report  # The other libraries are still found elsewhere.

    data = ffmpeg(tmp_path / "a.mp4", "-f lavfi -i color=s=16x16:d=1 -f lavfi -i sine=d=1")
    code = """
        import logging
        logging.basicConfig(stream=sys.stdout, format="warning: %(message).24s")
        samples = wds.dataset(sys.argv[1])
        try:
            list(wds.Loader(samples.decode(wds.video.decoder()), on_error="skip"))
        except wds.UsageError as error:
            print("unsupported version" in str(error))
        list(wds.Loader(samples.decode(wds.audio.waveform("mp4", 8000)), error_handler=lambda fault: "skip"))
    """
    output = run_python(code, shard_of(tmp_path, *[{"mp4": data}] * 3), env=wrong_ffmpeg)
    assert output == "True\nwarning: sound such as AAC needs \n"


def test_a_cut_video_is_noticed_after_another_package_has_taken_over_the_log(tmp_path):
    ffmpeg(tmp_path / "a.mkv", "-f lavfi -i testsrc2=s=64x48:d=2")
    code = """
        import ctypes, pathlib
        data = pathlib.Path(sys.argv[1]).read_bytes()
        (path,) = [entry.path for entry in wds.format_support() if "h264" in entry.formats]
        wds.decode({"mkv": data}, wds.video.decoder())
        library = ctypes.CDLL(path)
        library.av_log_set_callback(library.av_log_default_callback)  # PyAV sets its own when it is imported.
        try:
            wds.decode({"mkv": data[: len(data) * 3 // 4]}, wds.video.decoder())
        except wds.DataError as error:
            print("truncated" in str(error))
    """
    assert run_python(code, tmp_path / "a.mkv") == "True\n"
