"""Files from torch.save and from the safetensors package."""

import io
import os

import pytest
import safetensors.torch
import torch
from support import run_python, shard_of

import libwds as wds
from libwds.torch._tensors import to_tensors

GRID = torch.arange(12).reshape(3, 4)
TYPES = [torch.bool, torch.uint8, torch.int16, torch.uint16, torch.float16, torch.bfloat16, torch.float64]


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def decoded(field, data):
    return to_tensors(wds.decode({field: data}, wds.tensors())[field])


@pytest.mark.parametrize("protocol", [2, 4])
def test_dicts_and_lists_of_tensors_are_read_without_torch(protocol):
    tensors = {"views": [GRID.T, GRID[1:, ::2], GRID[0, 0], GRID[:0]], "types": [GRID.to(dtype) for dtype in TYPES]}
    tensors["module"] = dict(state := torch.nn.Linear(2, 3).state_dict())
    plain = {"text": "é", "numbers": [-1, 300, -(2**40), 0.5, True], "none": None}
    ours = decoded(
        "pth",
        saved(
            tensors | plain | {"module": state, 7: (GRID.shape, torch.nn.Parameter(torch.ones(1)))},
            pickle_protocol=protocol,
        ),
    )
    torch.testing.assert_close({name: ours[name] for name in tensors}, tensors, rtol=0, atol=0)
    assert {name: ours[name] for name in plain} == plain and ours["7"] == [[3, 4], torch.ones(1)]


def test_a_file_without_checksums_is_read_and_a_wrong_checksum_is_refused():
    torch.serialization.set_crc32_options(False)
    try:
        assert torch.equal(decoded("pth", saved(GRID)), GRID)
    finally:
        torch.serialization.set_crc32_options(True)
    with pytest.raises(wds.DataError, match="CRC"):
        decoded("pth", saved(GRID).replace(GRID.numpy().tobytes(), (GRID + 1).numpy().tobytes()))


def test_other_pickles_are_refused_and_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    loop, doubled = [], [0]
    loop.append(loop)
    for _ in range(60):
        doubled = [doubled, doubled]
    for value in (Trap(), loop, doubled, {1, 2}, torch.ones(2).to_sparse(), torch.ones(2)._neg_view()):
        with pytest.raises(wds.DataError, match="never run"):
            decoded("pth", saved(value))
    assert not (tmp_path / "made").exists()


def test_safetensors_are_read_and_written():
    tensors = {str(dtype): GRID.to(dtype) for dtype in TYPES} | {"scalar": torch.tensor(1.5), "empty": torch.ones(0, 2)}
    theirs = safetensors.torch.save(tensors, {"note": "x"})
    torch.testing.assert_close(decoded("safetensors", theirs), tensors, rtol=0, atol=0)
    torch.testing.assert_close(safetensors.torch.load(wds.encode("safetensors", tensors)), tensors, rtol=0, atol=0)
    for size in (0, 20, len(theirs) - 1):
        with pytest.raises(wds.DataError, match="truncated"):
            decoded("safetensors", theirs[:size])


@pytest.mark.parametrize("hidden", ["nothing", "ml_dtypes"])
def test_bfloat16_is_batched_as_it_is_with_or_without_ml_dtypes(tmp_path, hidden):
    code = """
        sys.modules[sys.argv[2]] = None
        import torch
        samples = wds.dataset(sys.argv[1]).decode(wds.tensors())
        samples = samples.map(lambda sample: sample | {"twice": torch.ones(2).bfloat16()})
        (batch,) = wds.torch.Loader(samples.batched(2))
        print(batch["pth"].dtype, batch["pth"].sum().item(), batch["twice"].dtype, batch["twice"].shape)
    """
    shard = shard_of(tmp_path, *[{"pth": saved(GRID.bfloat16())}] * 2)
    assert run_python(code, shard, hidden) == "torch.bfloat16 132.0 torch.bfloat16 torch.Size([2, 2])\n"
