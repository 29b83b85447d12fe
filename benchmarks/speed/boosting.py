"""Speed of the boosted experts, beside Weka, scikit-learn and LightGBM."""

import sys
from collections.abc import Iterator
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import AdaBoostClassifier

from benchmarks import weka
from benchmarks.measure import Line, rate
from experts.boosting import AdaBoost, AlternatingTree, Cascade


def mail(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """57 word frequencies, most of them zero, as in the spambase table."""
    random = np.random.default_rng(0)
    X = (random.exponential(size=(rows, 57)) * (random.random((rows, 57)) < 0.23)).round(2)
    score = np.sqrt(X) @ (random.normal(size=57) * 0.9 ** np.arange(57))
    y = score + 0.2 * random.normal(size=rows) > np.quantile(score, 0.6)
    return pd.DataFrame(X).add_prefix("word"), y


def frauds(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """4% positives."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 8))
    risk = X @ 0.6 ** np.arange(8) + 0.3 * random.normal(size=rows)
    return X, risk > np.quantile(risk, 0.96)


def training() -> Iterator[Line]:
    if not weka.installed():
        print("Weka is not installed (apt-get install weka): no peer for training", file=sys.stderr)
    for rows in (460, 4600, 46_000):
        X, y = mail(rows)
        seconds = 1 / rate(partial(AlternatingTree(50).fit, X, y), 1, 3 if rows < 10_000 else 1)
        line = Line(f"Alternating tree, train 50 splits on {rows:,} x 57", seconds, "s")
        if weka.installed() and rows < 10_000:  # beyond that it takes minutes
            line = line._replace(peer="Weka ADTree", theirs=weka.training_seconds(X, y, 50))
        yield line


def scoring() -> Iterator[Line]:
    X, y = mail(460_000)
    tree = AlternatingTree(10).fit(X[:4600], y[:4600])
    ours = AdaBoost(100).fit(X[:2000], y[:2000])
    theirs = AdaBoostClassifier(n_estimators=100).fit(X[:2000], y[:2000])
    for rows in (460, 46_000, 460_000):
        speed = rate(partial(tree.predict_proba, X[:rows]), rows)
        yield Line(f"Alternating tree of 10 splits, score {rows:,} rows", speed, "rows/s")
    for rows in (1, 1000, 10_000):
        speed, peer = (rate(partial(m.predict_proba, X[:rows]), rows) for m in (ours, theirs))
        yield Line(
            f"AdaBoost of 100 stumps, score {rows:,} rows", speed, "rows/s", "scikit-learn", peer
        )


def cascading() -> Iterator[Line]:
    full = lightgbm.LGBMClassifier(verbosity=-1).fit(*frauds(15_000, 0))
    fast = Cascade(full).fit(frauds(20_000, 1)[0])
    for rows in (100, 10_000, 100_000):
        X, _ = frauds(rows, 2)
        speed, peer = (rate(partial(m.predict_proba, X), rows, 5) for m in (fast, full))
        yield Line(f"Cascade of 100 trees, score {rows:,} rows", speed, "rows/s", "LightGBM", peer)


def lines() -> Iterator[Line]:
    yield from training()
    yield from scoring()
    yield from cascading()
