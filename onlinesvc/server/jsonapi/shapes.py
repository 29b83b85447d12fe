"""What requests and answers hold. The OpenAPI description is made from these, docstrings too."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from onlinesvc import limits
from onlinesvc.api.declared import Count, Name


def _about(text: str, **bounds: Any) -> Meta:
    return Meta(description=text, **bounds)


Text = str | int | float  # 7 and "7" are the same
Id = Annotated[Text | None, _about("Unique in the pool. One is made if there is none.")]
Key = Annotated[Text | None, _about("The series.")]
At = Annotated[Text, _about("The time that a forecast is for, such as 2027-03-01.")]
Seconds = Annotated[float, Meta(le=1e11)]  # so that JavaScript's milliseconds are refused
Time = Annotated[str | Seconds, _about("ISO 8601 with a zone, or seconds since 1970.")]
Label = Annotated[str, Meta(max_length=limits.NAME)]
Outcome = Annotated[Label | int | float | bool | None, _about("A number, a class or a reward.")]
Revise = Annotated[bool | str, _about("Replace the outcome. A text also names the revision.")]
ByName = dict[str, float | None]
Status = Literal["APPLIED", "DUPLICATE", "CONFLICT", "WAITING", "LATE", "INVALID", "REVISED"]


class Request(Struct, forbid_unknown_fields=True, gc=False):
    pass


class Image(Request):
    """The bytes of an image file."""

    base64: bytes


Features = dict[str, int | float | bool | str | list[float] | Image | None]


class Predict(Request):
    """An event. An expert that is left out, or null, is asleep.

    Advice is a number; quantiles in the pool's order, or by level; probabilities by class; the
    probability of the second of two classes; or the name of a class.
    """

    id: Id = None
    advice: dict[str, float | Label | list[float | None] | ByName | None] | None = None
    features: Features | None = None
    key: Key = None
    at: At | None = None
    horizon: Annotated[int, _about("Steps ahead, from 1.", ge=0, lt=2**32)] | None = None


class Choose(Request):
    """A decision. Advice is a number for each arm, or the name of one."""

    id: Id = None
    eligible: Annotated[list[Text], _about("The arms that may be chosen.")] | None = None
    advice: dict[str, Label | ByName | None] | None = None
    features: Features | None = None
    key: Key = None
    current: Annotated[Text | None, _about("The arm that your own policy would choose.")] = None


class Feedback(Request):
    """The outcome of an event."""

    id: Text
    outcome: Outcome
    happened: Time | None = None
    revise: Revise = False


class Actual(Request):
    """The outcome of every forecast for a series and a time."""

    at: At
    outcome: Outcome
    key: Key = None
    happened: Time | None = None
    revise: Revise = False


class Retract(Request):
    """An event by its id, or every forecast for a series and a time."""

    id: Text | None = None
    at: At | None = None
    key: Key = None


class Span(Request, kw_only=True):
    """The events that were learned, or predicted, from `since` up to `until`."""

    since: Time
    until: Time | None = None
    by: Literal["learned", "predicted"] = "learned"


class SpanRevision(Span, kw_only=True):
    """One outcome for all the events in a span of time."""

    outcome: Label | int | float | bool
    name: Annotated[str, _about("Sent again under it, this undoes no later revision.")] = ""


class Newcomer(Request):
    """An expert that joins."""

    name: Name
    model: str = ""
    detector: bool = False
    cap: float | None = None


class Change(Request):
    """What is left out stays as it is. All of it takes effect, or none."""

    add_experts: list[Name | Newcomer] = []
    add_arms: list[Name] = []
    retire: list[Name] = []
    caps: dict[str, float] = {}
    wait: float | None = None
    confirm: Annotated[bool, _about("Shorten the wait of pending events too.")] = False
    max_pending: Count | None = None
    score_when_full: bool | None = None
    memory: Count | None = None
    deadline: float | None = None
    confidence: float | None = None
    label_budget: float | None = None
    intervals: list[float] = []
    rule: str = ""
    params: dict[str, float] = {}
    loss: str = ""
    costs: dict[str, float] = {}
    threshold: float | None = None
    follow: float | None = None


class Log(Request):
    source: Annotated[str, _about("A log. Rows before its position are duplicates.")] = ""
    offset: Annotated[int, _about("The place there of the first row.", ge=0, le=2**53)] = 0


class OfKey(Request):
    key: Annotated[str, _about("Give the weights and losses of this series.")] = ""


class Answer(Struct, omit_defaults=True, gc=False):
    pass


class Prediction(Answer):
    """It has what the kind of pool has. Empty lists and false flags are left out."""

    id: str
    value: Annotated[float, _about("For quantiles, the median.")] | None = None
    label: str | None = None
    probabilities: dict[str, float] | None = None
    asleep: tuple[str, ...] | None = None
    failed: Annotated[tuple[str, ...], _about("Hosted experts that failed.")] | None = None
    unsure: bool = False
    review: Annotated[bool, _about("The pool asks for this outcome.")] = False
    quantiles: dict[float, float] | None = None
    intervals: dict[float, tuple[float, float]] | None = None


class Choice(Answer):
    """The arm, and the probability with which it was drawn."""

    id: str
    arm: str
    probability: float


class Receipt(Answer):
    """What became of an outcome."""

    status: Status
    cause: Annotated[str, _about("Why it is INVALID, or why a revision is LATE.")] = ""


class Counts(Answer):
    """How many events got each receipt."""

    counts: dict[str, int]


class Names(Answer):
    """The pools that the token is for."""

    pools: list[str]


class Done(Answer):
    """Nothing more to say."""


class Cause(Struct):
    """`status` is the name that gRPC has for it. If `retry`, the same request may succeed later."""

    status: str
    message: str
    retry: bool


class Failure(Struct):
    """Why a request was refused."""

    error: Cause
