"""A pool's settings as people write them: in JSON over HTTP, and in a file of pools."""

from typing import Annotated, Any, Self

from msgspec import Meta, Struct, structs

from onlinesvc import names
from onlinesvc.errors import InvalidInput
from onlinesvc.identity import text
from onlinesvc.v1 import service_pb2 as pb

Name = str | int
Count = Annotated[int, Meta(ge=0)]


class Declared(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The arguments of `create_pool`, with `models` for the experts that are hosted."""

    experts: list[Name] = []
    models: dict[str, str] = {}
    detectors: list[Name] = []
    prior: dict[str, float] = {}
    caps: dict[str, float] = {}
    classes: list[Name] = []
    arms: list[Name] = []
    quantiles: list[float] = []
    intervals: list[float] = []
    rule: str = "auto"
    params: dict[str, float] = {}
    loss: str | None = None
    wait: float = 0.0
    unanswered: str | float | None = None
    reward_range: list[float] = []
    max_pending: Count | None = None
    score_when_full: bool = False
    memory: Count | None = None
    seed: Count | None = None
    deadline: float | None = None
    confidence: float = 0.0
    label_budget: float = 0.0
    costs: dict[str, float] = {}
    threshold: float = 0.0
    follow: float = 0.0

    @classmethod
    def of(cls, pool: pb.Pool) -> Self:
        """As the pool is now, so without retired experts and arms."""
        given: dict[str, Any] = {
            field.name: _plain(value)
            for field, value in pool.ListFields()
            if field.name in cls.__struct_fields__
        }
        experts = [expert for expert in pool.experts if not expert.retired]
        weighed = all(expert.prior for expert in experts)  # one that joined later has no prior
        silence = pool.WhichOneof("unanswered") or "unanswered_ignore"
        given |= {
            "experts": [expert.name for expert in experts],
            "models": {expert.name: expert.model for expert in experts if expert.model},
            "detectors": [one.name for one in experts if one.detector and not one.model],
            "prior": {expert.name: expert.prior for expert in experts if weighed},
            "caps": {one.name: one.cap for one in experts if one.HasField("cap") and one.cap != 1},
            "arms": [arm.name for arm in pool.arms if not arm.retired],
            "unanswered": "ignore" if silence == "unanswered_ignore" else getattr(pool, silence),
        }
        if "ignore" in pool.classes and silence == "unanswered_ignore":
            del given["unanswered"]
        return cls(**given)

    def arguments(self) -> dict[str, Any]:
        """For `create_pool`."""
        given = structs.asdict(self)
        models, experts = given.pop("models"), list(map(text, self.experts))
        names.check("experts", experts)
        for name in models.keys() - set(experts):
            raise InvalidInput(f"models: {names.quoted(name)} is not one of the experts")
        given["experts"] = {name: models.get(name) for name in experts}
        return {name: value for name, value in given.items() if value != getattr(_BLANK, name)}


_BLANK = Declared()


def _plain(value: Any) -> Any:
    if hasattr(value, "items"):
        return dict(sorted(value.items()))
    return list(value) if hasattr(value, "extend") else value
