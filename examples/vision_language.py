"""Trains a tiny vision-language model on packed rows. It needs torch and transformers.

    python vision_language.py chats/

A sample has any number of pictures, "0.jpg", "1.jpg" and so on, and a "json" with a question and an answer. If the
folder does not exist, it gets made-up samples whose answer names the colours of their pictures.
"""

import argparse
import pathlib
from typing import Any

import numpy as np
import torch
import transformers
from torch import nn

import libwds as wds
import libwds.torch

PATCH = 28  # The side of the square of pixels that one token stands for.
PICTURE, END = 256, 257  # The other tokens are the text's bytes.
PICTURES = wds.image.native("*.jpg", multiple=PATCH, max_pixels=84 * 84, into="images", format="torchrgb")


def make_up_chats(folder: pathlib.Path) -> None:
    random = np.random.default_rng(0)
    with wds.ShardWriter(folder / "chats-%03d.tar", max_samples=250) as writer:
        for number in range(1000):
            colour, count = random.integers(3), random.integers(4)
            chat = {"question": "Colour?", "answer": ("red", "green", "blue")[colour] if count else "none"}
            sizes = random.integers(30, 150, (count, 2))
            pictures = {
                f"{i}.jpg": np.full((*size, 3), 255 * np.eye(3)[colour], np.uint8) for i, size in enumerate(sizes)
            }
            writer.write({"__key__": f"{number:06d}", "json": chat, **pictures})


def tokenize(sample: dict[str, Any]) -> dict[str, Any]:
    """The pictures are still files. Their headers tell how many tokens they will take."""
    patches = sum(height * width // PATCH**2 for height, width in PICTURES.sizes(sample))
    question = [PICTURE] * patches + list(sample["json"]["question"].encode())
    answer = [*sample["json"]["answer"].encode(), END]
    # The first token has no label, so no sample is asked to predict the start of the next.
    return sample | {"ids": question + answer, "labels": [-100] * len(question) + answer}


class Model(nn.Module):  # type: ignore[misc,unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=END + 1, hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2
        )
        self.language = transformers.LlamaForCausalLM(config)  # type: ignore[no-untyped-call,unused-ignore]
        self.patches = nn.Sequential(nn.AvgPool2d(PATCH), nn.Conv2d(3, config.hidden_size, 1))

    def forward(self, batch: dict[str, Any]) -> Any:
        embeddings = self.language.get_input_embeddings()(batch["ids"])
        patches = [self.patches(picture).flatten(1).T for row in batch["images"] for own in row for picture in own]
        if patches:
            embeddings = embeddings.masked_scatter((batch["ids"] == PICTURE)[..., None], torch.cat(patches))
        # Positions that start anew keep the samples apart, as long as there is no attention mask and no cache.
        return self.language(
            inputs_embeds=embeddings, position_ids=batch["ids.position"], labels=batch["labels"], use_cache=False
        ).loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--length", type=int, default=256, help="the tokens in a row")
    parser.add_argument("--steps", type=int, default=150)
    flags = parser.parse_args()
    if not flags.folder.exists():
        make_up_chats(flags.folder)

    rows = (
        wds.dataset(flags.folder, shuffle=200)
        .repeat()
        .decode()
        .map(tokenize)
        .packed_samples("ids", flags.length, aligned=[wds.AlignedField("labels", fill=-100)])
        .decode(PICTURES)  # So the samples that wait for a row hold small files rather than pixels.
    )
    torch.manual_seed(0)
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for step, batch in enumerate(wds.torch.Loader(rows.batched(2).with_epoch(flags.steps)), 1):
        loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0 or step == flags.steps:
            samples, full = sum(map(len, batch["__keys__"])), (batch["ids.segment"] > 0).float().mean()
            print(f"step {step}: {samples} samples, rows {full:.0%} full, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
