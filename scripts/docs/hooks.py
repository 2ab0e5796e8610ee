"""MkDocs hooks that add the API reference, pages for linked source files, and the navigation."""

import os
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import griffe
import markdown  # type: ignore[import-untyped]
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[2]
LINK = re.compile(r"(?<=\]\()[^\s():#]+")  # The path in a link that has no scheme.


def python_modules() -> list[str]:
    package = ROOT / "python/libwds"
    names = [path.stem for path in package.glob("*.py")] + [path.parent.name for path in package.glob("*/__init__.py")]
    return ["libwds", *(f"libwds.{name}" for name in sorted(names) if not name.startswith("_"))]


def cpp_index() -> str:
    """Lists each C++ name with a link to Doxygen's page, so that the site's search finds it."""

    def entry(name: str, url: str, element: ElementTree.Element) -> str:
        brief = "".join(ElementTree.tostring(part, "unicode") for part in element.iterfind("briefdescription/para"))
        brief = re.sub("<[^>]*>", "", re.sub("</?computeroutput>", "`", brief)).strip()
        brief = brief.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        return f"- [`{name}`](cpp/{url}) {brief}"

    lines = ["# C++", "", "Each name leads to its declaration in the [full reference](cpp/annotated.html)."]
    folder = ROOT / "build-docs/xml"
    paths = [path for kind in ("namespace", "class", "struct") for path in folder.glob(f"{kind}wds*.xml")]
    scopes = [scope for path in paths for scope in ElementTree.parse(path).iterfind("compounddef")]
    scopes = [scope for scope in scopes if scope.get("prot") != "private"]
    for scope in sorted(scopes, key=lambda scope: scope.findtext("compoundname", "")):
        name, page = scope.findtext("compoundname", ""), f"{scope.get('id')}.html"
        lines += ["", f"## `{name}`", ""]
        if scope.get("kind") != "namespace":  # A namespace would get the comment of whichever header comes first.
            lines.append(entry(f"{scope.get('kind')} {name}", page, scope))
        for member in scope.iterfind("sectiondef/memberdef[@prot='public']"):
            anchor = member.get("id", "").rpartition("_1")[2]
            lines.append(entry(member.findtext("name", ""), f"{page}#{anchor}", member))
    return "\n".join(lines)


def link_source_files(page: File, files: Files, config: MkDocsConfig) -> None:
    """Turns each link to a file such as ../examples/train.py into one to a page that shows it."""

    def target(link: re.Match[str]) -> str:
        path = Path(os.path.normpath(Path(page.src_uri).parent / link[0]))
        if str(path) in files.src_uris or path.parts[:1] == ("..",) or not (ROOT / path).is_file():
            return link[0]  # MkDocs reports it if it is broken.
        if f"{path}.md" not in files.src_uris:
            language = {".py": "python", ".cpp": "cpp", ".hpp": "cpp", ".sh": "sh"}.get(path.suffix, "text")
            text = f"# {path}\n\n````{language}\n{(ROOT / path).read_text()}\n````\n"
            files.append(File.generated(config, f"{path}.md", content=text))
        return f"{link[0]}.md"

    page.content_string = LINK.sub(target, page.content_string)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = files.documentation_pages()
    for page in pages:
        link_source_files(page, files, config)
    reference = {module: f"reference/{module}.md" for module in python_modules()}
    for module, path in reference.items():
        files.append(File.generated(config, path, content=f"::: {module}"))
    files.append(File.generated(config, "reference/cpp.md", content=cpp_index()))

    # The README's table gives the order. Pages that it lacks come last.
    listed = re.findall(r"^\| \[.*?\]\((.*?\.md)\)", (ROOT / "README.md").read_text(), re.MULTILINE)
    manual = dict.fromkeys([*listed, *(page.src_uri for page in pages if page.src_uri != "README.md")])
    python = [{module: path} for module, path in reference.items()]
    config.nav = ["README.md", {"Manual": list(manual)}, {"Reference": [*python, "reference/cpp.md"]}]
    return files


class QuotedNames(markdown.inlinepatterns.InlineProcessor):  # type: ignore[misc]
    """Docstrings write "__key__" and "<field>.length" without backticks, which Markdown takes for bold and HTML."""

    def handleMatch(self, match: re.Match[str], data: str) -> tuple[ElementTree.Element, int, int]:
        code = ElementTree.Element("code")
        code.text = markdown.util.AtomicString(markdown.util.code_escape(match[0]))
        return code, match.start(), match.end()


class Docstrings(markdown.Extension):  # type: ignore[misc]
    def extendMarkdown(self, md: Any) -> None:
        md.inlinePatterns.register(QuotedNames(r'"(__\w+__|<\w+>[\w.]*)"'), "quoted_names", 185)  # after backticks


def on_config(config: MkDocsConfig) -> None:
    config.markdown_extensions.append(Docstrings())


class WithoutSpecialMethods(griffe.Extension):  # type: ignore[misc]
    """Leaves out methods such as `__repr__`, but keeps those that say how to use an object."""

    def on_class_members(self, *, cls: griffe.Class, **others: Any) -> None:
        kept = ("__init__", "__len__", "__iter__", "__getitem__", "__call__")
        for name in [name for name in cls.members if name.startswith("__") and name not in kept]:
            cls.del_member(name)
