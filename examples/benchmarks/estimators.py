"""The estimators on raw tables, against scikit-learn's MLP with X and y scaled. All at defaults."""

import statistics
import warnings

from harness import SEED, Row, report
from sklearn import datasets, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from microgradopt.estimators import MLPClassifier, MLPRegressor

SPLITS = ShuffleSplit(5, test_size=0.3, random_state=SEED)
TABLES = {  # all the real tables that come with scikit-learn, but for one of 20 rows
    "iris": datasets.load_iris(return_X_y=True),
    "wine": datasets.load_wine(return_X_y=True),
    "diabetes": datasets.load_diabetes(return_X_y=True, scaled=False),
    "breast cancer": datasets.load_breast_cancer(return_X_y=True),
    "digits": datasets.load_digits(return_X_y=True),
}


def contenders(y):
    if y.dtype.kind == "i":
        ours, peer = (
            MLPClassifier(random_state=SEED),
            neural_network.MLPClassifier(random_state=SEED),
        )
    else:
        ours, peer = MLPRegressor(random_state=SEED), neural_network.MLPRegressor(random_state=SEED)
        peer = TransformedTargetRegressor(peer, transformer=StandardScaler())
    return ours, make_pipeline(StandardScaler(), peer)


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    MLPRegressor().fit(*datasets.load_linnerud(return_X_y=True))  # a process loads LLVM once
    first, later, scores = [], [], {}
    for name, (X, y) in TABLES.items():
        runs = [cross_validate(model, X, y, cv=SPLITS) for model in contenders(y)]
        ours, theirs = (run["fit_time"] for run in runs)
        label, theirs = f"{name}, {len(X)} × {X.shape[1]}", statistics.median(theirs)
        first.append(Row(label, ours[0], "scikit-learn", theirs))
        later.append(Row(label, statistics.median(ours[1:]), "scikit-learn", theirs))
        scores[name] = [run["test_score"].mean() for run in runs]
    report("Estimators: the first `fit` of a table, which compiles", first)
    report("Estimators: each further `fit`, as in cross-validation", later)

    scores["**mean**"] = list(map(statistics.mean, zip(*scores.values())))
    print("\n### Estimators: held-out accuracy or R², over five splits\n")
    print("| table | ours | scikit-learn | ratio |\n| --- | ---: | ---: | ---: |")
    for name, (ours, theirs) in scores.items():
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.3f}x |")
