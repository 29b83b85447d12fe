import sys

import pytest

import experts
from tests.experts.samples import river

PLUGIN = """
import json, os, time
import numpy as np

class Twice:
    features, output, classes = ("x",), "number", ()

    def __init__(self, data, classes):
        self.fault = json.loads(data).get("fault")
        print("a library that prints")

    def advise(self, features):
        match self.fault:
            case "crash": os.abort()
            case "hang": time.sleep(60)
            case "memory": np.empty(2 << 30, np.uint8)
            case "shape": return np.zeros(1)
        return 2 * features["x"]
"""


@pytest.fixture(autouse=True)
def installed_kind(tmp_path, monkeypatch):
    (tmp_path / "twice.py").write_text(PLUGIN)
    (info := tmp_path / "twice-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: twice\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[onlinesvc.experts]\ntwice = twice:Twice\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("twice", None)


def test_a_kind_from_an_entry_point_is_loaded_and_inspected():
    data = experts.dump({"kind": "twice"})
    assert experts.load(data).advise({"x": 4}) == 8
    assert experts.inspect(data) == ("twice", ("x",), "number", (), False)


@pytest.mark.parametrize(
    ("fault", "limits", "cause"),
    [
        ("crash", {}, "crashed"),
        ("hang", {"seconds": 0.5}, r"no answer in 0\.5 s"),
        ("memory", {"memory": 1 << 30}, "over 1,024 MB"),
        ("shape", {}, r"shape \(1,\)"),
    ],
)
def test_a_model_that_misbehaves_is_refused(fault, limits, cause):
    with pytest.raises(experts.ModelError, match=cause):
        experts.inspect(experts.dump({"kind": "twice", "fault": fault}), **limits)


def test_a_learner_that_cannot_read_its_own_text_is_refused():
    spec = river("linear_model.LinearRegression", text=["city"])
    with pytest.raises(experts.ModelError, match="fails on trial rows"):
        experts.inspect(experts.dump(spec))
