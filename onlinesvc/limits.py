"""The limits on what a caller may send. docs/limits.md states them for users."""

NAME = 128  # characters in the name of a pool, expert, class, arm, feature or model
ID = 256  # characters in an id, a key or a source
EXPERTS = 10_000  # in a pool, counting the retired
OPTIONS = 10_000  # classes or arms in a pool, counting the retired
ADVICE = 1_000_000  # experts times options
EVENTS = 100_000  # in a request
CELLS = 4_000_000  # in a request: events times the numbers that the pool keeps for each
MESSAGE = 64 << 20  # bytes in a request or a reply
FEATURES = 10_000  # in a request
SLOTS = 8_192  # numbers and categories that a bandit learns from
CATEGORIES, CATEGORIES_OF_ONE = 1_024, 256  # with slots of their own: in all, and of one feature
REWARD_MODELS = 4_000_000  # numbers in a bandit's models of all its arms
MODEL = 512 << 20  # bytes
CHUNK = 1 << 20  # bytes of a model in a message, or a record
REVIEW = 1_000  # events in a reply
KEYS = 1_000_000  # in a pool
WAITING = 1_000_000  # outcomes without a prediction, in a pool
WAITING_SECONDS = 86_400.0


def events_per_request(experts: int, options: int) -> int:
    """How many events fit in one request to a pool of this size."""
    return min(EVENTS, CELLS // (max(experts, 1) * max(options, 1)))
