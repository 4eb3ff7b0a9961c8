"""Six classifiers of whether a speed-up is above a threshold, and a regressor of it."""

import numpy as np
from sklearn.ensemble import (
    AdaBoostClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from edgewright.firmware.offloading.features import ESTIMATE
from edgewright.firmware.offloading.predicting import Predictor


def _scaled(model):
    return make_pipeline(FunctionTransformer(np.arcsinh), StandardScaler(), model)


CLASSIFIERS = {
    "logistic regression": lambda: _scaled(LogisticRegression(max_iter=2000)),
    "SVM": lambda: _scaled(SVC()),
    "random forest": lambda: RandomForestClassifier(300, min_samples_leaf=3, n_jobs=-1, random_state=0),
    "AdaBoost": lambda: AdaBoostClassifier(n_estimators=200, random_state=0),
    "gradient boosting": lambda: HistGradientBoostingClassifier(learning_rate=0.05, max_iter=300, random_state=0),
    "MLP": lambda: _scaled(MLPClassifier((64, 32), alpha=0.1, early_stopping=True, random_state=0)),
}


def decisions(x: np.ndarray, above: np.ndarray, unseen: np.ndarray) -> dict[str, np.ndarray]:
    return {name: make().fit(x, above).predict(unseen) for name, make in CLASSIFIERS.items()}


def matrix(rows: list[dict], names: list[str]) -> np.ndarray:
    return np.array([[row["features"][name] for name in names] for row in rows], np.float32)


def regressor(rows: list[dict], core: str) -> Predictor:
    """Boosted trees correct the estimate that the schedule gives, so they need not extrapolate."""
    names = list(rows[0]["features"])
    x = matrix(rows, names)
    errors = np.log([row["speed_up"] for row in rows]) - x[:, names.index(ESTIMATE)]
    model = GradientBoostingRegressor(
        loss="huber", n_estimators=300, learning_rate=0.04, max_depth=6, min_samples_leaf=10, max_features=0.25,
        subsample=0.7, init="zero", random_state=0,
    ).fit(x, errors)  # fmt: skip
    trees = [own.tree_ for own in model.estimators_[:, 0]]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    ways = [
        np.where(tree.children_left < 0, np.arange(tree.node_count), [tree.children_left, tree.children_right]) + root
        for tree, root in zip(trees, roots)
    ]
    joined = {key: np.concatenate([getattr(tree, key) for tree in trees]) for key in ("feature", "threshold", "value")}
    found = Predictor(
        core, np.array(names), roots.astype(np.int32), np.concatenate(ways, 1).T.astype(np.int32),
        joined["feature"].clip(0).astype(np.int16), joined["threshold"],
        (joined["value"].ravel() * model.learning_rate).astype(np.float32),
    )  # fmt: skip
    np.testing.assert_allclose(found.corrections(x), model.predict(x), atol=1e-4)
    return found
