"""On random frames of every dtype, a pushed model answers as its library does, or is refused."""

from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.testing import assert_allclose
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder
from xgboost import XGBClassifier, XGBRegressor

import experts
from experts.boosting import AlternatingTree, GradientRegressor
from experts.trial import examine
from tests.experts.samples import sent

SEEDS, ROWS, NEW = 40, 160, 40
NEW_VALUES = {"new", 99}

NUMBERS = [
    ("float64", [-1.5, 0.0, 1e-40, 0.1, 2.25, 1e9]),
    ("float32", [-0.3, 0.0, 0.1, 7.7]),
    ("float16", [0.1, 0.5, 3.0]),
    ("Float64", [0.0, 0.5, 1.0]),
    ("int64", [0, 1, 2]),
    ("int64", [-7, 0, 7995, 2**40]),
    ("int8", [0, 1, 2, 3]),
    ("uint16", [1, 2, 60000]),
    ("Int64", [0, 1, 2]),
    ("bool", [False, True]),
    ("boolean", [False, True]),
]
LEVELS = [
    ["S", "M", "L"],
    ["", "a", " a", "A"],
    ["nan", "None", "NA"],
    ["Köln", "Łódź", "東京"],
    ["2024-01-01T00:00:00", "2024-01-01", "e\u0301", "\u00e9", "1.0"],
    ["7995", "007", "1"],
    [10, 20, 30],
    [1, 2, 3],
    [0, 1, 2],
    [-1, 7995, 2**50 + 1],
    [2**60, 2**60 + 1],
    [0.5, 1.0, 2.5],
    [False, True],
    [1, "one", 2.5],
]
OTHERS = [
    ("datetime64[us]", ["2024-01-01", "2024-02-29 12:30", "2025-06-01"]),
    ("timedelta64[s]", [1, 60]),
    ("object", [Decimal("0.5"), Decimal("2")]),
    ("object", [b"a", b"bc"]),
]


def pick(random, options):
    return options[random.integers(len(options))]


def random_column(random, holders):
    """Values for training and then for serving, among them perhaps a new one."""
    holder = pick(random, holders)
    if holder in ("number", "other"):
        dtype, values = pick(random, NUMBERS if holder == "number" else OTHERS)
    else:
        dtype, values = holder, pick(random, LEVELS)
    codes = random.integers(len(values), size=ROWS + NEW)
    if random.random() < 0.2:  # a category that only the dtype knows in training
        codes[:ROWS] = codes[:ROWS].clip(max=len(values) - 2)
    cells = np.array(values, object)[codes]
    if holder not in ("number", "other") and random.random() < 0.3:
        cells[-3:] = "new" if isinstance(values[0], str) else 99
    if not dtype.startswith(("int", "uint")) and dtype != "bool" and random.random() < 0.5:
        gaps = random.random(len(codes)) < 0.2
        cells[gaps], codes[gaps] = pick(random, [None, np.nan]), -1
    if dtype == "category":
        column = pd.Categorical(cells)
        column = pd.Series(column.as_ordered() if random.random() < 0.25 else column)
    else:
        column = pd.Series(cells, dtype=object).astype(dtype)
    return column, random.normal(size=len(values) + 1)[codes]


def random_frames(random, holders):
    """A frame to train on, an outcome that depends on all its columns, and a frame to serve."""
    names = [f"c{at}" + pick(random, ["", " x", "é"]) for at in range(random.integers(2, 6))]
    columns, effects = zip(*(random_column(random, holders) for _ in names), strict=True)
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)))
    train = frame[:ROWS].copy()
    for name in train.select_dtypes("category"):
        train[name] = train[name].cat.remove_categories(NEW_VALUES & {*train[name].cat.categories})
    return train, sum(effects)[:ROWS], frame[ROWS:]


def record(frame, row):
    """Python's own values, but NumPy's scalars for its numbers."""
    [cells] = frame[row : row + 1].astype(object).to_dict("records")
    plain = [n for n, c in frame.items() if isinstance(c.dtype, np.dtype) and c.dtype.kind in "fiu"]
    return cells | {name: frame[name].iloc[row] for name in plain}


def lightgbm(random):
    train, y, new = random_frames(random, ["number", "category"])
    declared = "auto"
    if random.random() < 0.5:
        able = [n for n, c in train.items() if c.dtype == "category" or c.isin(range(4)).all()]
        declared = [name for name in able if random.random() < 0.5]
    kind, y = pick(random, [(LGBMRegressor, y), (LGBMClassifier, np.where(y > y.mean(), "a", "b"))])
    model = kind(
        n_estimators=5,
        min_child_samples=3,
        min_data_per_group=3,
        zero_as_missing=bool(random.random() < 0.2),
        n_jobs=1,
        verbose=-1,
    )
    return model.fit(train, y, categorical_feature=declared), new


def xgboost(random):
    train, y, new = random_frames(random, ["number", "number", "category"])
    kind, y = pick(random, [(XGBRegressor, y), (XGBClassifier, y > y.mean())])
    missing = pick(random, [np.nan, np.nan, 0, 1, np.inf])
    model = kind(n_estimators=4, n_jobs=1, enable_categorical=True, missing=missing)
    # XGBoost refuses a category that it has not seen.
    new = new.astype({name: c.dtype for name, c in train.items() if c.dtype == "category"})
    return model.fit(train, y), new


def histogram(random):
    train, y, new = random_frames(random, ["number", "category"])
    return HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=3).fit(train, y), new


def pipeline(random):
    holders = ["number"] * 3 + ["category", "object", "object", "str", "string", "other"]
    train, y, new = random_frames(random, holders)

    def encoder():
        return pick(
            random,
            [
                OneHotEncoder(handle_unknown="ignore", sparse_output=False),
                OrdinalEncoder(
                    handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
                ),
                TargetEncoder(target_type="continuous"),
                make_pipeline(
                    SimpleImputer(strategy="most_frequent"),
                    OneHotEncoder(handle_unknown="ignore", sparse_output=False),
                ),
            ],
        )

    scaled = [
        name for name, c in train.items() if c.dtype in ("float64", "float32", "int8", "Int64")
    ]
    rest = [name for name in train if name not in scaled]
    groups = pick(random, [[rest], [[name] for name in rest]])
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), scaled),
        *((encoder(), names) for names in groups),
    ).set_output(transform=pick(random, ["default", "pandas"]))
    linear = make_pipeline(prepare, Ridge())
    model = pick(
        random,
        [
            linear,
            VotingRegressor([("only", linear)]),
            make_pipeline(prepare, XGBRegressor(n_estimators=3, n_jobs=1)),
            make_pipeline(prepare, LGBMRegressor(n_estimators=3, n_jobs=1, verbose=-1)),
            CalibratedClassifierCV(make_pipeline(prepare, LogisticRegression()), cv=2),
        ],
    )
    return model.fit(train, y > y.mean() if hasattr(model, "predict_proba") else y), new


def scaled(random):
    """Trees cut at or halfway between scaled values, so the last bit of each counts."""
    dtypes = ["float32"] * 5 + ["float64", "float16", "Float32", "int8", "uint16", "int64", "bool"]
    frame = pd.DataFrame(random.integers(40, size=(ROWS + NEW, 3)) / 10, columns=["a", "b", "c"])
    y = frame.sum(axis=1) + random.normal(size=len(frame))
    frame = frame.astype({name: pick(random, dtypes) for name in frame})
    groups = pick(random, [[["a", "b", "c"]], [["a"], ["b", "c"]]])
    model = make_pipeline(
        make_column_transformer(*((StandardScaler(), names) for names in groups)),
        pick(
            random,
            [RandomForestRegressor(3, random_state=0), XGBRegressor(n_estimators=4, n_jobs=1)],
        ),
    )
    return model.fit(frame[:ROWS], y[:ROWS]), frame[ROWS:]


def unnamed(random):
    train, y, new = random_frames(random, ["number", "object", "str"])
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge())
    return model.fit(train.to_numpy(), y), new.set_axis(
        [f"x{i}" for i in range(new.shape[1])], axis=1
    )


def ours(random):
    train, y, new = random_frames(random, ["number", "category", "object", "str", "string"])
    model, y = pick(random, [(GradientRegressor(5), y), (AlternatingTree(5), y > y.mean())])
    return model.fit(train, y), new


@pytest.mark.parametrize("fit", [lightgbm, xgboost, histogram, pipeline, scaled, unnamed, ours])
@pytest.mark.filterwarnings("ignore")
def test_a_model_answers_as_its_library_does_or_is_refused_at_push(fit):
    seen, seed = Counter(), 0
    while seen.total() < SEEDS:
        seed += 1
        try:
            model, new = fit(np.random.default_rng(seed))
            expected = getattr(model, "predict_proba", model.predict)(new)
        except Exception:  # the library has no answer either
            assert seed < 10 * SEEDS
            continue
        try:
            examine(data := experts.dump(model))
        except experts.ModelError:
            seen["refused"] += 1
            continue
        expert, seen["served"] = experts.load(data), seen["served"] + 1
        close = {"rtol": 1e-6, "atol": 1e-6, "err_msg": f"seed {seed}"}
        if fit is scaled:
            close |= {"rtol": 0, "atol": 0}
        assert_allclose(expert.advise(sent(new)), expected, **close)
        for row in (0, 1, 2, NEW - 1):
            alone = expert.advise(sent([record(new, row)]))
            assert_allclose(alone[0], expected[row], **close)
    assert seen["served"] > 0.6 * SEEDS
