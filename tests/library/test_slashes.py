"""A comment in another language's form never becomes part of a name."""

import pytest

from teamgraph import load_team
from teamgraph.errors import DefinitionError


@pytest.mark.parametrize("line", ["name: t // ours", "name: t\nmodel: openai:gpt-5 // cheap"])
def test_slashes_after_a_name_or_a_model_are_refused(tmp_path, line):
    (tmp_path / "t.yaml").write_text(f"{line}\nmembers:\n  - name: a\n")
    with pytest.raises(DefinitionError, match="a comment starts with #"):
        load_team(tmp_path / "t.yaml")
