"""What must be done to a server's pools for them to match a file."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import structs, to_builtins

from onlinesvc import names
from onlinesvc.api.declared import Declared
from onlinesvc.api.messages import read
from onlinesvc.client.modes import run
from onlinesvc.client.pool import Pool
from onlinesvc.client.reports import Model
from onlinesvc.client.service import Client
from onlinesvc.embedded.client import local
from onlinesvc.engine.settings import Settings
from onlinesvc.engine.tasks import task_of
from onlinesvc.errors import InvalidInput, Refused, hint

_FIXED = ("classes", "quantiles", "unanswered", "reward_range", "seed")
_MEMBERS = ("experts", "models", "detectors", "prior", "caps", "arms")
_TOGETHER = (("rule", "params", "loss"), ("costs", "threshold"))  # one of them resets the others


@dataclass
class Step:
    """All that is done to one pool. It takes effect whole, or not at all."""

    title: str
    do: Callable[[], object]
    lines: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)  # what cannot be had back


def steps(client: Client, wanted: Mapping[str, Declared], prune: bool) -> list[Step]:
    """It changes nothing, and raises if any pool cannot be made to match."""
    present, found = set(client.list_pools()), []
    hosts = any(declared.models for declared in wanted.values())
    models = client.list_models() if hosts else []
    for name, declared in wanted.items():
        try:
            pool = client.pool(name) if name in present else None
            with _stand_in(name, declared) as scratch:
                complete = _completed(scratch, declared)
                _check_models(scratch, declared, models, pool.experts if pool else [])
            if pool is None:
                found.append(_creation(client, name, declared, complete))
            elif step := _update(pool, complete):
                found.append(step)
        except (InvalidInput, Refused) as error:
            raise type(error)(f"pool {names.quoted(name)}: {error}. Nothing was changed") from None
    pruned = sorted(present - wanted.keys()) if prune else []
    return found + [_deletion(client, name) for name in pruned]


@contextmanager
def _stand_in(name: str, declared: Declared) -> Iterator[Pool]:
    """A pool in memory with these settings, but no models, which are on the server."""
    arguments = declared.arguments()
    arguments["experts"] = list(arguments["experts"])
    with local(remote_hosts="") as scratch:
        yield scratch.create_pool(name, **arguments)


def _completed(scratch: Pool, declared: Declared) -> Declared:
    """With its defaults written out, as a server would."""
    complete = Declared.of(scratch.settings)
    sending = [name for name in complete.detectors if name not in declared.models]
    return structs.replace(complete, models=declared.models, detectors=sending)


def _means(given: str, reference: str) -> bool:
    return given in (reference, reference.partition("@")[0])


def _check_models(scratch: Pool, declared: Declared, models: list[Model], had: list[str]) -> None:
    """An expert that the pool has `had` keeps its version, so only a newcomer's must fit."""
    task = task_of(read(scratch.settings, Settings))
    for expert, given in declared.models.items():
        if not (versions := [model for model in models if _means(given, model.reference)]):
            known = [str(model) if "@" in given else str(model).split("@")[0] for model in models]
            guess = hint(given, known)
            raise InvalidInput(f"models: {names.quoted(given)} has not been pushed{guess}")
        newest = versions[-1]
        if expert not in had and (reason := task.refuses_model(newest.output, newest.classes)):
            raise InvalidInput(f"models: {names.quoted(newest.reference)} {reason}")


def _shown(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def _creation(client: Client, name: str, declared: Declared, complete: Declared) -> Step:
    lines = [f"{given} = {_shown(getattr(complete, given))}" for given in to_builtins(declared)]
    return Step(f"+ {name}", partial(client.create_pool, name, **declared.arguments()), lines)


def _deletion(client: Client, name: str) -> Step:
    stats = client.pool(name).stats()
    events = f"{stats.resolved:,} learned and {stats.pending + stats.held:,} pending events"
    return Step(f"- {name}", partial(client.delete_pool, name), [], [f"the pool, with {events}"])


def _update(pool: Pool, new: Declared) -> Step | None:
    old = Declared.of(pool.settings)
    _check_possible(old, new)
    _check_prior(pool, new)
    settings = (name for name in Declared.__struct_fields__ if name not in _MEMBERS)
    differing = [name for name in settings if getattr(old, name) != getattr(new, name)]
    lines = [f"{n}: {_shown(getattr(old, n))} -> {_shown(getattr(new, n))}" for n in differing]
    sent = {*differing, *(name for group in _TOGETHER if {*group} & {*differing} for name in group)}
    changes = {name: getattr(new, name) for name in sent} | _membership(old, new)
    if changes.get("costs"):
        del changes["threshold"]
    lines += map(_joining, changes["add_experts"])
    lines += [f"add arm {_shown(arm)}" for arm in changes["add_arms"]]
    lines += [f"retire {_shown(member)}" for member in changes["retire"]]
    lines += [
        f"cap of {_shown(name)}: {old.caps.get(name, 1):g} -> {cap:g}"
        for name, cap in changes["caps"].items()
    ]
    if not lines:
        return None
    losses = list(_losses(pool, old, new, changes))
    changes["confirm"] = bool(losses)
    _rehearse(pool.name, old, changes)
    return Step(f"~ {pool.name}", lambda: run(pool._update(**changes)), lines, losses)


def _rehearse(name: str, old: Declared, changes: Mapping[str, Any]) -> None:
    """Raise if the server would refuse them, although a new pool could have such settings."""
    joining = [expert | {"model": None} for expert in changes["add_experts"]]
    with _stand_in(name, old) as scratch:
        run(scratch._update(**{**changes, "add_experts": joining}))


def _joining(expert: Mapping[str, Any]) -> str:
    facts = [f"{n} {_shown(expert[n])}" for n in ("model", "cap") if expert[n] is not None]
    kind = "detector" if expert["detector"] else "expert"
    return f"add {kind} {_shown(expert['name'])}" + f", with {' and '.join(facts)}" * bool(facts)


def _membership(old: Declared, new: Declared) -> dict[str, Any]:
    had, kept = {*old.experts, *old.arms}, {*new.experts, *new.arms}
    caps = {name: new.caps.get(name, 1.0) for name in map(str, new.experts) if name in had}
    return {
        "add_experts": [
            {
                "name": name,
                "model": new.models.get(name),
                "detector": name in new.detectors,
                "cap": new.caps.get(name),
            }
            for name in map(str, new.experts)
            if name not in old.experts
        ],
        "add_arms": [arm for arm in new.arms if arm not in old.arms],
        "retire": [name for name in (*old.experts, *old.arms) if name not in kept],
        "caps": {name: cap for name, cap in caps.items() if cap != old.caps.get(name, 1)},
    }


def _check_possible(old: Declared, new: Declared) -> None:
    fixed = [*_FIXED, *["intervals"] * bool(old.intervals)]
    fixed += ["arms"] * (bool(old.arms) != bool(new.arms))
    fixed += ["experts"] * (not old.experts and old.rule != "auto")
    for name in fixed:
        if (before := getattr(old, name)) != (after := getattr(new, name)):
            raise Refused(
                f"{name} cannot change from {_shown(before)} to {_shown(after)}. Give the pool a "
                "new name, or delete it first"
            )
    for name in map(str, set(old.experts) & set(new.experts)):
        same_model = _means(new.models.get(name, ""), old.models.get(name, ""))
        if not same_model or (name in old.detectors) != (name in new.detectors):
            raise Refused(
                f"expert {names.quoted(name)} cannot become another model or kind. Give the new "
                "one a new name, so that it earns its weight beside the old"
            )


def _check_prior(pool: Pool, new: Declared) -> None:
    """An expert that joined later has none, so the file's for it is passed over."""
    experts = pool.settings.experts
    had = {expert.name: expert.prior for expert in experts if expert.prior and not expert.retired}
    if len(set(new.prior.values())) > 1 and not any(expert.prior for expert in experts):
        raise Refused("a prior cannot be given once the pool exists")
    for name, prior in had.items():
        if new.prior.get(name, prior) != prior:
            raise Refused(f"the prior of {names.quoted(name)} cannot change once the pool exists")


def _losses(pool: Pool, old: Declared, new: Declared, changes: Mapping[str, Any]) -> Iterator[str]:
    stats, memory = pool.stats(), new.memory or 0
    ended = stats.predicted - stats.pending - stats.held
    for member in changes["retire"]:
        yield f"what was learned of {_shown(member)}"
    if memory < min(old.memory or 0, ended):
        yield f"all but the last {memory:,} remembered events"
    if "rule" in changes and ended > memory:
        yield f"what was learned before the last {memory:,} events"
    if new.wait and not 0 < old.wait <= new.wait and stats.pending:
        yield f"the chance of an outcome after {new.wait:g} s, for {stats.pending:,} pending events"
