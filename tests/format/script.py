"""The events that the stored fixtures hold, and what is asked of them afterwards."""

import base64

import numpy as np

CLASSES, ARMS = ["no", "yes"], ["x", "y"]
BLANK = base64.b64decode(  # a black PNG
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAAAAABWESUoAAAAEklEQVR4nGNg"
    "GAWjYBSMAuwAAAQgAAGGsz1EAAAAAElFTkSuQmCC"
)


def events(pool, ids):
    """The arguments of a prediction, and the outcomes. Each depends only on its id."""
    n = np.array(ids)
    a, b = (n * 7 % 10 + 1) / 12, (n * 3 % 7 + 1) / 9
    given = {"keys": [["", "north", "south"][id_ % 3] for id_ in ids]}
    if pool.experts:
        given["advice"] = {"a": a, "b": b}
        if pool.arms:
            given["advice"] = {"a": [{"x": p, "y": 1 - p} for p in a], "b": ["y"] * len(n)}
    if pool.name in ("hosted", "review"):
        given["features"] = {"x": a - b, "y": b}
        given["features"] |= {"image": [BLANK] * len(n)} if pool.name == "hosted" else {}
    return given, np.where(a > 0.5, "yes", "no") if pool.classes else (2 * a + b) / 3


def serve(pool, ids):
    given, _ = events(pool, ids)
    if pool.arms:
        choices = pool.choose_many(ids, **given)
        return [*map([*ARMS, "c"].index, choices.arms), *choices.probabilities.tolist()]
    served = pool.predict_many(ids, **given)
    assert not served[0].failed
    return (served.probabilities[:, 1] if pool.classes else served.values).tolist()


def carry_on(svc):
    """Numbers that depend on all that each pool has stored."""
    answers = {"source": [svc.pool("source").position("file")[0]]}
    for name in sorted(set(svc.list_pools()) - {"source"}):
        pool = svc.pool(name)
        found = serve(pool, [0, 22])  # retries
        ids = [0, 1, 21, 22, 23]
        found += pool.feedback_many(ids, events(pool, ids)[1]).statuses
        found += [int(event.id) for event in pool.review()]
        found += serve(pool, range(30, 34))  # the first has an outcome waiting
        stats = pool.stats()
        answers[name] = [*found, stats.resolved, stats.held, *pool.stats("north").weights.values()]
    return answers
