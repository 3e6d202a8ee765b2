"""Linear regression four ways: the closed form, gradient descent, Newton, and quasi-Newton.

The loss is a quadratic, so Newton needs one step, and all the ways agree.
"""

import numpy as np

import microgradopt as mg

rng = np.random.default_rng(0)
area = rng.uniform(30, 200, 300)
rooms = np.round(area / 30 + rng.normal(0, 0.7, 300))  # nearly a copy of the area
age = rng.uniform(0, 80, 300)
X = np.column_stack([area, rooms, age])
price = X @ [3.0, 10.0, -1.0] + 50 + rng.normal(0, 20, 300)

exact = mg.linear_regression(X, price)
print(f"{'method':17}{'steps':>6}{'area':>10}{'rooms':>10}{'age':>10}{'intercept':>11}  distance")
for method in ["lstsq", "gradient-descent", "newton", "dfp", "bfgs"]:
    line = mg.linear_regression(X, price, method)
    steps = line.runs[0].nit if line.runs else "-"
    coefficients = "".join(f"{c:10.5f}" for c in line.coef)
    distance = abs(line.coef - exact.coef).max()
    print(f"{method:17}{steps:>6}{coefficients}{line.intercept:11.5f}  {distance:.0e}")
