"""Both languages show the engine's messages, so none may tell a Python user to write C++."""

import re

import pytest
from support import ROOT, run, shard_of

import libwds as wds

CPP_SPELLING = re.compile(r"\w::\w|\(\{|\{\.\w+ =|\{\w+, \w+\}|\bnullptr\b|\w<\w+>")
TOKEN = re.compile(r"""//.*|static_assert\((?s:.*?)"\);|R"\((?s:.*?)\)"|'(?:[^'\\\n]|\\.)'|"(?:[^"\\\n]|\\.)*\"""")


def test_no_message_in_the_sources_has_a_cpp_spelling():
    paths = [path for folder in ("src", "include", "python/src") for path in (ROOT / folder).rglob("*.?pp")]
    texts = [
        (path.name, token)
        for path in paths
        if not re.search("torch|src/cli", str(path.relative_to(ROOT)))  # The Python package calls neither.
        for token in TOKEN.findall(path.read_text())
        if token.startswith('"')
    ]
    assert len(texts) > 1000
    assert [text for text in texts if CPP_SPELLING.search(text[1])] == []


def test_advice_on_values_and_batches_is_for_python(tmp_path):
    samples = wds.dataset(shard_of(tmp_path, {"cls": 1}, {"cls": 2, "txt": "a"}))
    with pytest.raises(wds.DataError, match=r"with fields\(\)$"):
        run(samples.batched(2))
    with pytest.raises(wds.UsageError, match=r"not an integer; convert it"):
        shard_of(tmp_path, {"cls": "a"})
