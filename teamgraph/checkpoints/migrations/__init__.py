"""The stored format. Version N is made by the scripts `<dialect>/N_*.sql`, in name order."""

from pathlib import Path

from teamgraph.errors import StoreError

FORMAT_VERSION = 2


def scripts_after(version: int, dialect: str, store: str) -> list[str]:
    """The SQL that brings a store from `version` (0 when empty) to today's format."""
    if version > FORMAT_VERSION:
        raise StoreError(
            f"The store {store} has format {version}, and this teamgraph reads up to "
            f"{FORMAT_VERSION}. Upgrade teamgraph. The store was left untouched."
        )
    paths = sorted(Path(__file__).with_name(dialect).glob("*.sql"))
    return [p.read_text("utf-8") for p in paths if int(p.name.partition("_")[0]) > version]
