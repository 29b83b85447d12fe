"""Two models trained once and two that keep learning, hosted in one pool, with late labels.

The data is river's phishing set (Abdelhamid, Ayesh and Thabtah; UCI). To make it drift, the
sites are sorted by one feature, so that the trained models never saw the later kind.
Needs the extras `lightgbm` and `sklearn`. Run: `python examples/drifting_models.py [ADDRESS]`.
"""

import sys

import pandas as pd
from lightgbm import LGBMClassifier
from river.datasets import Phishing
from sklearn.ensemble import AdaBoostClassifier

import onlinesvc

LOGISTIC = ["preprocessing.StandardScaler", "linear_model.LogisticRegression"]
LATE = 10  # events


def main(address: str = "127.0.0.1:50051") -> None:
    sites = pd.DataFrame(x | {"label": "phishing" if y else "safe"} for x, y in Phishing())
    sites = sites.sort_values("empty_server_form_handler", kind="stable", ignore_index=True)
    labels, past = sites.pop("label"), slice(len(sites) // 5)
    models = {
        "lightgbm": LGBMClassifier(verbose=-1).fit(sites[past], labels[past]),
        "adaboost": AdaBoostClassifier(random_state=0).fit(sites[past], labels[past]),
        "logistic": {"kind": "river", "model": LOGISTIC},
        "tree": {"kind": "river", "model": "tree.HoeffdingTreeClassifier"},
    }
    with onlinesvc.connect(address) as svc:
        hosted = {name: svc.push_model(model, name) for name, model in models.items()}
        pool = svc.create_pool("example-phishing", experts=hosted, classes=["safe", "phishing"])
        for start in range(past.stop, len(sites), LATE):
            batch = sites[start : start + LATE]
            pool.predict_many(batch.index, features=batch)
            pool.feedback_many(batch.index, labels[batch.index])
            pool.settle()  # learners learn in the background; this replay would outrun them
        stats = pool.stats()
    print(f"{'blend':9} log loss {stats.loss:.3f}")
    for name, expert in stats.experts.items():
        print(f"{name:9} log loss {expert.loss:.3f}, weight {expert.weight:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
