"""What a token lets its holder do: a role, in all pools or in some."""

from contextvars import ContextVar
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import NamedTuple

from onlinesvc import limits, names
from onlinesvc.errors import PermissionDenied


class Role(IntEnum):
    """Each may do all that those before it may."""

    READ = 1
    PREDICT = 2
    ADMIN = 3


# CreatePool asks for ADMIN itself, once it knows that the pool is new.
_NEEDS = {
    method: role
    for role, methods in {
        Role.READ: "GetPool ListPools GetStats GetEvent ListEvents GetPosition ListModels Review "
        "CreatePool",
        Role.PREDICT: "Predict Feedback Settle Observe StreamPredict StreamFeedback Bundle",
    }.items()
    for method in methods.split()
}


def role_for(method: str) -> Role:
    return _NEEDS.get(method, Role.ADMIN)


class Grant(NamedTuple):
    role: Role
    patterns: tuple[str, ...] = ()  # of the names of pools and models; none means all

    def covers(self, name: str) -> bool:
        """Only `*` and `?` are special, so that a name with brackets stands for itself."""
        name = name[: limits.NAME + 1]  # a longer one is nobody's
        return not self.patterns or any(
            fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in self.patterns
        )

    def check_role(self, needed: Role) -> None:
        if self.role < needed:
            raise PermissionDenied(
                f"this needs the role {needed.name.lower()}; the token has {self.role.name.lower()}"
            )

    def check_pool(self, name: str) -> None:
        self._check("pool", name)

    def check_model(self, reference: str) -> None:
        self._check("model", reference.partition("@")[0])

    def _check(self, kind: str, name: str) -> None:
        """The same whether or not it exists."""
        if not self.covers(name):
            raise PermissionDenied(f"the token is not for the {kind} {names.quoted(name)}")


EVERYTHING = Grant(Role.ADMIN)
# That of the call being served. A server with tokens sets it before it reads the request.
caller = ContextVar("caller", default=EVERYTHING)
