import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import scratchnet as sn

LEVELS = """
    config extras files migrations names pixels tables utils | archive backend
    | initializers mpi regularizers settings | layers
    | activations arguments layer_names summary wiring losses metrics optimizers | engine | training
    | ensembles gradient_check onnx_export saving | checkpoints | callbacks | models
    | classifiers data own_recipes recipes | analysis datasets preprocessing sklearn
    | experiments | commands | cli | __init__ __main__
"""
PACKAGE = Path(sn.__file__).parent


def import_graph(package):
    """Each module's imports from the package, wherever in the file they stand."""
    paths = {".".join(path.relative_to(package.parent).with_suffix("").parts): path for path in package.rglob("*.py")}
    graph = {name.removesuffix(".__init__"): set() for name in paths}
    for name, path in paths.items():
        targets = []
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                targets += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                source = ".".join(filter(None, [*name.split(".")[: -node.level], node.module]))
                targets += [
                    f"{source}.{each.name}" if f"{source}.{each.name}" in graph else source for each in node.names
                ]
        graph[name.removesuffix(".__init__")].update(graph.keys() & targets)
    return graph


def test_imports_point_one_way():
    level = {name: number for number, names in enumerate(LEVELS.split("|")) for name in names.split()}

    def level_of(module):
        return level[f"{module}.__init__".split(".")[1]]

    graph = import_graph(PACKAGE)
    assert [(module, each) for module in graph for each in graph[module] if level_of(each) > level_of(module)] == []


def test_no_modules_import_each_other_in_a_circle():
    TopologicalSorter(import_graph(PACKAGE)).prepare()


@pytest.mark.parametrize(
    "back",
    [
        "if TYPE_CHECKING:\n    from toy.a import A",
        "def f():\n    import toy.a",
        "from toy import a",
        "from . import a",
    ],
)
def test_a_hidden_circle_is_seen(tmp_path, back):
    (package := tmp_path / "toy").mkdir()
    (package / "a.py").write_text("from toy.b import B")
    (package / "b.py").write_text(back)
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(package)).prepare()
