"""States of release 0.1.0, as it left them after the first 300 events of `history`."""

import json
from pathlib import Path

import numpy as np
import pytest

from onlinesvc.core.forms import Form, filled
from onlinesvc.engine.migrations.auto import key_parts, pool_parts
from tests.core.driving import Pool

STORED = json.loads(Path(__file__).with_suffix(".json").read_text())


def history(keyed):
    """The first expert is the best and all are too low. In key 0 the last is the best."""
    rng = np.random.default_rng(0)
    outcomes = 30 + rng.normal(size=330)
    advice = outcomes[:, None] - 2 + rng.normal(size=(330, 3)) * [0.5, 2, 4]
    keys = np.arange(330) % 3 if keyed else None
    if keyed:
        advice[keys == 0] = advice[keys == 0, ::-1]
    return advice, outcomes, keys


def convert(parts, old, blank, loss):
    new = parts({name: np.array(part) for name, part in old.items()}, loss)
    assert {name: part.shape[1] for name, part in new.items()}.items() <= Form(blank).sizes.items()
    return filled(blank, new, len(old["gauge"]))


@pytest.mark.parametrize("stored", STORED, ids=lambda one: f"{one['loss']}-{bool(one['keys'])}")
def test_a_stored_pool_goes_on_with_what_it_had_learned(stored):
    loss, (advice, _, keys) = stored["loss"], history(bool(stored["keys"]))
    migrated, fresh = (Pool(advice, loss=loss, keys=3) for _ in range(2))
    pool, key = migrated.learner.blank(migrated.shape)
    vector = convert(pool_parts, stored["pool"], pool, loss)[0]
    migrated.state = migrated.state._replace(vector=vector)
    if stored["keys"]:
        migrated.rows = convert(key_parts, stored["keys"], key, loss)
    later = advice[300:], None if keys is None else keys[300:]
    gaps = [
        np.abs(pool.serve(*later).prediction[:, 0] - stored["predictions"]).mean()
        for pool in (migrated, fresh)
    ]
    assert gaps[0] < 0.25 * gaps[1]
