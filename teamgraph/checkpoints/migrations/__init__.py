"""The stored format. Format N is made by the scripts `<dialect>/N_*.sql`, in name order."""

from pathlib import Path

from teamgraph.errors import StoreError

FORMAT_VERSION = 2


def check_format(version: int, store: str) -> None:
    """Refuse a store that a later teamgraph has written."""
    if version > FORMAT_VERSION:
        raise StoreError(
            f"The store {store} has format {version}, and this teamgraph reads up to "
            f"{FORMAT_VERSION}. Upgrade teamgraph. The store was left untouched."
        )


def scripts_after(version: int, dialect: str) -> dict[str, str]:
    """By name, the SQL that brings a store from `version` (0 when empty) to today's format."""
    scripts = {}
    for path in sorted(Path(__file__).with_name(dialect).glob("*.sql")):
        makes_format = int(path.name.partition("_")[0])
        if makes_format > version:
            scripts[path.stem] = path.read_text("utf-8")
    return scripts
