"""Tickets: what was known and served for each event, as rows of one structured array."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from experts.calibration import INPUTS
from onlinesvc import wire
from onlinesvc.core.learner import Bools, Events, Served, Shape
from onlinesvc.engine.batch import Batch
from onlinesvc.engine.plan import Plan
from onlinesvc.v1 import service_pb2 as pb

Tickets = NDArray[Any]


@lru_cache(maxsize=4096)
def ticket_type(plan: Plan, shape: Shape) -> np.dtype[Any]:
    """The row written while the pool had this shape."""
    predicted = {"regression": 1, "classification": shape.options, "bandit": 2}[plan.task]
    return np.dtype(
        [
            ("fingerprint", "<u8"),
            ("prediction", "<f8", (predicted,)),
            ("memo", "<f8", (plan.learner.memo_width,)),
            ("advice", "<f8", plan.advice_shape(shape)),
            ("inputs", "<f8", (sum(n < shape.experts for n in plan.detectors), INPUTS)),
            ("asked", "<f4"),  # the probability with which its label was asked for, or 0
            ("weights", "<f4", (shape.experts,)),
            ("experts", "<u2"),  # how many there were
            ("unsure", "?"),
            ("eligible", "u1", ((shape.options + 7) // 8 if plan.arms else 0,)),
        ],
        align=True,
    )


def issue(plan: Plan, batch: Batch, served: Served) -> Tickets:
    tickets = np.zeros(len(batch.ids), ticket_type(plan, plan.shape))
    tickets["fingerprint"] = batch.fingerprints
    tickets["prediction"], tickets["weights"], tickets["memo"] = served
    tickets["advice"], tickets["experts"] = batch.events.advice, plan.shape.experts
    if batch.events.eligible is not None:
        tickets["eligible"] = np.packbits(batch.events.eligible, axis=1)
    return tickets


def widen(plan: Plan, old: Tickets) -> Tickets:
    """Older tickets in today's shape: later experts are asleep, later arms not eligible."""
    tickets = np.zeros(len(old), ticket_type(plan, plan.shape))
    for field in old.dtype.names or ():
        tickets[field][tuple(map(slice, old[field].shape))] = old[field]
    advice = tickets["advice"]
    advice[:, old["advice"].shape[1] :] = np.nan
    advice[asleep(tickets)] = tickets["inputs"][:, old["inputs"].shape[1] :] = np.nan
    return tickets


def unpack(plan: Plan, tickets: Tickets) -> tuple[Events, Served]:
    eligible = None
    if plan.arms:
        eligible = np.unpackbits(tickets["eligible"], axis=1, count=plan.shape.options).view(bool)
    served = Served(tickets["prediction"].copy(), tickets["weights"], tickets["memo"].copy())
    return Events(tickets["advice"].copy(), eligible), served


def asleep(tickets: Tickets) -> Bools:
    advice = tickets["advice"]
    absent: Bools = np.isnan(advice[..., 0] if advice.ndim == 3 else advice)
    return absent


def answer(plan: Plan, tickets: Tickets) -> pb.PredictResponse:
    """The reply is made from the tickets alone, so a retry gets the same one."""
    reply = pb.PredictResponse()
    prediction = tickets["prediction"]
    if plan.task == "regression":
        wire.fill(reply, "values", prediction)
    elif plan.task == "classification":
        reply.classes.extend(plan.pool.classes)
        wire.fill(reply, "probabilities", prediction)
        labels = plan.option_names[prediction.argmax(axis=1)]
        if (unsure := tickets["unsure"]).any():
            labels[unsure] = "unsure"
            wire.fill(reply, "unsure", unsure)
        wire.fill(reply, "labels", labels)
    else:
        wire.fill(reply, "probabilities", prediction[:, 1])
        wire.fill(reply, "labels", plan.option_names[prediction[:, 0].astype(np.intp)])
    if np.count_nonzero(tickets["asked"]):
        wire.fill(reply, "review", tickets["asked"] > 0)
    absent = asleep(tickets)[:, plan.serving]
    if absent.any():
        wire.fill(reply, "experts", plan.expert_names[plan.serving])
        wire.fill(reply, "asleep", absent)
    return reply
