"""Accuracy of the boosted experts on public data.

    python -m benchmarks.accuracy.boosting DATA_FOLDER [tree] [abstaining] [cascade] [cotraining]

The folder holds `tables/`, with the class of each table in the column `outcome`.
"""

import sys
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import (
    PredefinedSplit,
    StratifiedKFold,
    cross_val_predict,
    train_test_split,
)

from benchmarks import weka
from experts.boosting import (
    AbstainingAverage,
    AdaBoost,
    AlternatingTree,
    Cascade,
    CoTraining,
    GradientClassifier,
)


def read(path):
    table = pd.read_csv(path)
    return table.drop(columns="outcome"), table["outcome"].to_numpy()


def tree(tables):
    print("Alternating tree: 10-fold error, mean of three shuffles")
    if not weka.installed():
        print("  Weka is not installed (apt-get install weka), so it is not compared")
    for name, rounds in [
        ("heart_cleveland", 6),
        ("ionosphere", 10),
        ("sonar", 10),
        ("spambase", 10),
    ]:
        X, y = read(tables / f"{name}.csv")
        theirs, ours = [], []
        for seed in (1, 2, 3):
            folds = StratifiedKFold(10, shuffle=True, random_state=seed)
            if weka.installed():
                error, fold = weka.cross_validate(X, y, rounds, seed)
                theirs.append(error)
                folds = PredefinedSplit(fold)
            ours.append(np.mean(cross_val_predict(AlternatingTree(rounds), X, y, cv=folds) != y))
        peer = f"  Weka, on the same folds, {np.mean(theirs):.1%}" if theirs else ""
        print(f"  {name:16} {rounds:2} splits  {np.mean(ours):.1%}{peer}", flush=True)


def abstaining(tables):
    print("Abstaining average on spambase: held-out third, mean of five splits")
    X, y = read(tables / "spambase.csv")
    for coverage in (1.0, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, None):
        found = []
        for seed in range(5):
            train, test, known, truth = train_test_split(X, y, test_size=1 / 3, random_state=seed)
            model = AbstainingAverage(coverage=coverage).fit(train, known)
            sure = model.sure(test)
            found.append((sure.mean(), (model.predict(test) == truth)[sure].mean()))
        answered, right = np.mean(found, axis=0)
        print(f"  coverage={coverage!s:5} answers {answered:.1%}, of which {right:.1%} are right")


def cascade(tables):
    print("Cascade at recall 0.99 on elec2's top 4% of prices: mean of ten splits")
    table = pd.read_csv(tables / "elec2.csv.gz")
    y = (table["nswprice"] > table["nswprice"].quantile(0.96)).to_numpy()
    X = table.drop(columns=["nswprice", "outcome"]).to_numpy()
    models = {
        "LightGBM, 100 trees": lightgbm.LGBMClassifier(verbosity=-1),
        "GradientClassifier, 100 trees": GradientClassifier(100),
        "AdaBoost, 200 stumps": AdaBoost(200),
        "alternating tree, 100 splits": AlternatingTree(100),
    }
    for name, model in models.items():
        found = []
        for seed in range(10):
            order = np.random.default_rng(seed).permutation(len(X))
            test, train, calibration = np.split(order, [10_000, 24_000])
            fast = Cascade(model.fit(X[train], y[train])).fit(X[calibration])
            rows = X[test]
            lost = 1 - fast.predict(rows)[model.predict(rows)].mean()
            found.append((fast.work(rows), lost, seconds(model, rows) / seconds(fast, rows)))
        work, lost, speed = np.mean(found, axis=0)
        print(f"  {name:30} {work:.1%} of the rounds, {lost:.2%} lost, {speed:.1f} times faster")


def seconds(model, rows):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        model.predict_proba(rows)
        times.append(time.perf_counter() - start)
    return min(times)


def cotraining(tables):
    print("Co-training on mfeat from 3 labels a class: accuracy on a held-out quarter, ten seeds")
    X, y = read(tables / "mfeat_two_views.csv.gz")
    views = [list(X.filter(like="fou_")), list(X.filter(like="kar_"))]
    found = []
    for seed in range(10):
        train, test, known, truth = train_test_split(X, y, random_state=seed, stratify=y)
        few = np.where(pd.Series(known).groupby(known).cumcount() < 3, known, None)
        found.append(
            [CoTraining(views, rounds=r).fit(train, few).score(test, truth) for r in (0, 15)]
        )
    alone, together = np.transpose(found)
    wins = (together > alone).sum()
    print(f"  labels alone {alone.mean():.1%}, co-trained {together.mean():.1%}, wins {wins} of 10")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for part in (tree, abstaining, cascade, cotraining):
        if part.__name__ in sys.argv[2:] or len(sys.argv) == 2:
            part(Path(sys.argv[1]) / "tables")
