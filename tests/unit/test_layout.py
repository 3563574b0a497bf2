import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp


def test_no_source_files_import_each_other_even_in_a_longer_circle():
    """grimp also sees imports inside functions and under `TYPE_CHECKING`."""
    graph = grimp.build_graph("controller", "adapters", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "adapters.settings.translated" in imports["adapters.settings.source"]
    # Its CycleError names the modules of the circle.
    TopologicalSorter(imports).prepare()


def test_no_two_public_classes_of_the_source_have_one_name():
    root = Path(__file__).parents[2]
    files = [*root.glob("controller/**/*.py"), *root.glob("adapters/**/*.py")]
    classes = Counter(name for file in files for name in re.findall(r"(?m)^class ([A-Z]\w*)", file.read_text()))
    # Ansible demands this name of every callback plugin.
    assert {name for name, count in classes.items() if count > 1} == {"CallbackModule"}


def test_every_source_folder_is_a_package_so_that_the_import_rules_see_it():
    root = Path(__file__).parents[2]
    folders = {file.parent for top in ("controller", "adapters") for file in (root / top).rglob("*.py")}
    assert [folder for folder in folders if not (folder / "__init__.py").exists()] == []
