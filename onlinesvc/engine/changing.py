"""Changing a live pool's settings, and its state with them."""

from onlinesvc.engine import checkpoints, configuring, detectors, dropped, journal, pauses
from onlinesvc.engine.codec import encode
from onlinesvc.engine.plan import plan_of
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.settings import Config, Settings, Update
from onlinesvc.errors import Refused


def update(pool: Pool, changes: Update) -> Settings:
    before, config = pool.plan, configuring.amend(pool.plan, changes)
    if config != before.config:
        wait = config.settings.wait
        sooner = wait and not 0 < before.settings.wait <= wait
        if sooner and before.silence is not None and pool.counts.pending and not changes.confirm:
            raise Refused(
                f"wait: {pool.counts.pending:,} events are pending, and each would be learned as "
                f"unanswered once it is {wait:g} s old, not {before.settings.wait:g}. If you mean "
                "that, add confirm=True (--confirm)"
            )
        reconfigure(pool, config)
        if config.wanted and config.wanted != before.config.wanted:
            pool.head.past.spoil(0)
        if pool.plan.memory < before.memory:
            pool.limit_past(2 * max(pool.plan.memory, checkpoints.SHORTEST))
        pool.records.frees_room |= bool(pool.plan.memory < before.memory or sooner)
    return config.shown()


def reconfigure(pool: Pool, config: Config) -> None:
    before, after, records = pool.plan, plan_of(stored := encode(config)), pool.records
    dropped.keep(records, before, after, pool.summary)
    if gone := set(before.columns) - set(after.columns):
        detectors.drop(before, records, gone)
    learned, learning = ({plan.columns[at] for at in plan.learners} for plan in (before, after))
    for number in learned - learning:
        journal.drop(records, number)
    pauses.regroup(records, pool.head, before, after)
    records.put({"settings": stored})
    pool.adopt(after)
    pool.keep(pool.state)
    changed = before.state != after.state or before.learner.settings != after.learner.settings
    if changed or pool.head.past.newest < 0:
        pool.checkpoint()
