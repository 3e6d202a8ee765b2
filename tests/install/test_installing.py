"""A wheel and a git URL each install into a fresh environment, and train a model there."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
TRAIN = """
import sys
from pathlib import Path
import microgradopt as mg

package = Path(mg.__file__).parent
assert package.resolve().is_relative_to(Path(sys.prefix).resolve()), package
assert (package / "py.typed").exists()
history = mg.fit(mg.nn.MLP([2, 16, 16, 2], seed=0), *mg.datasets.moons())
assert history.score > 0.95, history.score
print(mg.jit(abs).backend)
try:
    mg.viz.learning_curve(history, "curve.png")
    mg.draw(mg.Tensor(1.0, requires_grad=True) * 2, "page.html")  # its script is in the wheel
    mg.race("bowl", methods=["sgd"], steps=3, quiet=True).animate("film.html")
except ImportError as error:
    print(error)
"""


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", CHECKOUT, cwd=folder)
    return next(folder.glob("*.whl")).as_uri()


@pytest.fixture
def git():
    """The last commit, as opposed to the working files."""
    if not (CHECKOUT / ".git").exists():
        pytest.skip("these sources are not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("extras", ["", "[all]"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_and_train(source, extras, request, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    requirement = f"microgradopt{extras} @ {request.getfixturevalue(source)}"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", requirement, cwd=tmp_path)

    backend, *complaint = run(python, "-c", TRAIN, cwd=tmp_path).splitlines()
    assert backend == ("native" if extras else "numpy")
    assert (tmp_path / "curve.png").exists() == bool(extras)
    assert extras or "matplotlib" in complaint[0]
