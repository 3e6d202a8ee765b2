"""Second-order methods. `solver` has the loop; `quasi_newton` has BFGS; `newton`, Newton."""

from .curvature import Curvature, GaussNewton
from .lbfgs import LBFGS, GradientDescent
from .levenberg_marquardt import LevenbergMarquardt
from .line_search import Armijo, StrongWolfe, Wolfe
from .newton import Newton, NewtonCG
from .quasi_newton import BFGS, DFP
from .solver import Solver
from .ssbroyden import SSBroyden

__all__ = [
    "BFGS", "DFP", "LBFGS", "Armijo", "Curvature", "GaussNewton", "GradientDescent",
    "LevenbergMarquardt", "Newton", "NewtonCG", "SSBroyden", "Solver", "StrongWolfe", "Wolfe",
]  # fmt: skip
