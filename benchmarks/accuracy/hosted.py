"""Hosted models, detectors and the review queue on real data, through a server.

python -m benchmarks.accuracy.hosted DATA_FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.stage import served

LEARNERS = {
    "logistic": ["preprocessing.StandardScaler", "linear_model.LogisticRegression"],
    "tree": {"tree.HoeffdingAdaptiveTreeClassifier": {}},
}


def stream(pool: Any, labels: np.ndarray, late: int, step: int, **tables: pd.DataFrame) -> Any:
    """`step` rows at a time; each label comes after at least `late` more predictions."""
    [(argument, table)] = tables.items()
    for start in range(0, len(labels) + late, step):
        rows = np.arange(start, start + step)
        served = rows[rows < len(labels)]
        pool.predict_many(served, **{argument: table.iloc[served]})
        told = rows[(rows >= late) & (rows < len(labels) + late)] - late
        pool.feedback_many(told, labels[told])
        pool.settle()
    return pool.stats()


def electricity(svc: Any, folder: Path) -> None:
    table = pd.read_csv(folder / "tables/elec2.csv.gz")
    labels, fifth = table.pop("outcome").to_numpy(), len(table) // 5
    models = {
        "lightgbm": LGBMClassifier(verbose=-1).fit(table[:fifth], labels[:fifth]),
        "adaboost": AdaBoostClassifier(random_state=0).fit(table[:fifth], labels[:fifth]),
    } | {name: {"kind": "river", "model": model} for name, model in LEARNERS.items()}
    hosted = {name: svc.push_model(model, name) for name, model in models.items()}
    pool = svc.create_pool("elec2", experts=hosted, classes=[0, 1], deadline=30)
    stats = stream(pool, labels[fifth:], 48, 8, features=table[fifth:])
    losses = {name: round(expert.loss, 4) for name, expert in stats.experts.items()}
    print(f"elec2: pool {stats.loss:.4f}, {stats.loss / min(losses.values()):.3f} of {losses}")


def detectors(svc: Any, folder: Path) -> None:
    for file in sorted((folder / "detectors").iterdir()):
        scores = pd.read_csv(file).drop(columns="time")
        labels = scores.pop("outcome").to_numpy()
        stats, blind = (
            stream(
                svc.create_pool(name, detectors=list(table), classes=[0, 1]),
                labels,
                100,
                1,
                advice=table,
            )
            for name, table in ((file.name, scores), (f"{file.name}.blind", 0 * scores.iloc[:, :1]))
        )
        best = min(expert.loss for expert in stats.experts.values())
        print(
            f"{file.name}: pool {stats.loss:.4f}, {stats.loss / best:.3f} of the best detector's "
            f"{best:.4f}, {stats.loss / blind.loss:.3f} of no score's {blind.loss:.4f}"
        )


def spam_advice(table: pd.DataFrame, seed: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Eight classifiers trained on 600 mails, and their advice on the other 4,001."""
    table = table.sample(frac=1, random_state=seed)
    x, y = table.drop(columns="outcome").to_numpy(), table["outcome"].to_numpy()
    models = {
        "lightgbm": LGBMClassifier(verbose=-1),
        "forest": RandomForestClassifier(30, random_state=seed),
        "adaboost": AdaBoostClassifier(random_state=seed),
        "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)),
        "neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier()),
        "tree": DecisionTreeClassifier(max_depth=4, random_state=seed),
        "gaussian": GaussianNB(),
        "bernoulli": BernoulliNB(),
    }
    fitted = {name: model.fit(x[:600], y[:600]) for name, model in models.items()}
    return {name: model.predict_proba(x[600:])[:, 1] for name, model in fitted.items()}, y[600:]


def mistakes(
    pool: Any, advice: dict[str, np.ndarray], y: np.ndarray, given: Any
) -> tuple[int, int]:
    """And how many labels it got: those `given`, or else those that it asked for."""
    wrong = labelled = 0
    for rows in np.array_split(np.arange(len(y)), len(y) // 10):
        answers = pool.predict_many(rows, {name: column[rows] for name, column in advice.items()})
        wrong += (np.array(answers.labels, int) != y[rows]).sum()
        told = rows[answers.review if given is None else given[rows]]
        labelled += len(pool.feedback_many(told, y[told]))
    return wrong, labelled


def review(svc: Any, folder: Path) -> None:
    table, found = pd.read_csv(folder / "tables/spambase.csv"), []
    for seed in range(10):
        advice, y = spam_advice(table, seed)
        best = min(((column > 0.5) != y).sum() for column in advice.values())
        settings = {"experts": advice.keys(), "classes": [0, 1], "seed": seed}
        settings |= {"rule": "hedge", "loss": "zero-one"}
        asking = svc.create_pool(f"asking-{seed}", label_budget=0.1, **settings)
        tenth = np.random.default_rng(seed).random(len(y)) < 0.1
        chosen = mistakes(asking, advice, y, None)
        random = mistakes(svc.create_pool(f"random-{seed}", **settings), advice, y, tenth)
        found.append([chosen[0] - best, chosen[1] / len(y), random[0] - best, random[1] / len(y)])
    chosen, share, random, random_share = np.mean(found, axis=0)
    errors = np.std(found, axis=0, ddof=1) / len(found) ** 0.5
    print(
        f"spambase: regret {chosen:.1f} ± {errors[0]:.1f} with {share:.1%} chosen, "
        f"{random:.1f} ± {errors[2]:.1f} with "
        f"{random_share:.1%} at random; ratio {chosen / random:.2f}"
    )
    advice, y = spam_advice(table, 0)
    for confidence in (0, 0.6, 0.7, 0.8, 0.9, 0.95):
        name = f"confidence-{confidence}"
        pool = svc.create_pool(name, experts=advice.keys(), classes=[0, 1], confidence=confidence)
        pool.observe(None, advice, y)
        stats = pool.stats()
        print(f"spambase: {name}, answers {stats.coverage:.1%}, right on {stats.accuracy:.1%}")


if __name__ == "__main__":
    with served("SQLite") as client:
        for part in (review, detectors, electricity):
            if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
                part(client, Path(sys.argv[1]))
