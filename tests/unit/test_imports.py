from graphlib import TopologicalSorter

import grimp


def test_no_source_files_import_each_other_even_in_a_longer_circle():
    """grimp also sees imports inside functions and under `TYPE_CHECKING`."""
    graph = grimp.build_graph("controller", "adapters", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "adapters.settings.translated" in imports["adapters.settings.source"]
    # Its CycleError names the modules of the circle.
    TopologicalSorter(imports).prepare()
