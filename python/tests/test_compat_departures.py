"""Where libwds.compat must do better than webdataset. docs/from-python.md has the table."""

import fractions
import gzip
import io
import os
import pathlib
import pickle
import shutil
import signal
import subprocess
import tarfile
import threading
import time

import numpy as np
import pytest
import torch
import webdataset
from compat_pipelines import tar_of
from support import ALL, ROOT, TOOL, children, run_python, start_python

import libwds
import libwds.compat as wds

TAR = tar_of((f"{n}.{field}", b"x" * 600) for n in range(6) for field in "ab")
MEMBER = 3 * 512


def dataset(urls, *arguments, **options):
    return wds.WebDataset(urls, *arguments, shardshuffle=False, **options)


def numbers(samples):
    return [int(sample["__key__"]) for sample in samples]


@pytest.mark.parametrize("route", ["{}", "pipe:cat {}", "stream"])
def test_a_shard_cut_anywhere_is_reported_and_gives_only_whole_samples(tmp_path, route):
    path = tmp_path / "cut.tar"
    for size in range(0, 12 * MEMBER + 1, 256):
        path.write_bytes(TAR[:size])
        errors = []

        def note(error, errors=errors):
            return not errors.append(error)

        stream = io.BytesIO(TAR[:size]) if route == "stream" else wds.gopen(route.format(path))
        files = wds.tariterators.tar_file_expander([{"url": str(path), "stream": stream}], note)
        samples = list(wds.tariterators.group_by_keys(files))
        assert [set(sample) for sample in samples] == [{"__key__", "__url__", "a", "b"}] * len(samples)
        assert numbers(samples) == list(range(max(0, size - 512) // (2 * MEMBER)))
        assert len(errors) == 1 and isinstance(errors[0], tarfile.ReadError) and "cut.tar" in str(errors[0])


def test_samples_stay_whole_across_the_readers_chunks(tmp_path):
    data = tar_of((f"{n}.{field}", b"") for n in range(1000) for field in "abc")
    (tmp_path / "many.tar").write_bytes(data[: 2048 * 512])
    samples = list(dataset(tmp_path / "many.tar", wds.ignore_and_continue))
    assert numbers(samples) == list(range(682)) and all(len(sample) == 6 for sample in samples)


def test_a_missing_end_marker_can_be_allowed(tmp_path, monkeypatch):
    monkeypatch.setenv("WDS_ALLOW_MISSING_END_MARKER", "0")
    (tmp_path / "a.tar").write_bytes(TAR[: 12 * MEMBER])
    with pytest.raises(tarfile.ReadError, match=r"libwds.compat.allow_missing_end_marker\(\)"):
        list(dataset(tmp_path / "a.tar"))
    wds.allow_missing_end_marker()
    assert numbers(dataset(tmp_path / "a.tar")) == list(range(6))


def test_nothing_in_a_shard_is_passed_over(tmp_path):
    link = tarfile.TarInfo("d/2.txt")
    link.type, link.linkname = tarfile.LNKTYPE, "d/1.txt"
    first = tar_of([("d/1.cls", b"1"), ("d/._1.txt", b"junk"), ("d/1.txt", b"text"), link])
    (tmp_path / "a.tgz").write_bytes(packed := gzip.compress(first) + gzip.compress(tar_of([("d/3.txt", b"more")])))
    assert list(dataset(tmp_path / "a.tgz").to_tuple("__key__ txt")) == [
        ("d/1", b"text"),
        ("d/2", b"text"),
        ("d/3", b"more"),
    ]
    (tmp_path / "a.tgz").write_bytes(packed[:-6] + b"\xff" * 6)
    with pytest.raises(tarfile.ReadError):
        list(dataset(tmp_path / "a.tgz"))


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.SYMTYPE])
def test_a_link_in_a_stream_costs_only_its_sample(monkeypatch, kind):
    link = tarfile.TarInfo("2.txt")
    link.type, link.linkname = kind, "1.txt"
    data = tar_of([("1.txt", b"1"), ("2.cls", b"2"), link, ("3.txt", b"3")])

    class OwnThread(io.BytesIO):
        def read(self, size):
            assert threading.current_thread() is threading.main_thread()
            return super().read(size)

    monkeypatch.setitem(wds.gopen_schemes, "mine", lambda *arguments: OwnThread(data))
    with pytest.raises(tarfile.ReadError, match="mine:a: the link '2.txt'.*hard-dereference"):
        list(dataset("mine:a"))
    assert numbers(dataset("mine:a", wds.ignore_and_continue)) == [1, 3]
    assert numbers(dataset("mine:a", select_files=lambda name: name != "2.txt")) == [1, 2, 3]


def test_downloads_are_private(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_of([("1.txt", b"1")]))
    copy = pathlib.Path(wds.cache.FileCache(tmp_path / "cache").get_file(f"pipe:cat {tmp_path}/a.tar"))
    assert [path.stat().st_mode & 0o777 for path in (copy, *copy.parents[:2])] == [0o600, 0o700, 0o700]


def test_large_files_are_read_only_if_they_are_selected(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_of((f"{n}.{field}", bytes(3 << 20)) for n in range(9) for field in ("a", "b")))

    def bytes_read():
        return int(pathlib.Path("/proc/self/io").read_text().split()[1])

    before = bytes_read()
    chosen = list(dataset(tmp_path / "a.tar", select_files=lambda name: name in ("0.b", "8.a", "8.b")))
    assert numbers(chosen) == [0, 8] and chosen[1]["a"] == bytes(3 << 20) and bytes_read() - before < 20 << 20


def test_a_stall_does_not_hold_back_what_has_arrived(shards):
    assert numbers(dataset(f"pipe:head -c 30000 {shards}/part-0.tar; sleep 1000").slice(3)) == [0, 1, 2]


@pytest.mark.parametrize("package", ["libwds", "libwds.compat"])
def test_a_child_process_finishes_its_open_shard_unless_it_crashes(tmp_path, package):
    code = """
        import importlib, multiprocessing
        def write(name):
            global writer
            writer = importlib.import_module(sys.argv[2]).TarWriter(f"{sys.argv[1]}/{name}.tar")
            writer.write({"__key__": "1", "cls": 1})
            assert name == "whole"
        for name in ("whole", "crashed"):
            (child := multiprocessing.get_context("fork").Process(target=write, args=[name])).start()
            child.join()
    """
    start_python(code, tmp_path, package).communicate()
    assert [path.name for path in tmp_path.iterdir() if path.suffix in (".tar", ".part")] == ["whole.tar"]


def test_a_failed_command_is_an_error_even_after_a_whole_tar(shards):
    with pytest.raises(OSError, match="3"):
        list(dataset(f"pipe:cat {shards}/part-1.tar; exit 3"))


def test_downloads_are_mended_and_a_missing_one_is_named(shards, serve):
    refusals = [503, 500]

    def cut_once(request):
        if not refusals:
            return None
        if refusals.pop() == 500:
            return 503
        data = (shards / "part-0.tar").read_bytes()
        request.send_response(200)
        request.send_header("Content-Length", str(len(data)))
        request.send_header("Last-Modified", request.date_time_string(os.stat(shards / "part-0.tar").st_mtime))
        request.end_headers()
        request.wfile.write(data[:3072])
        raise ConnectionError

    url = serve(shards, cut_once)
    assert numbers(dataset(url + "/part-{0..4}.tar")) == ALL and not refusals
    with pytest.raises(FileNotFoundError, match="404"):
        list(dataset(url + "/none.tar"))


def test_object_stores_need_no_command(shards, serve, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", serve(shards.parent))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    assert numbers(dataset(f"s3://{shards.name}/part-{{0..4}}.tar")) == ALL
    with wds.gopen(f"s3://{shards.name}/part-1.tar") as stream:
        assert stream.read(3) + stream.read() == (shards / "part-1.tar").read_bytes()


def test_own_schemes_rewriting_and_folders(shards, monkeypatch):
    def mine(url, mode, bufsize):
        from libwds.compat.gopen import Pipe

        return Pipe(["cat", f"{shards}/{url.removeprefix('mine:')}"], mode=mode, bufsize=bufsize, ignore_status=[141])

    assert numbers(dataset(f"{shards}/")) == numbers(dataset(shards)) == ALL
    with pytest.raises(ValueError, match="gopen_schemes"):
        list(dataset("mine://part-0.tar"))
    monkeypatch.setitem(wds.gopen_schemes, "mine", mine)
    assert numbers(dataset("mine:part-{0..4}.tar")) == ALL
    monkeypatch.setenv("GOPEN_REWRITE", f"old://=mine:;{shards.parent}/={shards}/")
    assert numbers(dataset("old://part-{0..4}.tar")) == ALL
    assert numbers(wds.tarfile_samples([{"url": f"{shards.parent}/part-0.tar"}])) == ALL[:31]
    assert wds.shardlists.expand_urls("http://[::1]/a::b") == ["http://[::1]/a", "b"]


@pytest.mark.parametrize("through_command", [False, True])
def test_the_cache_keeps_equal_names_apart(shards, serve, tmp_path, through_command):
    for name, part in {"train": 0, "val": 1}.items():
        (tmp_path / name).mkdir()
        shutil.copy(shards / f"part-{part}.tar", tmp_path / name / "0.tar")
    (cache := tmp_path / "cache").mkdir()
    is_down = []
    start = f"pipe:cat {tmp_path}" if through_command else serve(tmp_path, lambda request: 503 if is_down else None)
    both = dataset(start + "/{train,val}/0.tar", cache_dir=cache)
    assert numbers(both) == ALL[:35]
    shutil.rmtree(tmp_path / "val")
    is_down.append(True)
    assert numbers(both) == ALL[:35]


def test_the_cache_of_commands_is_bounded_and_keeps_no_damage(shards, tmp_path):
    with pytest.raises(tarfile.ReadError, match="part-0.tar"):
        list(dataset(f"pipe:head -c 3072 {shards}/part-0.tar", cache_dir=tmp_path))
    assert not list((tmp_path / "downloads").iterdir())
    opener = wds.cache.FileCache(tmp_path, cache_size=1, cache_cleanup_interval=0)
    paths = [shard["local_path"] for shard in opener(wds.SimpleShardList(f"pipe:cat {shards}/part-{{0..4}}.tar"))]
    assert [str(path) for path in (tmp_path / "downloads").iterdir()] == paths[-1:]


def test_a_download_that_was_stored_with_version_1_is_used(tmp_path):
    shutil.copytree(ROOT / "testdata/downloads-v1", tmp_path / "downloads")
    assert list(dataset("pipe:false", cache_dir=tmp_path).to_tuple("txt")) == [(b"kept",)]


@pytest.mark.parametrize("field", ["pyd", "pkl", "pth", "xdecode"])
def test_pickles_need_an_opt_in_that_no_handler_hides(field, monkeypatch):
    monkeypatch.setenv("WDS_ALLOW_PICKLE", "")
    value = fractions.Fraction(1, 3)
    data = wds.torch_dumps(value) if field == "pth" else pickle.dumps(value)
    name = "pyd" if field == "xdecode" else field
    samples = wds.FluidWrapper([{"__key__": "a", name: data}])
    decoded = samples.xdecode() if field == "xdecode" else samples.decode(handler=wds.ignore_and_continue)
    with pytest.raises(ValueError, match=r"libwds.compat.allow_pickle\(\)"):
        list(decoded)
    wds.allow_pickle()
    assert list(decoded.to_tuple(name)) == [(value,)]
    monkeypatch.setattr(wds.utils, "enforce_security", True)
    with pytest.raises(ValueError, match="WDS_SECURE"):
        list(decoded)


def test_a_yaml_file_needs_an_opt_in_only_for_commands(shards, tmp_path, monkeypatch):
    spec = tmp_path / "spec.yml"
    spec.write_text(f"datasets:\n- shards: {shards}/part-0.tar")
    assert numbers(dataset(spec)) == ALL[:31]
    spec.write_text(spec.read_text() + "\nprefix: 'pipe:cat '")
    with pytest.raises(ValueError, match="ALLOW_OBSOLETE"):
        dataset(spec)
    monkeypatch.setenv("ALLOW_OBSOLETE", "1")
    assert numbers(dataset(spec)) == ALL[:31]


def test_plain_tensors_need_no_opt_in_and_damaged_ones_can_be_skipped():
    samples = [{"pth": wds.torch_dumps({"w": torch.ones(1)})}, {"pth": b"damaged"}]
    assert list(wds.DataPipeline([samples], wds.decode(handler=wds.ignore_and_continue))) == [{"pth": {"w": 1}}]


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_a_tensor_that_only_pickle_can_load_is_not_skipped():
    torch.save(torch.ones(1), file := io.BytesIO(), pickle_protocol=4)
    with pytest.raises(ValueError, match="allow_pickle"):
        list(wds.FluidWrapper([{"pth": file.getvalue()}]).decode(handler=wds.ignore_and_continue))


def test_a_deep_image_is_not_clipped():
    with pytest.raises(ValueError, match=r"'depth\.png' has more than 8 bits.*handle_extension"):
        wds.imagehandler("l8")(".depth.png", wds.writer.imageencoder(np.full((2, 2), 999, np.uint16)))
    assert wds.imagehandler("l8")(".seg.png", wds.writer.imageencoder(np.full((2, 2), 99, np.uint16))).max() == 99


@pytest.mark.parametrize(
    "key, field", [("v1.2", "txt"), ("first", "txt"), ("", "txt"), ("__m__/a", "txt"), ("a", "b/c"), ("a", "BIN")]
)
def test_a_sample_that_would_not_read_back_is_refused(tmp_path, key, field):
    with wds.TarWriter(tmp_path / "a.tar") as writer:
        writer.write({"__key__": "first", "txt": "x"})
        with pytest.raises(ValueError, match="read back"):
            writer.write({"__key__": key, field: b"", "bin": b""})
    assert [sample["__key__"] for sample in webdataset.WebDataset(str(tmp_path / "a.tar"), shardshuffle=False)] == [
        "first"
    ]


def test_a_shard_appears_only_when_it_is_whole(shards, tmp_path):
    shutil.copy(shards / "part-0.tar", path := tmp_path / "a.tar")
    with wds.TarWriter(path, keep_meta=True) as writer:
        for sample in dataset(path):
            writer.write(sample)
    subprocess.run([TOOL, "check", path], check=True, capture_output=True)
    assert numbers(dataset(path)) == ALL[:31]
    code = "import libwds.compat as c\nw = c.TarWriter(sys.argv[1])\nw.write({'__key__': '1', 'cls': 1})\n"
    run_python(code, tmp_path / "unclosed.tar")
    start_python(code + "1 / 0", tmp_path / "crashed.tar").communicate()
    assert sorted(os.listdir(tmp_path)) == ["a.tar", "unclosed.tar"] and numbers(
        dataset(tmp_path / "unclosed.tar")
    ) == [1]


def test_writers_take_links_commands_and_openers(tmp_path):
    (tmp_path / "link.tar").symlink_to(tmp_path / "0.tar")
    for target in (tmp_path / "link.tar", f"pipe:cat > {tmp_path}/1.tar"):
        with wds.TarWriter(target) as writer:
            writer.write({"__key__": "5", "cls": 1})
    assert numbers(dataset(f"{tmp_path}/{{0,1}}.tar")) == [5, 5]
    read = []
    options = {"opener": lambda name: open(name, "wb"), "post": lambda name: read.extend(dataset(name))}  # noqa: SIM115
    with wds.ShardWriter(tmp_path / "s%d.tar", verbose=0, **options) as writer:
        writer.write({"__key__": "6", "cls": 1})
    assert numbers(read) == [6]
    with pytest.raises(OSError, match="not written"), wds.TarWriter("pipe:exit 4") as writer:
        writer.write({"__key__": "7", "bin": bytes(1 << 20)})


def test_a_native_crop_takes_the_place_of_a_spec(photos):
    centre = libwds.image.resize_center_crop("png;jpg", 40, 32)
    ours = dataset(f"{photos}/").decode(centre).to_tuple("jpg", "cls").batched(61)
    native = libwds.dataset(photos).decode(centre).to_tuple("jpg", "cls").batched(61)
    assert all(np.array_equal(*pair) for pair in zip(*ours, *libwds.Loader(native), strict=True))
    crops = dataset([photos / "photos-0.tar"] * 2).decode(libwds.image.random_resized_crop("jpg", 8)).slice(0, None, 25)
    loader = wds.WebLoader(crops.to_tuple("jpg"), batch_size=None, num_workers=2)
    assert len({bytes(image.numpy()) for _ in range(2) for (image,) in loader}) == 4


def test_leaving_early_ends_the_command_and_ctrl_c_ends_a_stall(shards, serve):
    before = children()
    assert next(iter(dataset(f"pipe:while cat {shards}/part-0.tar; do :; done")))["__key__"] == "0"
    deadline = time.monotonic() + 30
    while children() - before:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    asked, over = threading.Event(), threading.Event()
    url = serve(shards, lambda request: asked.set() or over.wait() and None)
    with start_python(
        "import libwds.compat as c\nlist(c.WebDataset(sys.argv[1], shardshuffle=0))", url + "/part-0.tar"
    ) as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=30)[1]
    over.set()
    assert errors.endswith("KeyboardInterrupt\n")


def shards_then(*stages):
    return wds.DataPipeline(
        wds.SimpleShardList("s{0..3}.tar"), *stages, wds.tarfile_to_samples(wds.ignore_and_continue)
    )


SPLITS = [wds.split_by_node, wds.split_by_worker]


@pytest.mark.parametrize(
    "make, warning",
    [
        (lambda: shards_then(SPLITS), "different steps"),
        (lambda: shards_then().with_epoch(3), "every rank reads all"),
        (lambda: shards_then(wds.shuffle(9), SPLITS).with_epoch(3), "read twice"),
        (lambda: wds.WebLoader(shards_then(SPLITS), num_workers=3).with_epoch(3), "fewer shards"),
        (lambda: wds.WebLoader(shards_then(wds.split_by_node).repeat(), num_workers=2), "every DataLoader worker"),
        (lambda: wds.FluidWrapper(wds.RandomMix([shards_then(SPLITS)])), "different steps"),
        (lambda: shards_then(wds.detshuffle(9), SPLITS, wds.shuffle(9)).with_epoch(3), None),
        (lambda: wds.WebLoader(shards_then(SPLITS)).with_epoch(3), None),
        (lambda: wds.with_epoch(shards_then(SPLITS), 3), None),
        (lambda: shards_then(SPLITS).repeat(1, 3), "different steps"),
        (lambda: shards_then(lambda shards: shards).with_epoch(3), None),
    ],
)
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_faults_on_several_ranks_are_warned_of_once(make, warning, monkeypatch, caplog, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    wds._ranks._warned[:] = bytes(len(wds._ranks._warned))
    for _ in range(2):
        list(make())
    assert [warning in line and "libwds.dataset()" in line for line in caplog.messages] == [True] * bool(warning)


def test_workers_of_a_plain_dataloader_warn_once_too(shards):
    code = """
        import libwds.compat as c, torch
        data = c.WebDataset(sys.argv[1], shardshuffle=0, nodesplitter=c.split_by_node)
        for epoch in range(2):
            list(torch.utils.data.DataLoader(data, num_workers=2, multiprocessing_context="fork"))
    """
    process = start_python(code, f"{shards}/", env=os.environ | {"RANK": "0", "WORLD_SIZE": "2"})
    assert process.communicate()[1].count("different steps") == 1 and process.returncode == 0
