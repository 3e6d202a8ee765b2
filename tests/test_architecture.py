"""The shape of the package: who may import whom, and what the heart is kept free of."""

import ast
import graphlib
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import microgradopt

PACKAGE = Path(microgradopt.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}
ROOMS = [  # each imports only from those before it
    "files", "engine", "nn", "optim", "compiler", "second_order", "datasets", "viz", "training",
    "racing", "estimators", "cli", "__main__",
]  # fmt: skip
HEART = [PACKAGE / "engine" / name for name in ("ops.py", "tensor.py", "backprop.py")]
EXTRAS = {"llvmlite", "matplotlib", "mpl_toolkits", "PIL", "pygraphviz", "tqdm"}
EXTRAS |= {"duckdb", "python_calamine", "dateutil"}
PEERS = {"torch", "jax", "optax", "autograd", "micrograd", "scipy", "sklearn", "pandas"}


def imports_in(module):
    """The full name of each thing imported, inside functions too."""
    path = FILES[module]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{source}.{alias.name}" for alias in node.names)


def room_of(name):
    return name.split(".")[1]


@pytest.mark.parametrize("room", ROOMS)
def test_a_room_imports_only_what_it_may(room):
    inside = {*ROOMS[: ROOMS.index(room) + 1], "__version__"}
    outside = {"numpy"} if room == "engine" else {"numpy", "graphviz", *EXTRAS}
    outside |= {"sklearn"} if room == "estimators" else set()
    for module in (module for module in FILES if "." in module and room_of(module) == room):
        for name in imports_in(module):
            if name.startswith("microgradopt."):
                assert room_of(name) in inside, f"{module}: {name}"
            else:
                assert name.split(".")[0] in outside | sys.stdlib_module_names, f"{module}: {name}"


def test_every_room_is_listed():
    assert {room_of(module) for module in FILES if "." in module} == set(ROOMS)


def test_no_files_import_each_other_in_a_circle():
    def files_used(module):
        sources = (
            name if name in FILES else name.rpartition(".")[0] for name in imports_in(module)
        )
        return {source for source in sources if source in FILES and source != "microgradopt"}

    order = graphlib.TopologicalSorter({module: files_used(module) for module in FILES})
    assert set(order.static_order()) == set(FILES)  # a circle raises an error that lists it


def test_the_heart_is_short_and_knows_nothing_of_recording():
    text = "".join(path.read_text(encoding="utf-8") for path in HEART)
    assert text.count("\n") <= 600
    assert not re.search(r"record|\bjit\b|tracing", text, re.I)


def test_nothing_looks_at_frames_or_bytecode():
    pattern = re.compile(r"_getframe|currentframe|inspect\.stack|co_code|import (dis|opcode)\b")
    assert [m for m, path in FILES.items() if pattern.search(path.read_text("utf-8"))] == []


def test_importing_loads_no_extra_and_no_peer():
    script = "import sys; from microgradopt import *; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert {name.partition(".")[0] for name in run.stdout.split()} & (EXTRAS | PEERS) == set()
