"""The bandit rule `auto` with features, beside Vowpal Wabbit.

    python -m benchmarks.accuracy.contexts DATA_FOLDER [tables] [held-out] [noise]

A table of classes is played as a bandit, with rewards after every 20 decisions. The folder holds
contexts/*.parquet and tables/*.csv with the class in `outcome`, and context_errors.csv, which has
Vowpal Wabbit's share of wrong choices on the first of those. On the others it is run here.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
import vowpalwabbit
from sklearn.datasets import load_digits

import onlinesvc
from benchmarks.accuracy import bandits

BLOCK, SEEDS = 20, (101, 102, 103)
PAYS = {"sure": (1.0, 0.0), "noisy": (0.15, 0.03)}  # the right arm, and any other
EXPLORATIONS = "--squarecb", "--squarecb --gamma_scale 100", "--epsilon 0.05"


def ours(table: pl.DataFrame, pays: tuple[float, float], seed: int) -> float:
    random, classes, wrong = np.random.default_rng(seed), table["outcome"].cast(str), 0
    with onlinesvc.local() as svc:
        pool = svc.create_pool("p", arms=classes.unique().sort(), unanswered="ignore", seed=seed)
        for start in range(0, len(table), BLOCK):
            choices = pool.choose_many(None, features=table[start : start + BLOCK].drop("outcome"))
            right = np.array(choices.arms) == classes[start : start + BLOCK].to_numpy()
            pool.feedback_many(choices.ids, random.random(len(right)) < np.where(right, *pays))
            wrong += int((~right).sum())
    return wrong / len(table)


def theirs(table: pl.DataFrame, pays: tuple[float, float], seed: int, exploration: str) -> float:
    random, wrong = np.random.default_rng(seed), 0
    names, classes = np.unique(table["outcome"].to_numpy(), return_inverse=True)
    values = table.drop("outcome").to_numpy().astype(float)
    values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-12)
    shared = ["shared |s " + " ".join(f"{n}:{v:.4f}" for n, v in enumerate(row)) for row in values]
    arms = [f"|a arm{number}" for number in range(len(names))]
    model = vowpalwabbit.Workspace(f"--cb_explore_adf -q sa {exploration} --quiet")
    for start in range(0, len(table), BLOCK):
        lessons = []
        for context, right in zip(shared[start : start + BLOCK], classes[start:], strict=False):
            shares = np.array(model.predict([context, *arms]))
            arm = random.choice(len(arms), p=shares / shares.sum())
            wrong += arm != right
            label = f"0:{-int(random.random() < pays[int(arm != right)])}:{shares[arm]} "
            lessons.append([context, *arms[:arm], label + arms[arm], *arms[arm + 1 :]])
        for lesson in lessons:
            model.learn(lesson)
    return wrong / len(table)


def compare(tables: dict[str, pl.DataFrame], known: dict[str, dict[str, float]]) -> None:
    for kind, pays in PAYS.items():
        ratios = []
        for name, table in tables.items():
            own = np.mean([ours(table, pays, seed) for seed in SEEDS])
            best = (
                known[name][kind]
                if known
                else min(
                    np.mean([theirs(table, pays, seed, way) for seed in SEEDS])
                    for way in EXPLORATIONS
                )
            )
            ratios.append(own / best)
            print(f"{kind:6}{name:14} {own:.3f} against {best:.3f}: {own / best:.2f}", flush=True)
        print(f"{kind:6}geometric mean {np.exp(np.log(ratios).mean()):.3f}")


def held_out(folder: Path) -> dict[str, pl.DataFrame]:
    digits = load_digits()
    shapes = pl.read_csv(folder / "tables/mfeat_two_views.csv.gz").select("^fou_.*$", "outcome")
    tables = {
        "digits": pl.DataFrame(digits.data).with_columns(outcome=digits.target),
        "mfeat": shapes,
        "spambase": pl.read_csv(folder / "tables/spambase.csv", infer_schema_length=None),
    }
    return {name: table.sample(fraction=1, shuffle=True, seed=0) for name, table in tables.items()}


def noise(folder: Path) -> None:
    """Regret on the problems of `bandits`, with 20 features of pure noise and with none."""
    for name, problem in (
        bandits.synthetic(bandits.RUNS) | {"upworthy": bandits.upworthy(folder)}
    ).items():
        noisy, plain = (bandits.regrets(problem, bandits.Ours(problem, n)).mean() for n in (20, 0))
        print(f"{name:10} {noisy:.1f} against {plain:.1f}: {noisy / plain:.2f}", flush=True)


def main(folder: Path, parts: list[str]) -> None:
    if "tables" in parts:
        rows = pl.read_csv(folder / "context_errors.csv").to_dicts()
        known = {row["table"]: row for row in rows}
        compare({n: pl.read_parquet(folder / f"contexts/{n}.parquet") for n in known}, known)
    if "held-out" in parts:
        compare(held_out(folder), {})
    if "noise" in parts:
        noise(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["tables", "held-out", "noise"])
