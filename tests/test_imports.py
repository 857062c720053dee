"""The package's own imports, those inside functions included."""

import graphlib

import grimp


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("teamgraph", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "teamgraph.checkpoints.backends.postgres" in imports["teamgraph.checkpoints.connect"]
    graphlib.TopologicalSorter(imports).prepare()  # its error names the circle
