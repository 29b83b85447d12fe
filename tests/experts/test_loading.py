import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from river import linear_model
from sklearn.linear_model import Ridge
from xgboost import XGBRegressor

import experts
from experts import loading


def test_importing_experts_loads_no_model_library():
    code = "import sys, experts, experts.calibration; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {*loading.LIBRARIES, "river", "scipy", "onlinesvc"}.isdisjoint(loaded)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("model", [Ridge(), {"model": 1}], ids=["object", "dict"])
def test_a_pickle_is_refused_by_name(protocol, model):
    for read in (experts.load, experts.inspect):
        with pytest.raises(experts.ModelError, match="pickle"):
            read(pickle.dumps(model, protocol))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "format is unknown"),
        (b"a,b\n1,2\n", "format is unknown"),
        (b"{oops", "not valid JSON"),
        (b'{"a":' * 100_000, "not valid JSON"),
        (b'{"model": "x"}', 'needs a "kind"'),
        (b'{"kind": "rivr"}', "the kinds are .*river"),
        (b'{"kind": "river", "feature": ["a"]}', 'did you mean "features"'),
        (b'{"kind": "river", "features": "a"}', "list of distinct names"),
    ],
    ids=range(8),
)
def test_what_is_not_a_model_is_refused_with_the_cause(data, cause):
    with pytest.raises(experts.ModelError, match=cause):
        experts.load(data)


@given(st.sampled_from([b"", b"tree\n", b"{L\0", b'{"learner"', b"PK\3\4", b"{"]), st.binary())
def test_noise_is_refused(start, noise):
    with pytest.raises(experts.ModelError):
        experts.load(start + noise)


def test_a_missing_library_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    monkeypatch.delitem(sys.modules, "experts.kinds.lightgbm", raising=False)
    with pytest.raises(experts.ModelError, match=r'pip install "\.\[lightgbm\]"'):
        experts.load(b"tree\n")


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Ridge(), "not fitted"),
        (LGBMRegressor(), "fit"),
        (XGBRegressor(), "fit"),
        (linear_model.LinearRegression(), "spec"),
        ("no-such-file.txt", "no-such-file.txt"),
        ({"kind": np.zeros(1)}, "only JSON values"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_saved_is_refused_with_the_cause(model, cause):
    with pytest.raises(experts.ModelError, match=cause):
        experts.dump(model)
