"""Output and pictures that the manual shows, held to the real ones."""

import doctest
import re
from xml.etree import ElementTree


def assert_shown(shown, printed):
    """They are the same but for spaces at the ends of lines. `...` stands for any text."""
    shown, printed = (re.sub(r" +$", "", text, flags=re.MULTILINE) for text in (shown, printed))
    same = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    assert same, f"The page shows:\n{shown}\nbut this was printed:\n{printed}"


def drawn(svg):
    """A picture's nodes, edges and words. Its layout depends on the fonts at hand."""
    tree = ElementTree.parse(svg)
    return sorted(part.text for tag in ("title", "text") for part in tree.findall(f".//{{*}}{tag}"))
