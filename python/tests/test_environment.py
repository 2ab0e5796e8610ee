"""docs/environment.md must list every environment variable that the product reads."""

import re

import pytest
from support import ROOT

NOT_VARIABLES = {"ID", "ID_LIKE", "VERSION_ID"}  # entries of /etc/os-release


def variables_in(source):
    """Many names reach getenv through a table or a helper, so any text such as "SOME_NAME" counts.

    One without an underscore, such as "HOME" or "JPEG", counts only beside such a name or a word for the environment.
    """
    found = set()
    for line in source.splitlines():
        names = re.findall(r'"([A-Z][A-Z0-9]+(?:_[A-Z0-9]+)*)"', line)
        if any("_" in name for name in names) or re.search("environ|getenv", line):
            found.update(names)
        found.update(re.findall(r'(?:environment\(|getenv\(|environ\.get\(|environ\[)"(\w+)"', line))
    return found - NOT_VARIABLES


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('environment("HOME").value_or("")', {"HOME"}),
        ('os.environ.get("ftp_proxy")', {"ftp_proxy"}),
        ('{"RANK", "WORLD_SIZE"},', {"RANK", "WORLD_SIZE"}),
        ('if (format == "JPEG") return;', set()),
    ],
)
def test_variables_are_recognised(source, expected):
    assert variables_in(source) == expected


def test_the_manual_lists_every_variable_in_the_source():
    rows = re.findall(r"^\|.*", (ROOT / "docs/environment.md").read_text(), re.MULTILINE)
    listed = set(re.findall(r"`(\w+)`", "\n".join(rows)))
    paths = [
        path for folder in ("src", "include", "python/src", "python/libwds") for path in (ROOT / folder).rglob("*")
    ]
    sources = [path for path in paths if path.suffix in (".cpp", ".hpp", ".py")]
    read = {name: str(path.relative_to(ROOT)) for path in sources for name in variables_in(path.read_text())}
    assert "WDS_CACHE" in read
    assert {name: path for name, path in read.items() if name not in listed} == {}, "add these to docs/environment.md"
