"""libwds against DALI's CPU pipeline and Python's webdataset, in turns, on the same shards and cores."""

import pathlib
import statistics
import subprocess
import sys

from common import FORMATS, Setup, print_table, run_json

LOADERS = {"libwds": "#0969da", "dali": "#8c959f", "webdataset": "#d0a215"}
Rates = dict[str, float]


def index_for_dali(setup: Setup, shards: list[pathlib.Path]) -> None:
    for shard in shards:
        if not (index := shard.with_suffix(".tar.idx")).exists():
            subprocess.check_output([setup.dali / "python", setup.dali / "wds2idx", shard, index])


def with_markers(setup: Setup, shards: list[pathlib.Path]) -> list[pathlib.Path]:
    folder = setup.work / "marked"
    flags = ["--restart-markers", "--max-samples=300", "--overwrite"]
    subprocess.run(
        [setup.programs / "wds", "reshard", *shards, folder / "%d.tar", *flags], check=True, capture_output=True
    )
    return sorted(folder.glob("*.tar"))


def median_rates(setup: Setup, job: str, field: str, shards: list[pathlib.Path], cores: int) -> Rates:
    """For the job "marked", only libwds gets restart markers, since they slow the others down."""
    ours = with_markers(setup, shards) if job == "marked" else shards
    job = job.replace("marked", "train")
    peer = [pathlib.Path(__file__).with_name("peers.py")]
    commands: dict[str, list[object]] = {
        "libwds": [setup.programs / "wds", "bench", "--json", "--job", job, "--threads", cores, *ours],
        "dali": [setup.dali / "python", *peer, "dali", job, field, cores, *shards],
        "webdataset": [sys.executable, *peer, "webdataset", job, field, cores, *shards],
    }
    runs = [(name, run_json(commands[name], cores)) for _ in range(setup.rounds) for name in LOADERS]
    if len({run["samples"] for _, run in runs}) != 1:
        sys.exit(f"the loaders read different numbers of samples: {runs}")
    return {name: statistics.median(run["samples_per_second"] for who, run in runs if who == name) for name in LOADERS}


def chart(results: dict[str, Rates]) -> str:
    """One group of bars for each job, scaled to its fastest loader."""
    parts = []
    for group, (title, rates) in enumerate(results.items()):
        top = 14 + 70 * group
        parts.append(f'<text x="10" y="{top + 32}" font-weight="bold">{title}</text>')
        for row, (name, colour) in enumerate(LOADERS.items()):
            y, width = top + 19 * row, round(380 * rates[name] / max(rates.values()))
            parts.append(f'<rect x="100" y="{y}" width="{width}" height="16" fill="{colour}"/>')
            parts.append(f'<text x="{106 + width}" y="{y + 13}">{name} {rates[name]:,.0f}/s</text>')
    size = f'width="660" height="{14 + 70 * len(results)}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def run(setup: Setup) -> None:
    jobs = {
        "train": ("train", "jpg", setup.photo_shards(2400)),
        "marked": ("marked", "jpg", setup.photo_shards(2400)),
        "eval": ("eval", "jpg", setup.photo_shards(2400)),
        **{kind: ("train", "jpg", setup.converted_shards(kind, 800)) for kind in FORMATS},
        "recipe": ("recipe", "jpg", setup.photo_shards(1200)),
        "multicrop": ("multicrop", "jpg", setup.photo_shards(400)),
        "raw": ("raw", "jpg", setup.photo_shards(8000)),
        "small": ("raw", "txt", setup.text_shards(100_000)),
    }
    results = {}
    for title, (job, field, shards) in jobs.items():
        index_for_dali(setup, shards)
        for cores in (1, 2):
            results[title, cores] = median_rates(setup, job, field, shards, cores)
    print_table(
        ["Job", "Cores", "libwds", "DALI", "webdataset", "Against DALI", "Against webdataset"],
        (
            [f"`{title}`", cores, *(f"{rates[name]:,.0f}" for name in LOADERS)]
            + [f"{rates['libwds'] / rates[peer]:.1f}x" for peer in ("dali", "webdataset")]
            for (title, cores), rates in results.items()
        ),
    )
    if setup.chart:
        setup.chart.write_text(chart({title: results[title, 2] for title in jobs}))
