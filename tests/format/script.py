"""The events that the stored fixtures hold, and what is asked of them afterwards.

Inputs are ratios of small integers, so they have the same bits on every processor.
"""

import base64

import numpy as np

CLASSES, ARMS = ["no", "yes"], ["x", "y"]
BLANK = base64.b64decode(  # a black PNG
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAAAAABWESUoAAAAEklEQVR4nGNg"
    "GAWjYBSMAuwAAAQgAAGGsz1EAAAAAElFTkSuQmCC"
)
REMOTE_HOST = "http://models.invalid"  # no server that opens a fixture is allowed to call it


def events(pool, ids):
    """The arguments of a prediction, and the outcomes. Each depends only on its id."""
    n = np.array(ids)
    a, b = (n * 7 % 10 + 1) / 12, (n * 3 % 7 + 1) / 9
    given = {"keys": [["", "north", "south"][id_ % 3] for id_ in ids]}
    if pool.experts:
        given["advice"] = {"a": a, "b": b}
    if pool.experts and pool.arms:
        given["advice"] = {"a": [{"x": p, "y": 1 - p} for p in a], "b": ["y"] * len(n)}
    if pool.settings.quantiles:
        given["advice"] = {"a": a[:, None] * [0.5, 1, 2], "b": b[:, None] * [0.75, 1, 1.25]}
    if pool.name in ("hosted", "hosted-numbers", "review", "features", "wide"):
        given["features"] = {"x": a - b, "y": b}
    if pool.name == "hosted":
        given["features"]["image"] = [BLANK] * len(n)
    if pool.name == "features":
        given["features"]["country"] = [["fr", "de", None][id_ % 3] for id_ in ids]
        given["features"]["embedding"] = ((n[:, None] + range(16)) % 5 / 4).astype(np.float32)
        given["advice"]["b"] = [{"x": p, "y": 0.5} for p in b]
        given |= {"current": ["x"] * len(n), "eligible": ARMS}
    if pool.name == "targets":
        given |= {"at": n // 6, "horizons": 1 + n % 2}
    return given, np.where(a > 0.5, "yes", "no") if pool.classes else (2 * a + b) / 3


def serve(pool, ids):
    given, _ = events(pool, ids)
    if pool.arms:
        choices = pool.choose_many(ids, **given)
        arms = [arm.name for arm in pool.settings.arms]
        return [*map(arms.index, choices.arms), *choices.probabilities.tolist()]
    served = pool.predict_many(ids, **given)
    assert set(served[0].failed) <= {"remote"}
    return (served.probabilities[:, 1] if pool.classes else served.values).tolist()


def answer(pool, ids):
    return pool.feedback_many(ids, events(pool, ids)[1]).statuses


def scripted(svc):
    """The pools that hold these events."""
    return [svc.pool(name) for name in sorted(set(svc.list_pools()) - {"source", "spellings"})]


def carry_on(svc):
    """Numbers that depend on all that each pool of format 1 has stored."""
    answers = {"source": [svc.pool("source").position("file")[0]]}
    for pool in scripted(svc):
        pool.settle()
        found = serve(pool, [0, 22])  # retries
        found += answer(pool, [0, 1, 21, 22, 23])
        found += [int(event.id) for event in pool.review()]
        pool.settle()
        found += serve(pool, range(30, 34))  # the first has an outcome waiting
        stats = pool.stats()
        found += [stats.resolved, stats.held, *pool.stats("north").weights.values()]
        answers[pool.name] = found
    return answers
