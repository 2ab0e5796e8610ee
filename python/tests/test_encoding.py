"""A writer stores a value as it is given, or refuses it."""

import numpy as np
import pytest
from PIL import Image

import libwds as wds


def grey(value, dtype):
    return np.full((2, 2), value, dtype)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("png", grey(200, "float32"), "between 0 and 1.*200"),
        ("jpg", grey(-0.5, "float64"), "between 0 and 1"),
        ("webp", grey(np.nan, "float32"), "between 0 and 1"),
        ("jpg", grey(1000, "uint16"), "use png"),
        ("webp", grey(1000, "uint16"), "use png"),
        ("tiff", grey(0.123, "float32"), "would round"),
        ("pbm", grey(1, "uint8"), "black and white"),
        ("jpg", Image.fromarray(grey(1000, "uint16")), "from 1000 to 1000"),
        ("png", Image.fromarray(grey(70_000, "int32")), "from 70000 to 70000"),
        ("jpg", Image.fromarray(grey(0.5, "float32")), "use tiff or npy"),
        ("jpg", Image.new("RGBA", (2, 2), (9, 9, 9, 0)), "transparency"),
        ("flac", {"waveform": grey(1.5, "float32"), "rate": 8000}, "would clip 1.5"),
        ("npy", np.ma.masked_equal([1, 2], 2), "mask would be lost"),
        ("json", {1: "a", "1": "b"}, "two keys"),
        ("mp", {"a": [{1: "a"}]}, "key 1"),
    ],
)
def test_a_value_that_its_format_would_change_is_refused(field, value, cause):
    with pytest.raises(wds.UsageError, match=cause):
        wds.encode(field, value)


def test_values_at_the_edge_of_their_format_are_kept():
    assert wds.image.decode(wds.encode("png", np.array([[-1e-6, 1 + 1e-6]])), "l8").tolist() == [[0, 255]]
    deep = Image.fromarray(grey(65_535, "uint16"))
    assert np.array_equal(wds.image.decode(wds.encode("png", deep), "stored"), deep)
    loud = {"waveform": grey(1.5, "float32"), "rate": 8000}
    assert wds.decode({"wav": wds.encode("wav", loud)}, wds.audio.decoder())["wav"]["waveform"].max() == 1.5
