"""The speed of video clips, and whether `wds plan` predicts the peak memory."""

import pathlib
import shutil
import statistics
import subprocess

from common import SHARDS_IN_A_SET, Setup, print_table, run_json

import libwds as wds


def video_of(photo: pathlib.Path, path: pathlib.Path) -> bytes:
    """Ten seconds of 360p that pan over a photo, with a camera's noise, in x264's default settings."""
    pan = "scale=1280:960,crop=640:360:t*60:t*50,noise=alls=6:allf=t,format=yuv420p"
    source = ["-loop", "1", "-framerate", "30", "-t", "10", "-i", str(photo)]
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *source, "-vf", pan, str(path)], check=True)
    return path.read_bytes()


def write_shards(folder: pathlib.Path, field: str, contents: list[bytes], count: int) -> list[pathlib.Path]:
    with wds.ShardWriter(folder / "%d.tar", max_samples=count // SHARDS_IN_A_SET, overwrite=True) as writer:
        for number in range(count):
            writer.write({"__key__": str(number), field: contents[number % len(contents)]})
    return sorted(folder.glob("*.tar"))


def video_shards(setup: Setup) -> list[pathlib.Path]:
    folder = setup.work / "clips"
    if not (folder / f"{SHARDS_IN_A_SET - 1}.tar").exists():
        folder.mkdir(exist_ok=True)
        write_shards(folder, "mp4", [video_of(photo, folder / "video.mp4") for photo in setup.photos[:4]], 160)
    return sorted(folder.glob("*.tar"))


def race_clips(setup: Setup) -> None:
    shards = video_shards(setup)
    peer = [setup.dali.parents[1] / "torchcodec/bin/python", pathlib.Path(__file__).with_name("clip_peers.py")]
    rounds = [
        [
            setup.bench(["--job=clips", "--batch=8", *shards])["samples_per_second"],
            *(run_json([*peer, name, *shards])["samples_per_second"] for name in ("torchcodec", "pyav")),
        ]
        for _ in range(setup.rounds)
    ]
    rates = [f"{statistics.median(column):.1f}" for column in zip(*rounds, strict=True)]
    ratio = statistics.median(ours / max(theirs) for ours, *theirs in rounds)
    print_table(["libwds", "torchcodec", "PyAV", "Against the faster"], [[*rates, f"{ratio:.1f}x"]])


def predict_peaks(setup: Setup) -> None:
    rows = []

    def compare(name: str, flags: list[object], step_ms: int) -> None:
        """The trainer is slower than the loader, so that the queues fill."""
        predicted = run_json([setup.programs / "wds", "plan", "--json", *flags])["ranks"][0]["peak_memory"]
        measured = setup.bench([*flags, f"--step-ms={step_ms}"])["peak_memory"]
        rows.append([name, f"{predicted / 1e6:.0f} MB", f"{measured / 1e6:.0f} MB", f"{predicted / measured - 1:+.0%}"])

    scratch = setup.work / "peaks"
    shards = write_shards(scratch / "small", "bin", [bytes(1000)], 400_000)
    for buffer in (1000, 50_000):
        compare(f"1 kB, buffers of {buffer:,}", [*shards, f"--shuffle={buffer}", "--batch=256"], 2)
    shards = write_shards(scratch / "large", "bin", [bytes(50_000_000)], 96)
    compare("50 MB, buffers of 5", [*shards, "--shuffle=5", "--batch=4"], 500)
    compare("50 MB, a budget of 500 MB", [*shards, "--workers=4", "--batch=2", "--memory-budget=500000000"], 250)
    shutil.rmtree(scratch)
    compare("photos, `train`", [*setup.photo_shards(2400), "--job=train", "--shuffle=200", "--batch=64"], 200)
    compare("videos, `clips`", [*video_shards(setup), "--job=clips", "--shuffle=10", "--batch=8"], 1200)
    print_table(["Samples", "Predicted", "Measured", "Error"], rows)
