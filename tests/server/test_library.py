import asyncio
import json
import pickle

import numpy as np
import pytest
from click.testing import CliRunner
from lightgbm import LGBMClassifier, LGBMRegressor

import onlinesvc
from onlinesvc import limits
from onlinesvc.cli.main import main

MEAN = {"kind": "river", "model": "linear_model.LinearRegression"}
X = np.random.default_rng(0).normal(size=(200, 2))


def test_a_model_is_named_by_its_content_and_comes_back_whole(svc, name, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK", 1000)
    booster = LGBMRegressor(n_estimators=5, verbose=-1).fit(X, X[:, 0]).booster_
    data = booster.model_to_string().encode()
    model = svc.push_model(data, name)
    assert svc.push_model(data, name) == model
    assert (model.kind, model.features, model.size) == ("lightgbm", ["x0", "x1"], len(data))
    assert model in svc.list_models()
    assert svc.download_model(name) == data

    async def download():
        async with onlinesvc.connect_async(svc.address) as client:
            return await client.download_model(await client.push_model(data, name))

    assert asyncio.run(download()) == data
    pool = svc.create_pool(name, experts={"gbm": name}, rule="hedge")
    assert pool.predict_many(None, features=X).values == pytest.approx(booster.predict(X))


def test_a_model_in_use_cannot_be_deleted(svc, name):
    old, new = svc.push_model(MEAN, name), svc.push_model(MEAN | {"features": ["x"]}, name)
    pool = svc.create_pool(name, experts={"old": old})
    with pytest.raises(onlinesvc.AlreadyExists, match="under a new name"):
        pool.add("old", new)
    pool.add("new", name)
    assert pool.settings.experts[1].model == new.reference
    with pytest.raises(onlinesvc.InvalidInput, match="say which version"):
        svc.delete_model(name)
    with pytest.raises(onlinesvc.Refused, match=f'in use in pool "{name}"'):
        svc.delete_model(old)
    pool.retire("old")
    svc.delete_model(old)
    assert old not in svc.list_models()
    with pytest.raises(onlinesvc.NotFound, match="no model"):
        pool.add("again", old)
    assert pool.predict("e", features={"x": 1.0}).failed == ()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps({"a": 1}), "pickle"),
        (b"tree\nversion=v4\nnum_class=1\n", "lightgbm|LightGBM"),
        (b"", "format is unknown"),
        (b"x" * 2_000_000, "over the limit of 1 MB"),
    ],
    ids=["pickle", "corrupt", "empty", "large"],
)
def test_an_unfit_upload_is_refused_and_nothing_is_kept(svc, data, message, monkeypatch):
    monkeypatch.setattr(limits, "MODEL", 1 << 20)
    before = svc.list_models()
    with pytest.raises(onlinesvc.InvalidInput, match=message):
        svc.push_model(data, "bad")
    assert svc.list_models() == before


def test_a_model_that_does_not_fit_the_pool_is_refused(address):
    with onlinesvc.connect(address) as svc:
        fitted = LGBMClassifier(n_estimators=2, verbose=-1).fit(X, np.where(X[:, 0] > 0, "a", "b"))
        named, bare = svc.push_model(fitted), svc.push_model(fitted.booster_)
        for model, classes, message in (
            (named, [], "the pool predicts numbers"),
            (named, ["a", "c"], "has the classes"),
            (bare, ["a", "b", "c"], 'expert "m"'),
        ):
            with pytest.raises(onlinesvc.InvalidInput, match=message):
                svc.create_pool("p", experts={"m": model}, classes=classes)
        assert svc.list_pools() == []


def test_the_commands_push_list_host_download_and_delete(address, tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--server", address])
        assert result.exit_code == 0, result.output
        return result.stdout

    (tmp_path / "linear.json").write_text(json.dumps(MEAN))
    reference = run("models", "push", tmp_path / "linear.json").strip()
    assert reference in run("models", "list")
    run("pools", "create", "p", "--experts", "vendor", "--host", "mine=linear")
    assert reference in run("pools", "show", "p", "--json")
    run("models", "download", reference, tmp_path / "copy")
    assert json.loads((tmp_path / "copy").read_text()) == MEAN
    run("pools", "retire", "p", "mine")
    run("models", "delete", "linear")
    assert json.loads(run("models", "list", "--json")) == []


def test_a_name_means_the_last_push_but_a_pool_created_again_keeps_its_version(svc, name):
    first = svc.push_model(MEAN, name)
    pool = svc.create_pool(name, experts={"m": name})
    second = svc.push_model(MEAN | {"features": ["x"]}, name)
    assert svc.create_pool(name, experts={"m": name}).settings == pool.settings
    svc.push_model(MEAN, name)
    assert json.loads(svc.download_model(name)) == MEAN
    pool.add("next", second)
    pool.retire("m")
    svc.delete_model(first)
    assert svc.create_pool(name, experts={"m": first}).experts == ["next"]
