"""What nearly every transaction changes: a pool's counts and cursors."""

import secrets

from msgspec import Struct, field

from onlinesvc.core.types import Delays

_STALE = 8  # entries in `Past.stale`


class Counts(Struct, omit_defaults=True):
    """As in service.proto."""

    predicted: int = 0
    pending: int = 0
    held: int = 0
    resolved: int = 0
    expired: int = 0
    duplicates: int = 0
    conflicts: int = 0
    late: int = 0
    waiting: int = 0
    dropped: int = 0
    keys: int = 0
    unsure: int = 0
    asked: int = 0
    revised: int = 0
    retracted: int = 0
    unrecorded: int = 0
    invalid: int = 0


class Span(Struct, omit_defaults=True):
    first: int = 0
    next: int = 0
    time: float = 0.0  # no later than that of `first`


class Steering(Struct, omit_defaults=True):
    """What holds the review queue to its budget."""

    spread: float = 0.0  # fading sum of the experts' disagreement
    events: float = 0.0  # fading count
    credit: float = 0.0  # labels allowed and not asked for


class Failures(Struct):
    count: int = 0
    last: str = ""
    time: float = 0.0  # of the last
    failing: bool = False  # it has had no success since


class Pace(Struct, array_like=True):
    """How one kind of input has been arriving."""

    count: int = 0  # of its events
    arrivals: int = 0  # commits that brought some
    first: float = 0.0
    last: float = 0.0
    pause: float = 0.0  # the longest between two arrivals, fading


class Feeds(Struct, array_like=True):
    predictions: Pace = field(default_factory=Pace)
    outcomes: Pace = field(default_factory=Pace)
    lost: int = 0  # outcomes that were late, invalid or unmatched
    # Fading counts of those, and of all outcomes, as of `time`.
    lost_lately: float = 0.0
    sent_lately: float = 0.0
    time: float = 0.0


class Moment(Struct, array_like=True):
    """Where a pool stood between two batches."""

    predicted: int = 0
    learned: int = 0
    page: int = 1  # the next of tickets
    ended: int = 0  # the next position in the queue of ended events


class Stale(Struct, array_like=True):
    """Since a correction, the state is wrong from the learned event of this rank on."""

    correction: int
    rank: int


class Past(Struct, omit_defaults=True):
    """The checkpoints, and what is to be learned again."""

    oldest: int = 0
    newest: int = -1
    start: Moment = field(default_factory=Moment)  # the oldest one's
    second_ended: int = 0  # of the next one's moment
    progress: int = 0  # events predicted plus events learned, at the newest
    undo: int = 0  # records in its undo log
    keys_since: int = -1  # a key that was last saved in an earlier segment had another rule
    discarded: int = 0  # position in the queue of ended events, before which pages have let go
    amended: int = 0  # no page from here on has amendments
    founders: int = 0  # experts below this number have been given a history
    late_advice: bool = False  # some shadow's advice came after its event was served
    revised: bool = False  # some page has revisions
    revised_at: float = 0.0
    corrections: int = 0
    relearned: int = 0  # so many of them
    stale: list[Stale] = []  # rising in both fields
    lineage: int = 0  # random; a pass of relearning is void once it has changed

    @property
    def has_later_advice(self) -> bool:
        return self.late_advice or self.founders > 0

    def spoil(self, rank: int) -> None:
        if not self.stale:
            self.lineage = secrets.randbits(63)
        self.corrections += 1
        earlier = [one for one in self.stale if one.rank < rank]
        if len(earlier) == _STALE:
            rank = earlier.pop().rank
        self.stale = [*earlier, Stale(self.corrections, rank)]


class IndexHead(Struct, array_like=True):
    log: Span = field(default_factory=Span)  # positions in its queue
    checksum: int = 0  # of the log
    sealed: int = 0  # entries in runs
    runs_hash: int = 0  # of their list
    slack: int = 0  # spent entries that are put up with, since the oldest runs have been live


class EditsHead(Struct, array_like=True):
    log: Span = field(default_factory=Span)  # positions in its queue
    checksum: int = 0  # of all that has ever been in it


class Head(Struct):
    counts: Counts = field(default_factory=Counts)
    total_delay: float = 0.0
    longest_delay: float = 0.0
    clock: float = 0.0  # the latest time in a page: times rise from page to page
    # Pages that have yet to be checked for expiry.
    tickets: Span = field(default_factory=lambda: Span(1, 1))
    waiting: Span = field(default_factory=lambda: Span(1, 1))
    oldest_page: int = 1  # all pages of tickets before it are gone
    forgotten_page: int = 0  # no later one has a forgotten event
    index: IndexHead = field(default_factory=IndexHead)
    edits: EditsHead = field(default_factory=EditsHead)
    remembered: Span = field(default_factory=Span)  # positions in the queue of ended events
    asked: Span = field(default_factory=Span)  # positions in the review queue
    history: Span = field(default_factory=Span)  # points; `time` is the newest one's
    resolved_at_last_point: int = 0
    steering: Steering = field(default_factory=Steering)
    failures: dict[int, Failures] = {}  # of hosted experts, by number
    # Learned events that were not "unsure", and those that were right, by importance.
    answered: float = 0.0
    right: float = 0.0
    # For each class that has been seen, by number: its outcomes, and by importance those, the
    # times that it was the label, and the times that it rightly was.
    classes: dict[int, tuple[float, float, float, float]] = {}
    advised: float = 0.0  # when the latest event was served
    paused: bool = False  # some expert was asleep then
    feature_bytes: int = 0  # the most that a batch has kept for each of its events
    timed: bool = False  # some event has said what time it is for
    observed: int = 0  # rows of history
    pieces: int = 1  # records that hold the pool's state
    layouts: dict[str, int] = {}  # for each kind of record, the one that was stored last
    past: Past = field(default_factory=Past)
    feeds: Feeds = field(default_factory=Feeds)

    def moment(self) -> Moment:
        counts = self.counts
        return Moment(counts.predicted, counts.resolved, self.tickets.next, self.remembered.next)

    def delays(self) -> Delays:
        return Delays(self.total_delay, self.longest_delay, self.counts.pending + self.counts.held)
