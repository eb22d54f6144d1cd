"""Fails on a circle of imports between modules. import-linter misses one through a package's own `__init__`."""

from graphlib import TopologicalSorter

import grimp

graph = grimp.build_graph("napari_malaria", cache_dir=None)
TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}).prepare()
