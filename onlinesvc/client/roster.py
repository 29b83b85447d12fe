"""Who is in a pool, as one handle knows it, and whose the columns of a bare array are."""

from collections.abc import Iterable

from onlinesvc.errors import InvalidInput
from onlinesvc.v1 import service_pb2 as pb


class Order:
    """Names by position. Another program's change to the pool never gives a column to another name.

    Each width keeps the meaning that it first had, unless this handle itself makes the change.
    """

    def __init__(self, kind: str, names: Iterable[str]) -> None:
        self._kind, self._own = kind, list(names)
        self._by_width = {len(self._own): self._own}

    def change(self, added: Iterable[str], retired: Iterable[str]) -> None:
        gone = set(retired)
        self._own = [name for name in dict.fromkeys([*self._own, *added]) if name not in gone]
        self._by_width[len(self._own)] = self._own

    def hear(self, names: list[str]) -> None:
        self._by_width.setdefault(len(names), names)

    def of(self, what: str, width: int) -> list[str]:
        if width not in self._by_width:
            raise InvalidInput(
                f"{what}: {width} columns, for the {len(self._own)} {self._kind} "
                f"{', '.join(self._own[:20])}"
            )
        return self._by_width[width]


class Roster:
    def __init__(self, declared: pb.Pool, present: pb.Pool) -> None:
        """`declared` is what the program said that the pool has."""
        self.advisers = Order("experts", _advisers(declared.experts))
        self.choices = Order("arms" if present.arms else "classes", _choices(declared))
        self.features: set[str] = set()  # those that `models` name
        self.models: set[str] = set()
        self.hear(present)

    def hear(self, pool: pb.Pool) -> None:
        self.settings = pool
        self.known = {expert.name for expert in pool.experts}
        self.detectors = {expert.name for expert in pool.experts if expert.detector}
        ever = dict.fromkeys([*pool.classes, *(arm.name for arm in pool.arms)])
        self.options = {name: position for position, name in enumerate(ever)}
        self.depth = len(pool.classes) + len(pool.arms) + len(pool.quantiles) or 1  # of one advice
        self.learns_features = bool(pool.arms) or any(one.learns for one in pool.experts)
        self.is_binary = len(pool.classes) == 2
        self.is_blank = not (pool.experts or pool.arms)  # only its name is known
        self.estimates = gives_estimates(pool)
        self.advisers.hear(_advisers(pool.experts))
        self.choices.hear(_choices(pool))

    def change(self, request: pb.UpdatePoolRequest) -> None:
        self.advisers.change(_advisers(request.add_experts), request.retire)
        self.choices.change(request.add_arms, request.retire if self.settings.arms else ())


def gives_estimates(pool: pb.Pool) -> bool:
    """Whether its experts estimate each arm's reward, in place of giving probabilities."""
    return bool(pool.arms) and pool.rule == "auto"


def _advisers(experts: Iterable[pb.Expert]) -> list[str]:
    return [expert.name for expert in experts if not expert.retired and not expert.model]


def _choices(pool: pb.Pool) -> list[str]:
    return [*pool.classes, *(arm.name for arm in pool.arms if not arm.retired)]
