"""Checking a pool's settings when it is created or changed."""

import secrets
from copy import deepcopy

from msgspec import structs

from onlinesvc import limits, names
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.settings import Arm, Config, Expert, Rule, Settings, Update
from onlinesvc.engine.tasks import task_of
from onlinesvc.errors import AlreadyExists, InvalidInput, Refused

RESTING = 4  # retired experts that stay in the state, for the events that they left pending
_CHANGEABLE = (
    "wait",
    "max_pending",
    "memory",
    "deadline",
    "confidence",
    "label_budget",
    "score_when_full",
    "follow",
)
_DEFAULTS = {"max_pending": 20_000_000, "memory": 1_000_000, "deadline": 1.0}


def configure(asked: Settings) -> Config:
    """A new pool's configuration, with every default written out."""
    pool = deepcopy(asked)
    names.check("name", [pool.name])
    task = task_of(pool)
    if any(expert.retired for expert in pool.experts) or any(arm.retired for arm in pool.arms):
        raise InvalidInput("retired: a new pool has no retired experts or arms")
    _check_prior(pool)
    for expert in pool.experts:
        _set_cap(expert, expert.cap)
    task.complete()
    pool.rule = pool.rule or "auto"
    pool.loss = task.learner.settings.loss
    if pool.unanswered_ignore is False:
        raise InvalidInput("unanswered_ignore: set it to true, or give a value or a label")
    if pool.unanswered_value is None and pool.unanswered_label is None:
        pool.unanswered_ignore = True
    for setting, default in _DEFAULTS.items():
        if getattr(pool, setting) is None:
            setattr(pool, setting, default)
    _check(pool)
    config = Config(pool, pool, secrets.randbits(64) if pool.seed is None else pool.seed)
    if (silence := Plan(config).silence) is not None:  # refuses one that is no outcome of this pool
        pool.unanswered_value, pool.unanswered_label = task.one_shown(silence)
    return config


def check_same(existing: Config, asked: Settings, any_max_pending: bool) -> None:
    """Creating a pool again is fine with its first settings, or its present ones."""
    present = structs.replace(
        existing.shown(),
        experts=[expert for expert in existing.settings.experts if not expert.retired],
        arms=[arm for arm in existing.settings.arms if not arm.retired],
    )
    if any_max_pending:  # its default is not the same in every release
        present.max_pending = existing.original.max_pending
        asked = structs.replace(asked, max_pending=present.max_pending)
    if asked in (existing.original, present):
        return
    differ = [
        field.replace("_ignore", "").replace("_value", "").replace("_label", "")
        for field in asked.__struct_fields__
        if getattr(asked, field) != getattr(present, field)
    ]
    raise AlreadyExists(
        f"pool {names.quoted(asked.name)} exists with other settings "
        f"({', '.join(dict.fromkeys(differ))}): change it, delete it, or use another name"
    )


def pin_as_before(asked: Settings, existing: Config) -> list[Expert]:
    """When a pool is created again, a model's name means the version that its expert was given.

    Returns the experts that are not pinned by this.
    """
    rest = []
    for expert in asked.experts:
        for known in (*existing.original.experts, *existing.settings.experts):
            versions = known.model, known.model.partition("@")[0]
            if known.name == expert.name and expert.model in versions:
                if expert.model:
                    expert.model, expert.learns = known.model, known.learns
                    expert.detector = known.detector
                break
        else:
            rest.append(expert)
    return rest


def amend(plan: Plan, update: Update) -> Config:
    """The configuration after a change. A new rule is only `wanted` so far."""
    _check_needs_auto(plan.config, update)
    pool = deepcopy(plan.settings)
    resting = plan.config.resting + _retire(pool, update.retire)
    _add_experts(pool, update.add_experts)
    serving = {one.name: number for number, one in enumerate(pool.experts) if not one.retired}
    for name, cap in update.caps.items():
        if name not in serving:
            raise InvalidInput(f"cap: {names.unknown('expert', name, serving, pool.name)}")
        _set_cap(pool.experts[serving[name]], cap)
    if update.costs or update.threshold is not None:
        pool.costs, pool.threshold = update.costs, update.threshold or 0.0
    if update.add_arms and not pool.arms:
        raise InvalidInput(f"add_arms: pool {names.quoted(pool.name)} is not a bandit")
    present = {arm.name for arm in pool.arms if not arm.retired}
    pool.arms += [Arm(name) for name in update.add_arms if name not in present]
    for setting in _CHANGEABLE:
        if (value := getattr(update, setting)) is not None:
            setattr(pool, setting, value)
    if update.intervals and pool.intervals not in ([], update.intervals):
        raise InvalidInput(f"intervals: the pool has {pool.intervals}, and they cannot change")
    pool.intervals = pool.intervals or update.intervals
    _check(pool)
    config = structs.replace(plan.config, settings=pool, resting=resting[-RESTING:])
    if update.add_arms and (config.slots or 0) > Plan(config).most_slots:
        raise InvalidInput(
            f"add_arms: {len(pool.arms):,} arms are too many for the pool's features"
        )
    if update.rule or update.params or update.loss:
        config.wanted = rule_after(config, update)
        if config.wanted == Rule(pool.rule, pool.params, pool.loss):
            config.wanted = None
    if config.wanted:
        _check_rule(config, config.wanted)
    return config


def rule_after(config: Config, update: Update) -> Rule:
    """A rule that is named starts from its default parameters."""
    now = config.shown()
    params = update.params if update.rule else now.params | update.params
    rule = Rule(update.rule or now.rule, params, update.loss or now.loss)
    return structs.replace(rule, loss=_check_rule(config, rule).learner.settings.loss)


def _check_rule(config: Config, rule: Rule) -> Plan:
    if config.settings.arms and config.settings.experts and rule.rule != config.settings.rule:
        raise InvalidInput(f'rule: the advice of its experts is for "{config.settings.rule}"')
    plan = Plan(config.under(rule))
    plan.learner.start(plan.shape)
    return plan


def _check_needs_auto(config: Config, update: Update) -> None:
    """A bandit's first experts, and following wholly, need "auto" both now and from here on."""
    pool, coming = config.settings, update.rule or config.shown().rule
    first_experts = update.add_experts and not pool.experts
    if first_experts and coming != "auto":
        raise InvalidInput('add_experts: a bandit has experts only under "auto" or "exp4"')
    if pool.arms and coming == "auto" != pool.rule and (first_experts or update.follow == 1):
        raise Refused(
            f'{"add_experts" if first_experts else "follow"}: "{pool.rule}" serves until "auto" '
            "has learned the pool's past. Change the rule, wait for `settle`, and then do this"
        )


def _retire(pool: Settings, retiring: list[str]) -> list[int]:
    """Returns the numbers of the experts that the state should keep for a while."""
    experts = {expert.name: number for number, expert in enumerate(pool.experts)}
    arms, resting = {arm.name: number for number, arm in enumerate(pool.arms)}, []
    for name in retiring:
        if name not in experts and name not in arms:
            kind = "arm" if arms else "expert"
            raise InvalidInput(f"retire: {names.unknown(kind, name, experts | arms, pool.name)}")
        if name in experts and not (expert := pool.experts[experts[name]]).retired:
            expert.retired = True
            if expert.cap is None:  # one with a cap has taught the rule nothing
                resting.append(experts[name])
        if name in arms:
            pool.arms[arms[name]].retired = True
    return resting


def _add_experts(pool: Settings, added: list[Expert]) -> None:
    present = {expert.name: expert for expert in pool.experts if not expert.retired}
    for expert in added:
        if expert.prior is not None or expert.retired:
            raise InvalidInput("add_experts: an expert that joins later has no prior or retired")
        if (there := present.get(expert.name)) is None:
            _set_cap(expert, expert.cap)
            pool.experts.append(expert)
        elif (there.model, there.detector) != (expert.model, expert.detector):
            raise AlreadyExists(
                f"expert {names.quoted(expert.name)} exists, and is another model or kind. Add the "
                "new one under a new name, so that it earns its weight beside the old"
            )


def _set_cap(expert: Expert, cap: float | None) -> None:
    if cap is not None and not 0 <= cap <= 1:
        name = names.quoted(expert.name)
        raise InvalidInput(f"cap: expert {name} needs a share from 0 to 1, not {cap}")
    expert.cap = None if cap == 1 else cap


def _check_prior(pool: Settings) -> None:
    if any(expert.prior is not None for expert in pool.experts):
        for expert in pool.experts:
            if not 1e-100 <= (expert.prior or 0) <= 1e100:
                raise InvalidInput(
                    f"prior: expert {names.quoted(expert.name)} needs a positive, finite one"
                )


def _check(pool: Settings) -> None:
    experts, options = len(pool.experts), len(pool.classes) + len(pool.arms) + len(pool.quantiles)
    for what, count, limit in (
        ("experts", experts, limits.EXPERTS),
        ("classes or arms", options, limits.OPTIONS),
        ("experts times classes or arms", experts * options, limits.ADVICE),
    ):
        if count > limit:
            raise InvalidInput(f"{count:,} {what}, retired ones included; the limit is {limit:,}")
    names.check("experts", [expert.name for expert in pool.experts if not expert.retired])
    task_of(pool).check()
    for expert in pool.experts:
        if expert.detector and len(pool.classes) != 2:
            raise InvalidInput(
                f"expert {names.quoted(expert.name)} is a detector, which needs a pool of two "
                "classes, with the one that it detects second"
            )
        if expert.learns and not expert.model:
            raise InvalidInput(f"learns: expert {names.quoted(expert.name)} is not hosted")
    if not 0 < (pool.deadline or 0) <= 3600:
        raise InvalidInput("deadline: give a number of seconds above 0, and at most 3,600")
    if not 0 <= pool.confidence <= 1 or (pool.confidence and not pool.classes):
        raise InvalidInput("confidence: give a probability, in a pool of classes")
    if (pool.costs or pool.threshold) and not pool.classes:
        raise InvalidInput("costs, threshold: only a pool of classes has them")
    if not 0 <= pool.follow <= 1 or (pool.follow and not pool.arms):
        raise InvalidInput("follow: give a share from 0 to 1, in a bandit pool")
    if not (pool.label_budget == 0 or 1e-6 <= pool.label_budget <= 1):
        raise InvalidInput("label_budget: give a share from 0 to 1, in a pool that is no bandit")
    if not 0 <= pool.wait <= 1e10:
        raise InvalidInput(f"wait: give a number of seconds from 0 to 1e10, not {pool.wait}")
    if not pool.unanswered_ignore and not pool.wait:
        raise InvalidInput("wait: say after how many seconds silence means `unanswered`")
    for setting in ("max_pending", "memory"):
        if not getattr(pool, setting):
            raise InvalidInput(f"{setting}: must be at least 1")
