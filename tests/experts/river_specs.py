"""A spec for every allowed river class. As a program, prints their results with restarts."""

import hashlib

import numpy as np

import experts

LINEAR, LOGISTIC = "linear_model.LinearRegression", "linear_model.LogisticRegression"
QUICK = {"grace_period": 10, "delta": 0.1}
TREE = {"tree.HoeffdingTreeClassifier": QUICK}
WORDS = {
    "feature_extraction.BagOfWords": {"on": "note", "ngram_range": [1, 2], "stop_words": ["a"]}
}
DECAYING = {"optim.SGD": {"lr": {"optim.schedulers.InverseScaling": {"learning_rate": 0.1}}}}
STEADY = {"optim.SGD": {"lr": {"optim.schedulers.Constant": {"learning_rate": 0.1}}}}
UNION = [
    {"compose.Select": ["a", "b", "c"]},
    {"compose.Pipeline": [{"compose.Discard": ["a", "b", "c"]}, "preprocessing.OneHotEncoder"]},
]


def named(package, names):
    return [f"{package}.{name}" for name in names.split()]


ON_NUMBERS = [
    "anomaly.LODA",
    {"anomaly.HalfSpaceTrees": {"window_size": 20, "height": 4}},
    *named("dummy", "NoChangeClassifier PriorClassifier"),
    *({"dummy.StatisticRegressor": {"statistic": s}} for s in named("stats", "Mean EWMean")),
    *named("linear_model", "BayesianLinearRegression PAClassifier PARegressor SoftmaxRegression"),
    "naive_bayes.GaussianNB",
    {"multiclass.OneVsRestClassifier": {"classifier": {LOGISTIC: {"loss": "optim.losses.Log"}}}},
    {"preprocessing.TargetStandardScaler": {"regressor": LINEAR}},
    {"ensemble.BaggingRegressor": {"model": LINEAR, "n_models": 2}},
    *(
        {name: {"model": TREE, "n_models": 2}}
        for name in named("ensemble", "ADWINBaggingClassifier AdaBoostClassifier BaggingClassifier")
    ),
    {"forest.ARFRegressor": {"n_models": 2, **QUICK}},
    *(
        {"forest.ARFClassifier": {"n_models": 2, "drift_detector": name, **QUICK}}
        for name in named("drift", "ADWIN NoDrift PageHinkley")
    ),
    *(
        {LINEAR: {"optimizer": name}}
        for name in named("optim", "AMSGrad AdaDelta AdaGrad Adam FTRLProximal Momentum RMSProp")
    ),
    *({LINEAR: {"optimizer": optimizer}} for optimizer in (DECAYING, STEADY)),
    *(
        {LINEAR: {"loss": name}}
        for name in named("optim.losses", "Absolute Huber Quantile Squared")
    ),
    *(
        [f"{name}Scaler", LINEAR]
        for name in named("preprocessing", "AdaptiveStandard MaxAbs MinMax Standard")
    ),
    ["feature_extraction.PolynomialExtender", LINEAR],
]
ON_TEXT = [
    [{"compose.TransformerUnion": UNION}, LINEAR],
    ["preprocessing.FeatureHasher", LINEAR],
    [{"feature_extraction.TFIDF": {"on": "note"}}, LOGISTIC],
    *([WORDS, f"{name}NB"] for name in named("naive_bayes", "Bernoulli Complement Multinomial")),
    *(
        {f"tree.Hoeffding{kind}Tree{task}": QUICK}
        for kind in ("", "Adaptive")
        for task in ("Classifier", "Regressor")
    ),
]
SPECS = [
    *({"model": model} for model in ON_NUMBERS),
    *({"model": model, "text": ["note"]} for model in ON_TEXT),
    {"model": {"anomaly.GaussianScorer": {"window_size": 20}}, "features": ["a"]},
    {"model": "anomaly.StandardAbsoluteDeviation", "features": ["a"]},
]


def digest(spec, restarts):
    """A hash of all the advice on a drifting stream."""
    random, data = np.random.default_rng(0), experts.dump({"kind": "river", **spec})
    expert, hashed = experts.load(data, ["no", "yes"]), hashlib.sha256()
    for slope in (2, 2, 2, -2, -2, -2):
        rows = {name: random.normal(size=30) for name in "abc"}
        rows["note"] = random.choice(np.array(["a red fox", "red hen", "owl", None], object), 30)
        y = slope * rows["b"] + rows["a"] + 3 * (rows["note"] == "owl")
        rows["a"][::7] = np.nan
        if restarts:
            snapshot, expert = expert.snapshot(), experts.load(data, ["no", "yes"])
            expert.restore(snapshot)
            expert.advise({**rows, "c": np.full(30, np.nan), "stray": y})  # never committed
        hashed.update(expert.see(rows).tobytes())
        expert.learn(rows, np.where(y > 1, "yes", "no").astype(object) if expert.classes else y)
    return f"{spec} {hashed.hexdigest()}"


if __name__ == "__main__":
    for spec in SPECS:
        print(digest(spec, restarts=True))
