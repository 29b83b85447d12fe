"""`auto` for numbers: a small regression chooses among a few blends and a few corrections.

Its features are what was known when each event was served, so it learns what helps under the
delays that the pool really has. Each is in units of the event's scale, so series of any size
share it. Events with no key are one series. Read `state`, `serving` and `learning` first.

>>> import onlinesvc
>>> history = {"a": [10] * 40, "b": [20] * 40, "outcome": [8] * 40}
>>> onlinesvc.replay(history).predictions[[0, -1]].round()
array([15.,  8.])
"""

from onlinesvc.core.auto import learning, serving, state
from onlinesvc.core.method import Method
from onlinesvc.core.rules.ml_poly import RULE as RULE
from onlinesvc.core.rules.rule import UNPROVEN

METHOD = Method(
    "auto-numbers",
    state.start,
    lambda options: state.PARTS,
    serving.serve,
    learning.learn,
    lambda pool, evidence: (UNPROVEN, None),
    correction=serving.correction,
)
