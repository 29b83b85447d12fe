import math

import pytest

from onlinesvc.core.catalog import BANDIT_RULES as RULES
from onlinesvc.core.catalog import make_learner
from onlinesvc.core.types import Settings, Shape
from onlinesvc.errors import InvalidInput


@pytest.mark.parametrize("rule", RULES)
def test_filled_in_settings_make_the_same_learner(rule):
    settings = make_learner(Settings("bandit", rule)).settings
    assert make_learner(settings).settings == settings


def test_parameters_that_are_not_given_have_their_defaults():
    learner = make_learner(Settings("bandit", "exp3-p", {"delta": 0.01}))
    state = learner.view(learner.start(Shape(0, 2))).rule
    assert (state.horizon, state.delta) == (100_000, 0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (("exp3p",), 'did you mean "exp3-p"'),
        (("hedge",), "use one of auto, exp3"),
        (("auto", {"gamma": 0.1}), "it takes none"),
        (("exp3", {"gama": 0.1}), 'did you mean "gamma"'),
        (("exp3", {"gamma": 0}), '"gamma" of rule .* must be from'),
        (("exp3", {"gamma": math.nan}), '"gamma" of rule .* must be from'),
        (("exp3-p", {"horizon": math.inf}), '"horizon" of rule .* must be from'),
        (("exp3-p", {"delta": 1}), '"delta" of rule .* must be from'),
        (("exp3-s", {"switches": -1}), '"switches" of rule .* must be from'),
        (("auto", {}, "square"), "leave the loss out"),
    ],
)
def test_wrong_settings_are_explained(settings, message):
    with pytest.raises(InvalidInput, match=message):
        make_learner(Settings("bandit", *settings))
