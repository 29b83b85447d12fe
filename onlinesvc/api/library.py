"""The models that pools share. Each version is a space of its own, named by its content."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import experts
from onlinesvc import limits, names
from onlinesvc.engine.crews import Hosting
from onlinesvc.engine.runner import Runner
from onlinesvc.engine.settings import Expert, Settings
from onlinesvc.engine.tasks import task_of
from onlinesvc.errors import AlreadyExists, InvalidInput, NotFound, Refused, hint
from onlinesvc.store.contract import MODELS, Changes, Conflict, Store
from onlinesvc.v1 import service_pb2 as pb
from onlinesvc.v1.stored_pb2 import StoredModel

FORMAT = 1  # of a model's space


def check_size(data: bytes | bytearray) -> None:
    if len(data) > limits.MODEL:
        raise InvalidInput(f"the model is over the limit of {limits.MODEL >> 20} MB")


class Library:
    def __init__(self, store: Store, hosting: Hosting) -> None:
        self._store, self._hosting = store, hosting

    def keep(self, name: str, data: bytes) -> pb.Model:
        check_size(data)
        names.check("name", [name])
        if "@" in name:
            raise InvalidInput('name: "@" is kept for the hash that follows a name')
        reference = f"{name}@{hashlib.sha256(data).hexdigest()[:16]}"
        with suppress(NotFound):
            return self._promote(self.describe(reference))
        try:
            found = experts.inspect(data, memory=self._hosting.memory, hosts=self._hosting.hosts)
        except experts.ModelError as error:
            raise InvalidInput(f"model {names.quoted(name)}: {error}") from None
        now = self._store.read(MODELS + reference).now
        model = pb.Model(reference=reference, size=len(data), time=now, **found._asdict())
        about = StoredModel(format=FORMAT, model=model).SerializeToString()
        starts = range(0, len(data), limits.CHUNK)
        pieces = (Changes({str(at): data[at : at + limits.CHUNK]}) for at in starts)
        with suppress(AlreadyExists):  # another server has just stored the same bytes
            self._store.load(MODELS + reference, [Changes({"model": about}), *pieces], False)
        return model

    def _promote(self, model: pb.Model) -> pb.Model:
        """A version that is pushed again becomes the one that its bare name means."""
        space = MODELS + model.reference
        while self.describe(model.reference.partition("@")[0]).reference != model.reference:
            version, model.time, *_ = self._store.read(space)
            about = StoredModel(format=FORMAT, model=model).SerializeToString()
            if version is None:
                raise NotFound(model.reference)
            with suppress(Conflict):
                self._store.commit(space, version, Changes({"model": about}))
                break
        return model

    def describe(self, reference: str) -> pb.Model:
        """A bare name means the version pushed last."""
        names.check("model", [reference], limits.ID)
        if "@" not in reference:
            if versions := self.models(reference):
                return versions[-1]
        elif about := self._store.read(MODELS + reference, ["model"]).records[0]:
            stored = StoredModel.FromString(about)
            if stored.format != FORMAT:
                raise Refused(f"model {names.quoted(reference)} has format version {stored.format}")
            return stored.model
        known = [one.partition("@")[0] for one in self.references()]
        raise NotFound(
            f"model: there is no model {names.quoted(reference)}{hint(reference, known)}"
        )

    def models(self, name: str = "") -> list[pb.Model]:
        """Oldest first."""
        found = []
        for reference in self.references():
            if name in ("", reference.partition("@")[0]):
                with suppress(NotFound):  # deleted meanwhile
                    found.append(self.describe(reference))
        return sorted(found, key=lambda model: model.time)

    def references(self) -> list[str]:
        return [s.removeprefix(MODELS) for s in self._store.spaces() if s.startswith(MODELS)]

    def chunks(self, reference: str) -> Iterator[bytes]:
        model = self.describe(reference)
        for at in range(0, model.size, limits.CHUNK):
            if not (chunk := self._store.read(MODELS + model.reference, [str(at)]).records[0]):
                raise NotFound(f"model {names.quoted(reference)} was deleted while it was read")
            yield chunk

    def fetch(self, reference: str) -> bytes:
        """For a pool, where a model that has gone is one expert's failure."""
        try:
            return b"".join(self.chunks(reference))
        except NotFound as error:
            raise experts.ModelError(str(error)) from None

    def only_version(self, reference: str) -> str:
        if "@" not in reference and len(versions := self.models(reference)) > 1:
            listed = ", ".join(version.reference for version in versions)
            raise InvalidInput(f"model: say which version to delete: {listed}")
        return self.describe(reference).reference

    @contextmanager
    def enlisting(
        self, members: Sequence[Expert], pool: Settings, runner: Runner
    ) -> Iterator[None]:
        """Pin each hosted expert to a version that fits the pool. None can go until the end."""
        hosted = [expert for expert in members if expert.model]
        for expert in hosted:
            model, where = self.describe(expert.model), f"expert {names.quoted(expert.name)}"
            expert.model, expert.learns = model.reference, model.learns
            expert.detector = model.output == "score"
            if reason := task_of(pool).refuses_model(model.output, model.classes):
                raise InvalidInput(f"{where}: model {names.quoted(model.reference)} {reason}")
            try:  # only the model knows how many classes it has by position
                runner.wait(runner.load(expert.model, pool.classes))
            except experts.ModelError as error:
                raise InvalidInput(f"{where}: {error}") from None
        with ExitStack() as turns:
            for reference in sorted({expert.model for expert in hosted}):
                turns.enter_context(self._store.turn(MODELS + reference))
                self.describe(reference)
            yield
