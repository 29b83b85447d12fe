"""The states of format 1, which had no names: their parts in order, and what each has become."""

import numpy as np

from onlinesvc.core.forms import split
from onlinesvc.core.types import Floats, Shape
from onlinesvc.engine.layouts import StateLayout
from onlinesvc.engine.migrations import auto
from onlinesvc.engine.settings import Settings

Sizes = dict[str, int]
Parts = dict[str, Floats]


def converted(
    settings: Settings, shape: Shape, rows: Floats, of_keys: bool
) -> tuple[StateLayout, Floats]:
    """Parts that the result lacks, such as a rule's parameters, start blank when it is read."""
    parts = (_bandit if settings.arms else _forecaster)(settings, shape, rows, of_keys)
    sizes = [(name, part.shape[1]) for name, part in parts.items()]
    return StateLayout(list(range(shape.experts)), shape.options, sizes), np.hstack(
        [*parts.values()]
    )


def figures(parts: Parts) -> tuple[Floats, Floats, Floats]:
    """Each expert's count, mean loss and regret, from converted states."""
    with np.errstate(invalid="ignore"):
        if "tally.counts" in parts:
            counts, losses = parts["tally.counts"], parts["tally.losses"]
            return counts, losses / counts, parts["tally.charged"] - losses
        counts, values = (
            parts["tally.awake"],
            parts["tally.backed_rewards"] / parts["tally.backing"],
        )
    return counts, 1 - values, np.nan_to_num(counts * values - parts["tally.awake_rewards"])


def _bandit(settings: Settings, shape: Shape, rows: Floats, of_keys: bool) -> Parts:
    experts, arms = shape
    rule = {"score": experts or arms, "learned": 1}
    if settings.rule == "auto":
        rule = dict.fromkeys(("pulls", "rewards", "recent_pulls", "recent_rewards"), arms)
    tally = dict.fromkeys(("pulls", "rewards"), arms)
    tally |= dict.fromkeys(("awake", "awake_rewards", "backing", "backed_rewards"), experts)
    flags = {} if of_keys else dict.fromkeys(("restricted", "grown", "keyed"), 1)
    parts = split(rows, _under("rule", rule) | _under("tally", tally) | flags)
    if not of_keys:
        since = "rule" if settings.rule == "auto" else "tally"  # only `auto` noticed a change
        parts |= {f"lately.{name}": parts[f"{since}.{name}"] for name in ("pulls", "rewards")}
        rewards, pulls = (parts[f"tally.{name}"].sum(axis=1) for name in ("rewards", "pulls"))
        parts["recent"] = (rewards / np.maximum(pulls, 1))[:, None]
    return parts


def _forecaster(settings: Settings, shape: Shape, rows: Floats, of_keys: bool) -> Parts:
    old = split(rows, (_key_sizes if of_keys else _pool_sizes)(settings, shape))
    new = {f"tally.{name}": old[f"tally.{name}"] for name in ("counts", "losses", "charged")}
    new["tally.events"], new["tally.loss"] = np.hsplit(old["tally.pool"], 2)
    if not of_keys:
        new |= {"prior": old["prior"], "linear_regret": old["tangents"]}
        new["keyed"], new["weighted"] = np.hsplit(old["uneven"], 2)
    if settings.rule == "auto" and not shape.options:
        return new | (auto.key_parts if of_keys else auto.pool_parts)(old, settings.loss)
    prefix = "own." if of_keys else "blend."
    rule = {
        name.removeprefix(prefix): part for name, part in old.items() if name.startswith(prefix)
    }
    if "largest" in rule:  # ML-Poly's squares included it
        rule["squares"] = np.maximum(rule["squares"] - rule["largest"], 0)
        rule["largest"] = np.maximum(rule["largest"], 1e-300)
    for name in ("regret", "squares") if "seen" in rule else ():
        rule[f"long.{name}"], rule[f"short.{name}"] = np.hsplit(rule.pop(f"bank.{name}"), 2)
    new |= {f"method.rule.{name}": part for name, part in rule.items()}
    if not of_keys:
        return new | {"method.scores": old["shared"], "method.sizes": old["sizes"]}
    for at, name in enumerate(() if shape.options else ("events", "mean", "peak")):
        new[f"method.scale.{name}"] = old["gauge"][:, [at]]
    return new | {"method.scores": old["record"]}


def _pool_sizes(settings: Settings, shape: Shape) -> Sizes:
    experts, blend = shape.experts, _rule_sizes(settings, shape.experts)
    if settings.rule == "auto":
        blend = _under("bank", _regrets(2 * experts)) | _under(
            "top", _regrets(3 if shape.options else 9)
        )
        if not shape.options:
            blend |= _under("trackers", _trackers(settings, 4))
        if settings.loss.startswith("pinball"):
            blend |= _under("coverage", _trackers(settings, 1))
        blend["seen"] = 1
    rest = {"tangents": experts, "gauge": 0 if shape.options else 4}
    rest |= {"shared": _scores(settings, shape), "sizes": 2, "uneven": 2}
    return {"prior": experts} | _under("blend", blend) | _tally(experts) | rest


def _key_sizes(settings: Settings, shape: Shape) -> Sizes:
    sizes = {"gauge": 0 if shape.options else 4} | _under(
        "own", _rule_sizes(settings, shape.experts)
    )
    if settings.rule == "auto" and not shape.options:
        sizes |= _under("trackers", _trackers(settings, 2))
    return sizes | {"record": _scores(settings, shape)} | _tally(shape.experts)


def _rule_sizes(settings: Settings, experts: int) -> Sizes:
    if settings.rule in ("auto", "boa", "ml-poly"):
        return _regrets(experts) | ({"largest": 1} if settings.rule == "ml-poly" else {})
    if settings.rule == "fixed-share":
        return {"weights": experts, "gap": 1, "events": 1, "spread": 1}
    self_tuned = settings.rule == "hedge" and not settings.params
    return {"regret": experts, "temperature": 1, "gap" if self_tuned else "spread": 1}


def _regrets(count: int) -> Sizes:
    return {"regret": count, "squares": count}


def _trackers(settings: Settings, count: int) -> Sizes:
    gaps = 0 if settings.loss == "square" else count
    return {"counts": count, "sums": count, "gaps": gaps, "negatives": 1, "limit": 1}


def _scores(settings: Settings, shape: Shape) -> int:
    return 5 if settings.rule == "auto" and not shape.options else 3


def _tally(experts: int) -> Sizes:
    return _under("tally", {"pool": 2} | dict.fromkeys(("counts", "losses", "charged"), experts))


def _under(prefix: str, sizes: Sizes) -> Sizes:
    return {f"{prefix}.{name}": size for name, size in sizes.items()}
