import sys

import pytest

SHOP = '''
from dataclasses import dataclass

from pydantic import BaseModel

from teamgraph import Agent, Answer, Assign, Mode, tool
from teamgraph.testing import AutoModel

open(__file__ + ".ran", "w").close()

@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."

def look_up(order: str, pin: str = "") -> str:
    """Find an order."""
    return "Found."

class Till:
    def count(self) -> int:
        """Count the cash."""
        return 1

class Receipt(BaseModel):
    total: float

@dataclass(frozen=True, kw_only=True)
class Solo(Mode):
    place: int = 0

    def next(self, work):
        return Answer(work.last) if work.last else Assign(work.members[self.place])

def is_large(ctx, arguments): return True
def prompt(ctx): return "Be kind."
def staff(ctx): return [clerk]
def kit(ctx): return [refund]
def tidy(ctx, text): return text.strip()
def enough(progress): return False

till, clerk, model = Till(), Agent("clerk"), AutoModel()
'''


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, and leaves no module or path behind."""
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__") if module else ""):
            del sys.modules[name]


@pytest.fixture
def folder(tmp_path):
    """Not the working folder. It holds shop.py, which leaves shop.py.ran once it is imported."""
    (tmp_path / "teams").mkdir()
    (tmp_path / "teams" / "shop.py").write_text(SHOP)
    return tmp_path / "teams"


@pytest.fixture
def write(folder):
    def write(text, name="team.yaml"):
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return folder / name

    return write
