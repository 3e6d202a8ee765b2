"""Each room of the package imports only the rooms that it may, and no peer."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import microgradopt

PACKAGE = Path(microgradopt.__file__).parent
MAY_IMPORT = {
    "engine": set(),
    "nn": {"engine"},
    "optim": {"engine"},
    "compiler": {"engine"},
    "second_order": {"engine", "optim", "compiler"},
    "datasets": {"engine"},
    "viz": {"engine", "compiler"},
}
MAY_IMPORT["training"] = set(MAY_IMPORT)
MAY_IMPORT["cli"] = {*MAY_IMPORT, "__version__"}
MAY_IMPORT["__main__"] = {"cli"}
EXTRAS = {"llvmlite", "matplotlib", "mpl_toolkits", "pygraphviz", "tqdm", "duckdb"}
PEERS = {"torch", "jax", "optax", "autograd", "micrograd", "scipy", "sklearn"}


def imports_in(path):
    """The full name of each thing imported, inside functions too."""
    package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def room_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def test_every_room_is_listed():
    assert set(map(room_of, PACKAGE.rglob("*.py"))) <= {*MAY_IMPORT, "__init__"}


@pytest.mark.parametrize("room", MAY_IMPORT)
def test_a_room_imports_only_what_it_may(room):
    outside = {"numpy"} if room == "engine" else {"numpy", "graphviz", *EXTRAS}
    for path in PACKAGE.rglob("*.py"):
        for name in imports_in(path) if room_of(path) == room else ():
            top, _, rest = name.partition(".")
            if top == "microgradopt":
                assert rest.partition(".")[0] in {room, *MAY_IMPORT[room]}, f"{path}: {name}"
            else:
                assert top in outside | sys.stdlib_module_names, f"{path}: {name}"


def test_importing_loads_no_extra_and_no_peer():
    script = "import sys; from microgradopt import *; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert {name.partition(".")[0] for name in run.stdout.split()} & (EXTRAS | PEERS) == set()
