"""Whether predictions and outcomes still arrive as they used to, and whether outcomes are lost.

Pools are fed every millisecond or once a week, so each is judged by its own pauses.
"""

import math

from onlinesvc.engine.head import Counts, Feeds, Pace
from onlinesvc.engine.plan import Plan
from onlinesvc.engine.pool import Pool

# A feed is judged once it has had so many arrivals, over so long. A load or two are no feed.
ARRIVALS, RUNNING_SECONDS = 10, 3600.0
# It is quiet after so many times its longest pause, and no sooner than this.
PAUSES, QUIET_SECONDS = 3, 300.0
_PAUSE_HALF_LIFE = 7 * 86_400.0  # so that a weekend is remembered, and an outage forgotten
_LATELY_SECONDS = 600.0


def starting(counts: Counts, plan: Plan) -> Feeds:
    """For a pool with a past of which only the counts are known."""
    taken, lost = _outcomes(counts, plan)
    return Feeds(Pace(counts.predicted), Pace(taken + lost), lost)


def note(pool: Pool) -> None:
    """At the end of a transaction."""
    feeds, now, (taken, lost) = pool.head.feeds, pool.now, _outcomes(pool.counts, pool.plan)
    _arrive(feeds.predictions, pool.counts.predicted, now)
    if (sent := taken + lost - feeds.outcomes.count) or lost != feeds.lost:
        lost_lately, sent_lately = lately(feeds, now)
        feeds.lost_lately = max(0.0, lost_lately + lost - feeds.lost)
        feeds.lost, feeds.sent_lately, feeds.time = lost, sent_lately + max(0, sent), now
        _arrive(feeds.outcomes, taken + lost, now)


def lately(feeds: Feeds, now: float) -> tuple[float, float]:
    """How many outcomes were lost in about the last ten minutes, and how many were sent."""
    kept = math.exp(min(0.0, feeds.time - now) / _LATELY_SECONDS)
    return kept * feeds.lost_lately, kept * feeds.sent_lately


def is_quiet(pace: Pace, now: float) -> bool:
    patience = PAUSES * pace.pause
    judged = pace.arrivals >= ARRIVALS and pace.last - pace.first >= max(RUNNING_SECONDS, patience)
    return judged and now - pace.last > max(QUIET_SECONDS, patience)


def _outcomes(counts: Counts, plan: Plan) -> tuple[int, int]:
    """Those that joined an event, and those that were late, invalid or are unmatched."""
    silences = 0 if plan.silence is None else counts.expired
    lost = counts.late + counts.invalid + counts.waiting + counts.dropped
    return counts.resolved + counts.held - silences, lost


def _arrive(pace: Pace, count: int, now: float) -> None:
    if count > pace.count:
        if pace.arrivals:
            pause = max(0.0, now - pace.last)
            pace.pause = max(pause, pace.pause * 0.5 ** (pause / _PAUSE_HALF_LIFE))
        pace.first, pace.last = min(pace.first or now, now), now
        pace.arrivals += 1
    pace.count = count
