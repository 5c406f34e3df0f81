"""What `lint-imports` cannot say: there are no circles of imports, even inside a package."""

from graphlib import TopologicalSorter

import grimp

from loopc import _tooling


def test_the_only_import_circle_is_the_lazy_one_for_realize():
    graph = grimp.build_graph("loopc", "looplab", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    imports["loopc.lang.running"].remove("loopc.api.jit")
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_the_explorer_takes_only_the_listed_operations_and_their_types():
    graph = grimp.build_graph("loopc", "looplab", cache_dir=None)
    inside = graph.find_descendants("looplab")
    used = set().union(*map(graph.find_modules_directly_imported_by, inside)) - inside
    assert used - {"looplab"} <= {
        "loopc",
        "loopc.imageio",
        "loopc._tooling",
        "loopc._tooling.types",
    }
    assert len(_tooling.__all__) <= 20
