"""What follows from a pool's configuration, worked out once for each change to it."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from experts.calibration import INPUTS
from onlinesvc import identity, limits
from onlinesvc.core.bandits.context.inputs import most_slots
from onlinesvc.core.forms import Form
from onlinesvc.core.types import Bools, Events, Floats, Shape
from onlinesvc.engine import hashing
from onlinesvc.engine.codec import decode
from onlinesvc.engine.layouts import Field, StateLayout, TicketLayout, shared
from onlinesvc.engine.requests import Outcomes
from onlinesvc.engine.settings import Config
from onlinesvc.engine.tasks import task_of
from onlinesvc.errors import InvalidInput

_FEW_ARMS = 32  # with more, a ticket keeps their shares to 7 digits


class Plan:
    """The state has a *column* for each expert that serves, and for the last few that retired."""

    def __init__(self, config: Config) -> None:
        self.config, self.settings = config, config.settings
        settings = self.settings
        self.name, self.task = settings.name, task_of(settings)
        self.max_pending, self.memory = settings.max_pending or 0, settings.memory or 0
        self.expert_names = np.array([expert.name for expert in settings.experts], object)
        # A name that was retired and added again means the newer one.
        self.experts = {name: number for number, name in enumerate(self.expert_names)}
        serving = [number for number, e in enumerate(settings.experts) if not e.retired]
        self.columns = sorted(serving + config.resting)  # the number of the expert in each
        self.column_names = self.expert_names[self.columns].tolist()
        self.members = [settings.experts[number] for number in self.columns]
        self.serving = np.array([not expert.retired for expert in self.members], bool)
        self.all_serve = bool(self.serving.all())
        self.column_of = np.full(len(settings.experts), -1)  # by number; -1 if retired
        self.column_of[serving] = np.flatnonzero(self.serving)
        self.shape = Shape(len(self.columns), len(self.task.offered))
        self.most_events = limits.events_per_request(*self.shape)
        self.caps = np.array([1.0 if one.cap is None else one.cap for one in self.members])
        self.uncapped = self.caps == 1
        self.learner = self.task.learner
        if config.slots or not self.uncapped.all():
            caps = () if self.uncapped.all() else tuple(self.caps.tolist())
            self.learner = self.task.learner_with(caps, config.slots)
        self.reads_features = bool(config.slots) and settings.rule == "auto"
        self.silence = self._silence()
        # Columns.
        self.hosted = [at for at, e in enumerate(self.members) if e.model and not e.retired]
        self.learners = [at for at in self.hosted if self.members[at].learns]
        self.keeps_features = bool(self.learners) or self.task.learns_features  # of every event
        self.detectors = [at for at, expert in enumerate(self.members) if expert.detector]
        self.models = {self.members[at].model for at in self.hosted}

    def advice_shape(self, experts: int) -> tuple[int, ...]:
        return (experts, self.shape.options) if self.shape.options else (experts,)

    @cached_property
    def tickets(self) -> TicketLayout:
        """Of new tickets, which have only the experts that serve."""
        return self.ticket_layout(np.array(self.columns, int)[self.serving].tolist())

    @cached_property
    def learner_tickets(self) -> TicketLayout:
        """Of tickets as the learner takes them."""
        return self.ticket_layout(self.columns) if self.config.resting else self.tickets

    def ticket_layout(self, experts: list[int]) -> TicketLayout:
        detectors = [number for number in experts if self.settings.experts[number].detector]
        arms = 0 if self.task.everything() is None else self.shape.options
        fields: list[Field] = [
            ("fingerprint", "<u8", ()),  # of the input, to recognise a retry
            ("learned_before", "<f8", ()),  # how many events the pool had learned
            ("prediction", "<f8", (self.learner.prediction_width,)),
            ("parts", "<f4" if arms > _FEW_ARMS else "<f8", (self.learner.parts_width,)),
            ("trial", "<f8", (self.learner.trial_width,)),
            ("advice", "<f8", self.advice_shape(len(experts))),
            ("inputs", "<f8", (len(detectors), INPUTS)),
            ("asked", "<f4", ()),  # the probability with which its label was asked for, or 0
            ("weights", "<f4", (len(experts),)),
            ("horizon", "<u2", ()),
            *self.task.ticket_fields(),
            ("unsure", "?", ()),
            ("eligible", "u1", ((arms + 7) // 8,)),
        ]
        return shared(TicketLayout(experts, self.shape.options, fields, detectors))

    @cached_property
    def state(self) -> StateLayout:
        return self._state_layout(self.learner.forms(self.shape).pool)

    @cached_property
    def key_state(self) -> StateLayout:
        return self._state_layout(self.learner.forms(self.shape).key)

    def _state_layout(self, form: Form) -> StateLayout:
        capped = np.flatnonzero(~self.uncapped).tolist() if self.learner.trial_width else []
        return shared(
            StateLayout(self.columns, self.shape.options, list(form.sizes.items()), capped)
        )

    @cached_property
    def most_slots(self) -> int:
        return min(most_slots(self.shape.options, limits.REWARD_MODELS), limits.SLOTS)

    def draws(self, first: int, count: int) -> Floats | None:
        """For the events from number `first` on, if the rule draws."""
        if self.settings.arms or self.learner.setup.randomized:
            return hashing.draws(self.config.entropy, "serve", first, count)
        return None

    def prior(self) -> Floats | None:
        prior = np.array([expert.prior or 0 for expert in self.members])
        return prior / prior.sum() if prior.any() else None

    def everyone(self, silent: Bools | None = None) -> Events:
        """An event in which only the retired are asleep, and the silent if that leaves any."""
        shape = self.advice_shape(self.shape.experts)
        advice = np.full((1, *shape), 1 / max(self.shape.options, 1))
        advice[:, ~self.serving] = np.nan
        if silent is not None and (self.serving & self.uncapped & ~silent).any():
            advice[:, silent] = np.nan
        return Events(advice, self.task.everything())

    def recleaned(self, events: Events) -> Events:
        """Stored events, fit for today's loss."""
        if not (self.config.other_loss and self.settings.classes):
            return events
        advice = events.advice.copy()
        awake = ~np.isnan(advice[..., 0]).all(axis=1)
        advice[awake] = self.task.learner.clean(Events(advice[awake])).advice
        return events._replace(advice=advice)

    def learnable(self, outcomes: Floats) -> Bools:
        """Which stored outcomes are not retracted, and have a value under today's loss."""
        fit: Bools = ~np.isnan(outcomes)
        if self.config.other_loss:
            fit[list(self.learner.faults(outcomes))] = False
        return fit

    def indexed(self, ids: list[str]) -> list[str]:
        """Ids as the index spells them."""
        return _spelled(ids, self.config.verbatim_ids)

    def key_names(self, keys: Sequence[str]) -> list[str]:
        return _spelled(list(keys), self.config.verbatim_keys)

    def _silence(self) -> float | None:
        value, label = self.settings.unanswered_value, self.settings.unanswered_label
        if value is None and label is None:
            return None
        given = Outcomes(values=[value or 0.0]) if label is None else Outcomes(labels=[label])
        outcomes, faults = self.task.outcomes(given)
        if faults:
            raise InvalidInput(f"unanswered: {faults[0]}")
        return float(outcomes[0])


def _spelled(texts: list[str], verbatim: frozenset[str]) -> list[str]:
    canonical = identity.canonical(texts)
    if canonical is texts or not verbatim:
        return canonical
    return [old if old in verbatim else new for old, new in zip(texts, canonical, strict=True)]


@lru_cache(maxsize=4096)
def plan_of(stored: bytes) -> Plan:
    return Plan(decode(stored, Config))
