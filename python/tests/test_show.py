"""Samples and batches as a notebook shows them."""

import base64
import html.parser
import io

import numpy as np
import pytest
import torch
from PIL import Image

import libwds as wds


class Page(html.parser.HTMLParser):
    def __init__(self, item, **options):
        super().__init__()
        self.tags, self.pictures, self.lines = set(), [], []
        self.feed(wds.show(item, **options)._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}
        if tag == "img":
            file = io.BytesIO(base64.b64decode(dict(attributes)["src"].partition(",")[2]))
            self.pictures.append(np.asarray(Image.open(file)).astype(int))

    def handle_data(self, text):
        self.lines.append(text)


RED_AND_BLUE = np.concatenate([np.full((16, 16, 3), color, np.uint8) for color in ([255, 0, 0], [0, 0, 255])], axis=1)
FIRST = torch.from_numpy(RED_AND_BLUE).permute(2, 0, 1)
FORMS = {
    "file": wds.encode("png", RED_AND_BLUE),
    "array": RED_AND_BLUE,
    "PIL": Image.fromarray(RED_AND_BLUE),
    "tensor": FIRST,
    "from 0 to 1": (FIRST / 255).bfloat16(),
    "normalised": (FIRST / 100 - 1).requires_grad_(),
    "clip": torch.stack([FIRST * 0, FIRST, FIRST * 0]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_picture_looks_the_same_in_every_form(form):
    (picture,) = Page({"__key__": "a", "png": FORMS[form]}).pictures
    assert picture.shape == (112, 224, 3)
    assert np.abs(picture[56, [50, 170]] - [[255, 0, 0], [0, 0, 255]]).max() < 8


def test_text_from_a_shard_stays_text():
    evil = '<script>alert("é")</script> & <img src=x onerror=f()>'
    page = Page(
        {"__key__": evil, "txt": evil.encode(), '" onload="f()': RED_AND_BLUE, "json": {evil: 1}, "jpg": b"<b>"}
    )
    assert page.tags == {"div", "figure", "img", "class", "style", "src", "title"} and len(page.pictures) == 1
    assert page.lines[:2] == [evil, f"txt: {evil}"] and page.lines[3].startswith("jpg: ")


def test_each_row_of_a_batch_has_its_own_caption(photos):
    samples = wds.dataset(photos).decode(wds.image.resize_center_crop("jpg", 32, 32, format="torchrgb"))
    batch = next(iter(wds.torch.Loader(samples.batched(3))))
    assert Page(batch).lines == ["0", "cls: 0", "1", "cls: 1", "2", "cls: 2"]
    assert Page(batch, limit=1).lines == ["0", "cls: 0", "and 2 more"]
    assert Page((batch["jpg"], batch["cls"])).lines == ["0", "1", "2"]
    listed = next(iter(wds.Loader(wds.dataset(photos).listed(3))))
    items = [batch, batch["jpg"], listed, batch["jpg"][0], (batch["jpg"][0], 7)]
    assert [len(Page(item).pictures) for item in items] == [3, 3, 3, 1, 1]
    with pytest.raises(TypeError, match="next"):
        wds.show(wds.Loader(samples))
