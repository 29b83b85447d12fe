"""Taking the features of new events into a bandit, whose state grows with new ones."""

from msgspec import structs

from onlinesvc import names
from onlinesvc.core.bandits.context import inputs
from onlinesvc.core.types import Events
from onlinesvc.engine import changing, vocabulary
from onlinesvc.engine.batch import Batch
from onlinesvc.engine.pool import Pool
from onlinesvc.errors import InvalidInput


def in_context(pool: Pool, batch: Batch) -> tuple[Events, int]:
    """A bandit's events with their features, and how many slots it has for those."""
    plan, features, late = pool.plan, batch.features, pool.counts.predicted > 0
    known, unplaced = vocabulary.extend(pool.records, features, batch.keys, plan.most_slots, late)
    if unplaced and plan.settings.rule == "auto":
        raise InvalidInput(
            f"features: no room for {names.quoted(unplaced[0])}. With {plan.shape.options:,} arms, "
            f"the limit is {plan.most_slots:,} numbers and categories"
        )
    if known.size > (plan.config.slots or 0):
        room, hosted = _room_for(known.size, plan.most_slots), pool.hosted
        changing.reconfigure(pool, structs.replace(plan.config, slots=room))
        pool.hosted = hosted  # its experts are the same, and it has their advice
    if not pool.plan.reads_features:
        return batch.events, known.size
    slots, values = vocabulary.slots_of(known, features, batch.keys)
    return batch.events._replace(slots=slots, values=values), known.size


def _room_for(size: int, most: int) -> int:
    """Slots are added some at a time, since each change of shape takes a checkpoint."""
    step = 4 if size <= inputs.NARROW else size // 8
    return min(-(-size // step) * step, most)
