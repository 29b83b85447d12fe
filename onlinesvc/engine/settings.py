"""Checking a pool's settings when it is created or changed."""

import math
import secrets

from onlinesvc import limits, names
from onlinesvc.engine.plan import FORMAT, Plan, learner_of
from onlinesvc.errors import AlreadyExists, InvalidInput
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.stored_pb2 import Config

_SILENCE = (
    "a bandit pool must say what silence means. If only successes are reported (clicks, sales), "
    "give the reward of the rest and how many seconds to wait for one: unanswered=0, wait=600. "
    'If every decision gets a reward, and a missing one is just lost: unanswered="ignore"'
)


def configure(asked: pb.Pool) -> Config:
    """A new pool's configuration, with every default written out."""
    config = Config(format=FORMAT, pool=asked)
    pool = config.pool
    names.check("name", [pool.name])
    if pool.classes and pool.arms:
        raise InvalidInput("a pool has classes or arms, not both")
    if len(pool.classes) == 1:
        raise InvalidInput("classes: a pool needs at least two")
    if any(expert.retired for expert in pool.experts) or any(arm.retired for arm in pool.arms):
        raise InvalidInput("retired: a new pool has no retired experts or arms")
    names.check("classes", pool.classes)
    _check_prior(pool)
    _settle_rewards(pool)
    pool.rule = pool.rule or "auto"
    pool.loss = learner_of(pool).settings.loss
    if not pool.WhichOneof("unanswered"):
        if pool.arms:
            raise InvalidInput(f"unanswered: {_SILENCE}")
        pool.unanswered_ignore = True
    if pool.HasField("unanswered_ignore") and not pool.unanswered_ignore:
        raise InvalidInput("unanswered_ignore: set it to true, or give a value or a label")
    if not pool.HasField("max_pending"):
        pool.max_pending = 10_000_000
    if not pool.HasField("memory"):
        pool.memory = 1_000_000
    if not pool.HasField("deadline"):
        pool.deadline = 1.0
    _check_changeable(pool)
    silence = Plan(config).silence  # refuses one that is no outcome of this pool
    if silence is not None and pool.classes:
        pool.unanswered_label = pool.classes[int(silence)]
    elif silence is not None:
        pool.unanswered_value = silence
    config.original.CopyFrom(pool)
    config.entropy = pool.seed if pool.HasField("seed") else secrets.randbits(64)
    return config


def check_same(existing: Config, asked: pb.Pool) -> None:
    """Creating a pool again is fine with its first settings, or its present ones."""
    present = pb.Pool()
    present.CopyFrom(existing.pool)
    for members in (present.experts, present.arms):
        for position in reversed(range(len(members))):
            if members[position].retired:
                del members[position]
    if asked in (existing.original, present):
        return
    differ = [
        field.name
        for field in asked.DESCRIPTOR.fields
        if getattr(asked, field.name) != getattr(present, field.name)
    ]
    raise AlreadyExists(
        f"pool {names.quoted(asked.name)} exists with other settings "
        f"({', '.join(differ) or 'unanswered or seed'}): change it, delete it, or use another name"
    )


def pin_as_before(asked: pb.Pool, existing: Config) -> list[pb.Expert]:
    """When a pool is created again, a model's name means the version that its expert was given.

    Returns the experts that this does not settle.
    """
    rest = []
    for expert in asked.experts:
        for known in (*existing.original.experts, *existing.pool.experts):
            if known.name == expert.name and expert.model in (
                known.model,
                known.model.partition("@")[0],
            ):
                if expert.model:
                    expert.model, expert.learns, expert.detector = (
                        known.model,
                        known.learns,
                        known.detector,
                    )
                break
        else:
            rest.append(expert)
    return rest


def amend(plan: Plan, request: pb.UpdatePoolRequest) -> Config:
    config = Config()
    config.CopyFrom(plan.config)
    pool = config.pool
    for name in request.retire:
        if name not in plan.experts and name not in plan.arms:
            kind = "arm" if pool.arms else "expert"
            raise InvalidInput(
                f"retire: {names.unknown(kind, name, plan.experts | plan.arms, pool.name)}"
            )
        if name in plan.experts:
            pool.experts[plan.experts[name]].retired = True
        if name in plan.arms:
            pool.arms[plan.arms[name]].retired = True
    _add_experts(pool, request)
    if request.add_arms and not pool.arms:
        raise InvalidInput(f"add_arms: pool {names.quoted(pool.name)} is not a bandit")
    present = {arm.name for arm in pool.arms if not arm.retired}
    pool.arms.extend(pb.Arm(name=name) for name in request.add_arms if name not in present)
    for setting in ("wait", "max_pending", "memory", "deadline", "confidence", "label_budget"):
        if request.HasField(setting):
            setattr(pool, setting, getattr(request, setting))
    _check_changeable(pool)
    return config


def _add_experts(pool: pb.Pool, request: pb.UpdatePoolRequest) -> None:
    if request.add_experts and not pool.experts:
        raise InvalidInput("add_experts: only a bandit with the rule exp4 has experts")
    present = {expert.name: expert for expert in pool.experts if not expert.retired}
    for expert in request.add_experts:
        if expert.HasField("prior") or expert.retired:
            raise InvalidInput("add_experts: an expert that joins later has no prior or retired")
        if (there := present.get(expert.name)) is None:
            pool.experts.append(expert)
        elif (there.model, there.detector) != (expert.model, expert.detector):
            raise AlreadyExists(
                f"expert {names.quoted(expert.name)} exists, and is another model or kind. Add the "
                "new one under a new name, so that it earns its weight beside the old"
            )


def host(expert: pb.Expert, model: pb.Model, pool: pb.Pool) -> None:
    """Pin an expert to a version of its model, if that fits the pool."""
    expert.model, expert.learns = model.reference, model.learns
    expert.detector = model.output == "score"
    where = f"expert {names.quoted(expert.name)}: model {names.quoted(model.reference)}"
    if pool.arms:
        raise InvalidInput(f"{where} cannot be hosted in a bandit pool; send its advice")
    if (model.output == "number") == bool(pool.classes):
        kind = "has classes" if pool.classes else "predicts numbers"
        raise InvalidInput(f"{where} gives {model.output!r}, and the pool {kind}")
    if not expert.detector and set(model.classes) - set(pool.classes):
        raise InvalidInput(
            f"{where} has the classes {model.classes[:20]}, and the pool {pool.classes[:20]}"
        )


def _check_prior(pool: pb.Pool) -> None:
    if any(expert.HasField("prior") for expert in pool.experts):
        for expert in pool.experts:
            if not 1e-100 <= expert.prior <= 1e100:
                raise InvalidInput(
                    f"prior: expert {names.quoted(expert.name)} needs a positive, finite one"
                )


def _settle_rewards(pool: pb.Pool) -> None:
    if not pool.arms:
        if pool.reward_range:
            raise InvalidInput("reward_range: only a bandit pool has one")
        return
    if not pool.reward_range:
        pool.reward_range.extend([0, 1])
    ends = pool.reward_range
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < math.inf:
        raise InvalidInput("reward_range: give two finite numbers, the lower first")


def _check_changeable(pool: pb.Pool) -> None:
    experts, options = len(pool.experts), len(pool.classes) + len(pool.arms)
    for what, count, limit in (
        ("experts", experts, limits.EXPERTS),
        ("classes or arms", options, limits.OPTIONS),
        ("experts times classes or arms", experts * options, limits.ADVICE),
    ):
        if count > limit:
            raise InvalidInput(f"{count:,} {what}, retired ones included; the limit is {limit:,}")
    for field, members in (("experts", pool.experts), ("arms", pool.arms)):
        active = [member.name for member in members if not member.retired]
        names.check(field, active)
        if not active and (members or (field == "experts" and not pool.arms)):
            raise InvalidInput(f"{field}: a pool needs at least one that is not retired")
    for expert in pool.experts:
        if expert.detector and len(pool.classes) != 2:
            raise InvalidInput(
                f"expert {names.quoted(expert.name)} is a detector, which needs a pool of two "
                "classes, with the one that it detects second"
            )
        if expert.learns and not expert.model:
            raise InvalidInput(f"learns: expert {names.quoted(expert.name)} is not hosted")
    if not 0 < pool.deadline <= 3600:
        raise InvalidInput("deadline: give a number of seconds above 0, and at most 3,600")
    if not 0 <= pool.confidence <= 1 or (pool.confidence and not pool.classes):
        raise InvalidInput("confidence: give a probability, in a pool of classes")
    if not (pool.label_budget == 0 or 1e-6 <= pool.label_budget <= 1) or (
        pool.label_budget and pool.arms
    ):
        raise InvalidInput("label_budget: give a share from 0 to 1, in a pool that is no bandit")
    if not 0 <= pool.wait <= 1e10:
        raise InvalidInput(f"wait: give a number of seconds from 0 to 1e10, not {pool.wait}")
    if not pool.unanswered_ignore and not pool.wait:
        raise InvalidInput("wait: say after how many seconds silence means `unanswered`")
    for setting in ("max_pending", "memory"):
        if not getattr(pool, setting):
            raise InvalidInput(f"{setting}: must be at least 1")
