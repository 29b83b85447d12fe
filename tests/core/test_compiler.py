"""The cache of compiled code, tried on a copy of the package."""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import onlinesvc
from onlinesvc.core import elementary

pytestmark = pytest.mark.long
PROGRAM = """
import numpy
from onlinesvc.core.losses import loss_values
from onlinesvc.core.types import Settings
print(loss_values(Settings("classification"), numpy.array([[0.5, 0.5]]), numpy.zeros(1))[0])
"""


@pytest.fixture
def installed(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(onlinesvc.__file__).parent, tmp_path / "onlinesvc", ignore=ignored)
    return tmp_path


def run(folder, program=PROGRAM):
    """What the program printed, and whether it compiled."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    env |= {"XDG_CACHE_HOME": str(folder / "home"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return float(done.stdout), "Compiling" in done.stderr


def test_code_is_compiled_once_and_again_after_an_edit_to_another_file(installed):
    half = pytest.approx(math.log(2))
    assert [run(installed), run(installed)] == [(half, True), (half, False)]
    file = installed / "onlinesvc/core/elementary.py"
    file.write_text(file.read_text().replace("+ ratio * series", "+ ratio * series - 1"))
    assert run(installed) == (pytest.approx(math.log(2) + 1), True)


def test_an_installation_that_cannot_be_written_uses_the_users_cache_or_none(installed):
    (installed / "onlinesvc/core/__pycache__").touch()  # unlike permissions, this stops root too
    assert [run(installed)[1], run(installed)[1]] == [True, False]
    shutil.rmtree(installed / "home")
    (installed / "home").touch()
    assert run(installed) == (pytest.approx(math.log(2)), True)


def test_a_new_rule_is_one_file_and_one_line(installed):
    (installed / "onlinesvc/core/rules/leader.py").write_text(
        """
from typing import NamedTuple
import numpy as np
from onlinesvc.core.compiler import jitable
from onlinesvc.core.rules.rule import Rule
from onlinesvc.core.vectors import add, softmax

class State(NamedTuple):
    regret: np.ndarray

@jitable
def weights(state, prior):
    return softmax(state.regret, 1e-100, prior)

@jitable
def update(state, regrets, prior):
    add(state.regret, regrets)

RULE = Rule(lambda prior, loss: State(np.zeros_like(prior)), weights, update)
"""
    )
    program = """
import onlinesvc
from onlinesvc.core import catalog
from onlinesvc.core.rules import leader
catalog.RULES["leader"] = leader.RULE
pool = onlinesvc.local().create_pool("p", experts=["a", "b"], rule="leader")
pool.observe([1, 2], [[1, 5], [1, 5]], [2, 2], keys=["k", ""])
print(pool.predict(3, [7, 9]).value)
"""
    assert run(installed, program)[0] == 7


def test_the_compiled_exp_and_log_are_exact_to_rounding():
    exp, log = numba.njit(lambda x: elementary.exp(x)), numba.njit(lambda x: elementary.log(x))
    powers = np.append(np.random.default_rng(0).uniform(-690, 690, 2000), [0, 1e-20, -1e-9])
    np.testing.assert_allclose([exp(x) for x in powers], np.exp(powers), rtol=1e-15)
    values = np.append(np.exp(powers), [1, 1 - 1e-12, 0.7071, 1.4142])
    np.testing.assert_allclose([log(x) for x in values], np.log(values), rtol=1e-15)
    assert (exp(0.0), log(1.0)) == (1, 0)
