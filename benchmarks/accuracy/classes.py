"""`auto` on real probabilities, beside Bayesian averaging. Usage: classes DATA_FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import onlinesvc
from onlinesvc.core.types import Floats


def read(path: Path) -> tuple[Floats, Floats]:
    """Columns are `expert:class`, with the classes in the same order for every expert."""
    table = pd.read_csv(path)
    advice = table.filter(like=":")
    classes = list(dict.fromkeys(name.rpartition(":")[2] for name in advice))
    outcomes = table["outcome"].map(classes.index).to_numpy(float)
    return advice.to_numpy(float).reshape(len(table), -1, len(classes)), outcomes


def switching(events: int = 4000) -> tuple[Floats, Floats]:
    """The best of four experts and the worst change places halfway."""
    rng = np.random.default_rng(0)
    truth = 2 * rng.normal(size=events)
    logits = truth[:, None] + rng.normal(size=(events, 4)) * [0.2, 2, 2, 3]
    logits[events // 2 :] = logits[events // 2 :, ::-1]
    chance = 1 / (1 + np.exp(-logits))
    return np.stack((1 - chance, chance), axis=-1), (truth > rng.logistic(size=events)) * 1.0


def log_loss(rule: str, advice: Floats, outcomes: Floats) -> float:
    classes = [f"class {number}" for number in range(advice.shape[2])]
    labels = [classes[int(outcome)] for outcome in outcomes]
    return onlinesvc.replay(advice, labels, classes=classes, rule=rule).mean_loss


def main(folder: Path) -> None:
    files = sorted(folder.glob("probabilities/*"))
    streams = {path.name.partition(".")[0]: read(path) for path in files}
    streams["switching (synthetic)"] = switching()
    table = pd.DataFrame(
        {rule: [log_loss(rule, *data) for data in streams.values()] for rule in ("bayes", "auto")},
        index=list(streams),
    )
    print("Mean log loss", table.assign(ratio=table["auto"] / table["bayes"]).round(5), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
