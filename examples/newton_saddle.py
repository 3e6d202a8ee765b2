"""Newton's method seeks a zero of the gradient, and a saddle has one. |H| makes it seek a minimum.

x² + (y² − 1)² has minima at (0, ±1) and a saddle at (0, 0). Near the saddle the curvature along y
is negative, so dividing by it turns the step uphill.
"""

import numpy as np

import microgradopt as mg
from microgradopt.second_order import Curvature


def f(point):
    x, y = point
    return x**2 + (y**2 - 1) ** 2


variants = {
    "textbook": {"modification": None, "line_search": None},
    "|H| (the default)": {},
    "damped": {"modification": "damped"},
}

print(f"{'Newton':19}{'steps':>5}  {'ends at':17}{'eigenvalues there':19}status")
for name, settings in variants.items():
    result = mg.minimize(f, [1.0, 0.3], "newton", **settings)
    x, y = np.round(result.path[-1], 6) + 0.0
    low, high = Curvature(f, result.path[-1]).bottom(2)[0]
    place, curvatures = f"({x:.3f}, {y:.3f})", f"{low:.2f}, {high:.2f}"
    print(f"{name:19}{result.nit:5}  {place:17}{curvatures:19}{result.status}")
