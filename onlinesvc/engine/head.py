"""What nearly every transaction changes: a pool's counts and cursors."""

from msgspec import Struct, field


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


class Head(Struct):
    counts: Counts = field(default_factory=Counts)
    total_delay: float = 0.0
    longest_delay: float = 0.0
    clock: float = 0.0  # the latest time in a page: times rise from page to page
    # Pages that have yet to be checked for expiry.
    tickets: Span = field(default_factory=lambda: Span(1, 1))
    waiting: Span = field(default_factory=lambda: Span(1, 1))
    oldest_page: int = 1  # all pages of tickets before it are gone
    remembered: Span = field(default_factory=Span)  # positions in the queue of ended events
    asked: Span = field(default_factory=Span)  # positions in the review queue
    history: Span = field(default_factory=Span)  # points; `time` is the newest one's
    resolved_at_last_point: int = 0
    steering: Steering = field(default_factory=Steering)
    failures: dict[int, Failures] = {}  # of hosted experts, by number
    # Learned events that were not "unsure", and those that were right, by importance.
    answered: float = 0.0
    right: float = 0.0
    feature_bytes: int = 0  # the most that a batch has kept for each of its events
    timed: bool = False  # some event has said what time it is for
    observed: int = 0  # rows of history
    layouts: dict[str, int] = {}  # for each kind of record, the one that was stored last
