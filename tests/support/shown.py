"""Output that the manual shows, held to what is really printed."""

import doctest
import re


def assert_shown(shown, printed):
    """They are the same but for spaces at the ends of lines. `...` stands for any text."""
    shown, printed = (re.sub(r" +$", "", text, flags=re.MULTILINE) for text in (shown, printed))
    same = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    assert same, f"The page shows:\n{shown}\nbut this was printed:\n{printed}"
