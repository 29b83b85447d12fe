"""Changing a live pool's settings, and taking long-retired experts out of its state."""

from onlinesvc.engine import configuring, detectors, dropped
from onlinesvc.engine.codec import encode
from onlinesvc.engine.hosted import snapshot_name
from onlinesvc.engine.plan import plan_of
from onlinesvc.engine.pool import Pool
from onlinesvc.engine.settings import Config, Settings, Update


def update(pool: Pool, changes: Update) -> Settings:
    before, config = pool.plan, configuring.amend(pool.plan, changes)
    if config != before.config:
        reconfigure(pool, config)
        wait = config.settings.wait
        sooner = wait and not 0 < before.settings.wait <= wait
        pool.records.frees_room |= bool(pool.plan.memory < before.memory or sooner)
    return config.settings


def reconfigure(pool: Pool, config: Config) -> None:
    before, after, records = pool.plan, plan_of(stored := encode(config)), pool.records
    if gone := set(before.columns) - set(after.columns):
        summary = pool.summary()
        figures = zip(before.columns, summary.counts, summary.losses, summary.regrets, strict=True)
        final = {number: dropped.Figures(*rest) for number, *rest in figures if number in gone}
        records.put({dropped.RECORD: encode(dropped.read(before, records) | final)})
        detectors.drop(before, records, gone)
    learners = [{plan.columns[at] for at in plan.learners} for plan in (before, after)]
    records.put({snapshot_name(number): b"" for number in learners[0] - learners[1]})
    records.put({"settings": stored})
    pool.adopt(after)
    pool.keep(pool.state)
