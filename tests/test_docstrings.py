"""The `>>>` examples in the source run, and every rule has one."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

from onlinesvc.core import catalog

ROOT = Path(__file__).parent.parent
MODULES = [
    ".".join(file.relative_to(ROOT).with_suffix("").parts)
    for file in sorted(ROOT.glob("onlinesvc/**/*.py"))
    if ">>> " in file.read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_run(name):
    failed, tried = doctest.testmod(import_module(name))
    assert tried > failed == 0


def test_every_rule_has_an_example():
    modules = [
        m.__name__ for m in vars(catalog).values() if hasattr(m, "RULE") or hasattr(m, "HALVING")
    ]
    assert len(modules) >= 14
    assert set(modules) <= set(MODULES)
