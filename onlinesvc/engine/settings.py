"""A pool's settings. They have the names and the meanings of those in service.proto."""

from msgspec import Struct, structs


class Expert(Struct, omit_defaults=True):
    name: str = ""
    prior: float | None = None
    retired: bool = False
    model: str = ""
    detector: bool = False
    learns: bool = False
    cap: float | None = None  # never 1


class Arm(Struct, omit_defaults=True):
    name: str = ""
    retired: bool = False


class Settings(Struct, omit_defaults=True):
    name: str = ""
    experts: list[Expert] = []
    classes: list[str] = []
    arms: list[Arm] = []
    rule: str = ""
    params: dict[str, float] = {}
    loss: str = ""
    wait: float = 0.0
    unanswered_ignore: bool | None = None
    unanswered_value: float | None = None
    unanswered_label: str | None = None
    reward_range: list[float] = []
    max_pending: int | None = None
    memory: int | None = None
    seed: int | None = None
    deadline: float | None = None
    confidence: float = 0.0
    label_budget: float = 0.0
    quantiles: list[float] = []
    intervals: list[float] = []
    score_when_full: bool = False
    follow: float = 0.0
    costs: dict[str, float] = {}
    threshold: float = 0.0


class Rule(Struct):
    """The settings that decide what is learned."""

    rule: str
    params: dict[str, float]
    loss: str


class Update(Struct):
    add_experts: list[Expert] = []
    add_arms: list[str] = []
    retire: list[str] = []
    wait: float | None = None
    max_pending: int | None = None
    memory: int | None = None
    deadline: float | None = None
    confidence: float | None = None
    label_budget: float | None = None
    intervals: list[float] = []
    rule: str = ""
    params: dict[str, float] = {}
    loss: str = ""
    score_when_full: bool | None = None
    confirm: bool = False
    caps: dict[str, float] = {}
    follow: float | None = None
    costs: dict[str, float] = {}
    threshold: float | None = None


class Config(Struct, omit_defaults=True):
    """The record `settings`. Experts and arms are numbered by position, which is never reused."""

    settings: Settings
    original: Settings  # so that a program's start-up call still succeeds after a change
    entropy: int  # the seed, or a random one
    resting: list[int] = []  # retired experts that the state still has, the oldest first
    # Spellings that stay apart from their canonical one, because the pool had both before.
    verbatim_ids: frozenset[str] = frozenset()
    verbatim_keys: frozenset[str] = frozenset()
    wanted: Rule | None = None  # takes over once it has learned the past
    slots: int | None = None  # room for a bandit's features, once it has had any
    other_loss: bool = False  # some stored events were checked for another loss

    def shown(self) -> Settings:
        """As the user has set them."""
        return self.under(self.wanted).settings if self.wanted else self.settings

    def under(self, rule: Rule) -> "Config":
        settings = structs.replace(self.settings, **structs.asdict(rule))
        other_loss = self.other_loss or rule.loss != self.settings.loss
        return structs.replace(self, settings=settings, wanted=None, other_loss=other_loss)
