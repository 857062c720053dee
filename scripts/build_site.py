"""Build the manual as a site, in build/site. Any warning fails the build.

The manual is written to be read on a git host. The site keeps the repository's layout, so the same
links work in both, and adds what only a git host would show:

- a page for each source file or folder that the manual links to;
- a page of docstrings for each section of docs/reference.md.
"""

import ast
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PAGES = BUILD / "pages"
REFERENCE = ROOT / "docs" / "reference.md"

CODE = r"^```.*?^```|`[^`\n]*`"
LINK = r"\[(?P<text>[^\]]*)\]\((?!\w+:|#)(?P<path>[^)#\s]+)(?:#(?P<anchor>[^)\s]+))?\)"
CODE_OR_LINK = re.compile(f"{CODE}|{LINK}", re.DOTALL | re.MULTILINE)
NAMES_CELL = re.compile(r"^\| `[^|]*", re.MULTILINE)
NAME = re.compile(r"`([\w.]+)`")
# What Markdown makes of `>>>` outside an `Examples:` section.
QUOTED_EXAMPLE = re.compile(r"(?:<blockquote>\s*){3}<p>(.*)")
FROM_ANOTHER_HOST = re.compile(r'<(?:iframe|img|link|script)\b[^>]*="(?:https?:)?//[^>]*>')
# Search would otherwise rank a whole program above the page that explains it.
NOT_SEARCHED = "---\nsearch:\n  exclude: true\n---\n"


def main() -> None:
    write_pages()
    # Zensical empties the .cache beside its settings, and the repository's own holds test servers.
    settings = shutil.copy(ROOT / "mkdocs.yml", BUILD)
    command = [sys.executable, "-m", "zensical", "build", "--clean", "--strict", "-f", settings]
    built = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    # --strict lets pass what griffe finds wrong with a docstring.
    if built.returncode or "griffe:" in built.stdout:
        sys.exit(f"{built.stdout}\nThe site has warnings.")
    for page in BUILD.glob("site/**/*.html"):
        check(page)
    print("The site is in build/site. To read it, run: make docs-serve")


def check(page: Path) -> None:
    html = page.read_text("utf-8")
    if quoted := QUOTED_EXAMPLE.search(html):
        sys.exit(f"{page}: this example needs `Examples:` above it in its docstring: {quoted[1]}")
    if loaded := FROM_ANOTHER_HOST.search(html):
        sys.exit(f"{page} loads something from another host: {loaded[0]}")


def write_pages() -> None:
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES / "docs")
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        text = page.read_text("utf-8")
        if page == REFERENCE:
            write_docstring_pages(text)
            text = NAMES_CELL.sub(link_names, text)
        text = text.replace("```python no-run", "```python")
        write(page, with_site_links(text, page.parent))


def write(path: Path, text: str) -> None:
    """Write the page that stands at this path of the repository."""
    target = PAGES / path.relative_to(ROOT)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(text, "utf-8")


def write_docstring_pages(reference: str) -> None:
    public = {name: pkgutil.resolve_name(f"teamgraph.{name}") for name in names_in(reference)}
    for section in reference.split("\n## ")[1:]:
        title = section.partition("\n")[0]
        names = names_in(section)
        if names:
            file = "-".join(re.findall(r"\w+", title.lower()))
            docstrings = "".join(docstring_of(name, public) for name in names)
            write(ROOT / "docs" / "api" / f"{file}.md", f"# {title}\n{docstrings}")


def names_in(tables: str) -> list[str]:
    return NAME.findall("".join(NAMES_CELL.findall(tables)))


def docstring_of(name: str, public: dict[str, object]) -> str:
    """The lines that have mkdocstrings show a name, with what it inherits from no public class."""
    value = public[name]
    bases = value.__mro__[1:] if isinstance(value, type) else ()
    inherits = bool(bases) and not any(base in public.values() for base in bases)
    return f"\n::: teamgraph.{name}\n    options: {{inherited_members: {inherits}}}\n"


def link_names(cell: re.Match[str]) -> str:
    return NAME.sub(r"[`\1`][teamgraph.\1]", cell[0])


def with_site_links(text: str, folder: Path) -> str:
    def site_link(found: re.Match[str]) -> str:
        if not found["path"]:
            return found[0]
        target = (folder / found["path"]).resolve()
        anchor = found["anchor"] or ""
        if target == REFERENCE and anchor.startswith("teamgraph."):
            return f"[{found['text']}][{anchor}]"
        if target.suffix == ".md" or target.is_relative_to(ROOT / "docs"):
            return found[0]
        return f"[{found['text']}]({write_source_page(target, found['path'])})"

    return CODE_OR_LINK.sub(site_link, text)


def write_source_page(source: Path, link: str) -> str:
    """Show a file or a folder as a page. Returns what a link to it becomes."""
    heading = f"{NOT_SEARCHED}# {source.relative_to(ROOT).as_posix()}\n\n"
    if source.is_file():
        code = f"````{source.suffix.lstrip('.')}\n{source.read_text('utf-8')}````\n"
        write(source.with_name(f"{source.name}.md"), heading + code)
        return f"{link}.md"
    paths = sorted(path for path in source.iterdir() if not path.name.startswith((".", "_")))
    rows = "".join(f"| [{path.name}]({path.name}) | {summary_of(path)} |\n" for path in paths)
    listing = f"| File | About |\n|---|---|\n{rows}"
    write(source / "index.md", heading + with_site_links(listing, source))
    return f"{link.rstrip('/')}/index.md"


def summary_of(path: Path) -> str:
    """The first paragraph of a Python file's docstring."""
    if path.suffix != ".py":
        return ""
    docstring = ast.get_docstring(ast.parse(path.read_text("utf-8"))) or ""
    return " ".join(docstring.partition("\n\n")[0].split())


if __name__ == "__main__":
    main()
