"""Second-order methods. Read `solver`, `newton` and `quasi_newton`; `descent` says when to stop."""

from .curvature import Curvature, GaussNewton
from .levenberg_marquardt import LevenbergMarquardt
from .line_search import Armijo, StrongWolfe
from .newton import Newton, NewtonCG
from .quasi_newton import BFGS, DFP, LBFGS, GradientDescent, SSBroyden
from .solver import Solver

__all__ = [
    "BFGS", "DFP", "LBFGS", "Armijo", "Curvature", "GaussNewton", "GradientDescent",
    "LevenbergMarquardt", "Newton", "NewtonCG", "SSBroyden", "Solver", "StrongWolfe",
]  # fmt: skip
