import ast
from pathlib import Path

import scratchnet as sn

LEVELS = """
    config extras files pixels tables utils | archive backend schedules | initializers mpi regularizers settings
    | layers | losses optimizers | training | gradient_check onnx_export saving | checkpoints | callbacks | models
    | data recipes | analysis sklearn | experiments | commands | cli | __init__ __main__
"""


def test_imports_point_one_way():
    level = {name: number for number, names in enumerate(LEVELS.split("|")) for name in names.split()}
    package = Path(sn.__file__).parent
    for path in package.rglob("*.py"):
        part = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ImportFrom) and node.module.startswith("scratchnet"):
                targets = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert all(level[target] <= level[part] for target in targets), (path, targets)
