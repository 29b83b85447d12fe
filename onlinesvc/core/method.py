"""A method is all that a pool of numbers or classes does with one event, its key included."""

from collections.abc import Callable
from typing import Any, NamedTuple

from onlinesvc.core.compiler import jitable
from onlinesvc.core.losses import Loss
from onlinesvc.core.types import Floats
from onlinesvc.core.vectors import dot

SCRATCH = 5  # rows of `Event.scratch`


class Event(NamedTuple):
    """One event. The loop fills the same arrays again for the next."""

    advice: Floats  # (options, experts): 0 where asleep. A number is one option
    awake: Floats  # (experts,): 1 or 0
    prior: Floats  # (experts,)
    awake_prior: Floats  # (experts,): 0 where asleep
    losses: Floats  # (experts,): when it is learned; meaningless where asleep
    scratch: Floats  # (SCRATCH, experts): for any use
    loss: Loss
    votes: bool


class Answer(NamedTuple):
    """One event's row of `Served`."""

    prediction: Floats
    weights: Floats
    parts: Floats


@jitable
def _keep_parts(keyed: bool, answer: Answer) -> None:
    pass


class Method(NamedTuple):
    """`serve` and `learn` are `jitable`. An event that has no key comes with a blank one."""

    name: str  # of its compiled loop
    start: Callable[..., tuple[Any, Any]]  # (prior, loss, **params): a pool and a key
    parts_width: Callable[[int], int]  # for so many options
    serve: Callable[..., None]  # (pool, key, keyed, event, answer)
    learn: Callable[..., None]  # (pool, key, keyed, event, answer, outcome, importance)
    guarantees: Callable[..., Any]  # (pool, evidence): the bound or why not, and the certificate
    # As `Rule.admit`, for the pool and for keys.
    admit: Callable[[Any, Floats, int], None] = lambda pool, prior, first: None
    admit_keys: Callable[[Any, Floats, int], None] = lambda keys, prior, first: None
    correction: Callable[[Any, Any], float] = lambda pool, key: 0.0  # the key may be None
    holds_newcomers: bool = True  # see `newcomers.py`
    # (keyed, answer), `jitable`: the prediction was changed after `serve`.
    amend: Callable[..., None] = _keep_parts


@jitable
def mix(event: Event, weights: Floats, prediction: Floats) -> None:
    """Write the weighted advice. Shares of a vote are rounded, so that a tie is a tie."""
    for option in range(len(prediction)):
        mixed = dot(weights, event.advice[option])
        prediction[option] = round(mixed * 1e12) / 1e12 if event.votes else mixed
