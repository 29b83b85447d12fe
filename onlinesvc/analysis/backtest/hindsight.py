"""The fixed convex mix of the experts that would have done best.

Where experts are absent, a mix shares their weight among the rest in proportion.
"""

import numpy as np

from onlinesvc.core.losses import BRIER, SQUARE, Loss, losses_and_gradients, make_loss, smooth
from onlinesvc.core.types import Floats, Settings

_SAMPLE = 500_000  # cells of advice in a first search, whose result starts the full one
_EFFORT = 200_000_000  # cells that one search may visit
_BLOCK = 1 << 16  # cells that fit the cache
_GUESSES = 6  # steps of the active-set method, before SciPy takes over


class Mixer:
    """Events with known outcomes, and the loss of any mix of their advice."""

    def __init__(self, settings: Settings, advice: Floats, outcomes: Floats) -> None:
        self._settings, self._advice, self._outcomes = settings, advice, outcomes
        self._loss = make_loss(settings)
        points = advice.reshape(*advice.shape[:2], -1)  # (events, experts, options)
        absent = np.isnan(points[..., 0])
        self._awake = (~absent).astype(float) if absent.any() else None
        self._points = points if self._awake is None else np.where(absent[..., None], 0, points)

    def mean_loss(self, weights: Floats) -> float:
        """Of a mix that has some weight awake at every event."""
        return self._total(self._loss, weights, sloped=False)[0] / len(self._outcomes)

    def best(self, expert_losses: Floats) -> tuple[Floats, float]:
        """The weights and their mean loss. Exact for squared errors without absences."""
        experts = len(expert_losses)
        if self._awake is None and self._loss.kind in (SQUARE, BRIER):
            best = self._least_squares()
            return best, self.mean_loss(best)
        # An expert with a huge loss gets a small unit, so that one step cannot give it much weight.
        usual = np.nanmedian(expert_losses) or 1.0
        units = weights = np.maximum(usual / np.fmax(expert_losses, usual), 1e-100)
        enough = max(_SAMPLE // self._advice[0].size, 500 * experts)
        if (step := len(self._outcomes) // enough) > 1:
            rows = np.random.default_rng(0).random(len(self._outcomes)) < 1 / step
            sample = Mixer(self._settings, self._advice[rows], self._outcomes[rows])
            weights = sample._search(weights, units) if rows.any() else weights
        leader = np.where(np.arange(experts) == np.nanargmin(expert_losses), 1, 1e-100)
        tried = [self._search(weights, units), np.ones(experts), leader]
        losses = [self.mean_loss(weights) for weights in tried]
        best = np.where(np.isnan(expert_losses), 0, tried[np.argmin(losses)])
        return best / best.sum(), min(losses)

    def _total(self, loss: Loss, weights: Floats, sloped: bool) -> tuple[float, Floats]:
        """A mix's summed loss and, if `sloped`, its gradient. Each block is fetched only once."""
        total, gradient = 0.0, np.zeros(len(weights))
        step = max(4 * _BLOCK // self._advice[0].size, 64)
        for start in range(0, len(self._outcomes), step):
            outcomes = self._outcomes[start : start + step]
            points = self._points[start : start + step]
            awake = None if self._awake is None else self._awake[start : start + step]
            present = weights.sum() if awake is None else (awake @ weights)[:, None]
            mixed = _mixed(points, weights) / present
            losses, slopes = losses_and_gradients(loss, mixed, outcomes)
            total += losses.sum()
            if sloped:
                slopes /= present
                pull = np.einsum("ek,ek->e", slopes, mixed)
                gradient += _summed(points, slopes)
                gradient -= pull.sum() if awake is None else pull @ awake
        return float(total), gradient

    def _least_squares(self) -> Floats:
        """The error of a mix is the mix of the errors, so their Gram matrix holds the problem."""
        _, experts, options = self._points.shape
        targets = self._outcomes if options == 1 else np.eye(options)[self._outcomes.astype(int)]
        targets = targets.reshape(-1, options, 1)
        gram = np.zeros((experts, experts))
        step = max(_BLOCK // experts, 1024) // options + 1
        for start in range(0, len(targets), step):
            points = self._points[start : start + step].swapaxes(1, 2)
            errors = (points - targets[start : start + step]).reshape(-1, experts)
            gram += errors.T @ errors
        sizes = np.sqrt(gram.diagonal())
        if not sizes.all():
            return (sizes == 0) / (sizes == 0).sum()  # type: ignore[no-any-return]
        # A penalty stands in for the constraint that weights sum to 1. The loss is homogeneous, so
        # normalising the solution afterwards is exact.
        scales = sizes.min() / sizes
        form = gram / np.outer(sizes, sizes) + np.outer(scales, scales) + 1e-13 * np.eye(experts)
        weights = _nonnegative_minimum(form, scales) * scales
        return weights / weights.sum()  # type: ignore[no-any-return]

    def _search(self, start: Floats, units: Floats) -> Floats:
        """L-BFGS on the roots of the weights. Zero-one loss has no slope: Brier stands in."""
        from scipy.optimize import minimize  # it takes as long to import as a small replay to run

        loss = smooth(self._loss)
        scale = self._total(loss, start, sloped=False)[0] or 1.0

        def objective(roots: Floats) -> tuple[float, Floats]:
            total, gradient = self._total(loss, units * (roots**2 + 1e-30), sloped=True)
            return total / scale, 2 * units * roots * gradient / scale

        events, experts, options = self._points.shape
        calls = int(np.clip(_EFFORT // (events * options * (experts + 10)), 5, 500))
        found = minimize(
            objective,
            # L-BFGS's first step has length 1. From a small start it could zero a weight for good.
            10 * np.sqrt(start / units / (start / units).sum()),
            jac=True,
            method="L-BFGS-B",
            options={"maxfun": calls, "ftol": 1e-10, "gtol": 1e-9, "maxcor": 30},
        )
        return units * (found.x**2 + 1e-30)  # type: ignore[no-any-return]


def _mixed(points: Floats, weights: Floats) -> Floats:
    """(events, options). For numbers, one product is quicker than one for each event."""
    return (points[..., 0] @ weights)[:, None] if points.shape[2] == 1 else weights @ points


def _summed(points: Floats, slopes: Floats) -> Floats:
    """For each expert, the sum of its advice times the slopes."""
    if points.shape[2] == 1:
        return slopes[:, 0] @ points[..., 0]
    return np.ones(len(points)) @ (points @ slopes[..., None])[..., 0]


def _nonnegative_minimum(form: Floats, pull: Floats) -> Floats:
    """The x >= 0 with the least x'Ax/2 - b'x.

    A few guesses at which entries are positive nearly always settle it, in less time than SciPy
    takes to import. Its solver is for the degenerate rest.
    """
    free = np.ones(len(pull), bool)
    for _ in range(_GUESSES):
        x = np.zeros(len(pull))
        x[free] = np.linalg.solve(form[np.ix_(free, free)], pull[free])
        wrong = np.where(free, x < 0, pull - form @ x > 1e-12 * pull)
        if not wrong.any():
            return x
        free ^= wrong
    from scipy.optimize import nnls

    values, vectors = np.linalg.eigh(form)
    roots = np.sqrt(values.clip(1e-14))
    x, _ = nnls(roots[:, None] * vectors.T, vectors.T @ pull / roots, maxiter=50 * len(pull))
    return np.asarray(x)
