"""Fit a topic's population by penalised maximum likelihood."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from tutorlens.mastery.default.patterns import answers_stick, gets_easier, has_fixed_order
from tutorlens.mastery.default.population import Likelihood, Parameters, Population, starting_skills
from tutorlens.mastery.default.skills import BUMPS
from tutorlens.mastery.default.speed_link import fit_link, speed_terms
from tutorlens.mastery.default.timing import fit_timing
from tutorlens.mastery.sheet import Floats, Sheet

_MOST_ROUNDS = 4
_SLOPE_SD = 0.3
_SHARED = ("shape", "practice", "repeat", "floor", "moves")
_BORROWED_SD = 0.4
"""How far a topic may stray from the other topics, as a share of the usual prior's spread."""


@dataclass(frozen=True)
class _Unknown:
    """A group of parameters: its normal prior, about how much the log says of it, its limits."""

    centre: Floats | list[float]
    spread: Floats | list[float] | float
    information: Floats | list[float] | float
    low: list[float] | float = -np.inf
    high: list[float] | float = np.inf


def _unknowns(sheet: Sheet, *, gains: bool, slopes: bool) -> tuple[dict[str, _Unknown], Floats]:
    """What is to be fitted, and a first guess at each item's ease."""
    item, correct = sheet.item[sheet.answered], sheet.correct[sheet.answered]
    items, answers, runs = len(sheet.item_names), len(item), sheet.runs
    counts, rights = np.bincount(item, minlength=items), np.bincount(item, correct, items)
    usual = np.clip(correct.mean(), 0.02, 0.98)
    noise = usual * (1 - usual)
    excess = ((rights - usual * counts) ** 2 / np.maximum(counts, 1) - noise * (counts > 0)).sum()
    # Differences between learners flatten the items' raw accuracies by about a third.
    ease_sd = np.clip(1.3 * np.sqrt(max(excess, 0) / answers) / noise, 0.3, 2)
    weight = 1 / (noise * ease_sd**2)
    accuracy = (rights + weight * usual) / (counts + weight)
    ease = 1.15 * np.log(accuracy / (1 - accuracy))
    information = 0.7 * counts * accuracy * (1 - accuracy)

    repeats = sheet.repeated[sheet.answered].sum()
    practice, repeat = 5 if gains else 0, 5 if sheet.has_repeats else 0
    slope_limits = (-2, 1.5) if slopes else (0, 0)
    unknowns = {
        "ease": _Unknown(np.full(items, ease.mean()), ease_sd, information),
        "log_slope": _Unknown(np.zeros(items), _SLOPE_SD, information, *slope_limits),
        "shape": _Unknown(np.zeros(BUMPS.shape[1]), 1.5, 0.04 * runs),
        "practice": _Unknown([0, 0], 0.7, 0.05 * answers, -practice, practice),
        "repeat": _Unknown([0], 0.7, 0.07 * repeats, -repeat, repeat),
        "floor": _Unknown([0], 0.15, 0.3 * answers, 0, 0.5),
        "moves": _Unknown(
            centre=[0.02, 0.002, 2, 0.8],
            spread=[0.1, 0.1, 1, 0.4],
            information=[0.15 * answers, 10 * answers, 0.02 * runs, 0.02 * runs],
            low=[0, 0, -2, 0.3],
            high=[0.25, 0.45, 4.5, 2.5],
        ),
    }
    return unknowns, ease


def fit_population(
    sheet: Sheet,
    *,
    others: Population | None = None,
    near: Population | None = None,
) -> Population:
    """`others` is the fit of all topics together, to lean on; `near` is where the search starts."""
    fixed_order = near.fixed_order if near else has_fixed_order(sheet)
    likelihood = Likelihood(sheet)
    gains = not fixed_order or (near.shares_a_gain if near else gets_easier(sheet))
    # An item whose repeats echo each other would get a huge slope, and be taken for the skill.
    slopes = bool(near.parameters["log_slope"].any()) if near else not answers_stick(sheet)
    unknowns, ease = _unknowns(sheet, gains=gains, slopes=slopes)
    if others is not None:
        for name in _SHARED:
            spread = np.multiply(unknowns[name].spread, _BORROWED_SD)
            unknowns[name] = replace(unknowns[name], centre=others.parameters[name], spread=spread)
    values = {name: np.array(one.centre, float) for name, one in unknowns.items()} | {"ease": ease}
    priors = {
        name: (np.asarray(unknowns[name].centre), float(np.mean(unknowns[name].spread)))
        for name in ("ease", "log_slope")
    }
    if near:
        values, priors = near.parameters, near.item_priors

    # A tutor that aims at a success rate hides how far apart its items are, and seldom asks those
    # at the extremes. So the items' prior is learnt too, and may lean on how often each is asked.
    volume = np.log1p(np.bincount(sheet.item[sheet.answered], minlength=len(ease)))
    traits = {"ease": volume - volume.mean(), "log_slope": np.zeros(len(ease))}
    for _ in range(1 if near else _MOST_ROUNDS):
        for name, (centre, sd) in priors.items():
            unknowns[name] = replace(unknowns[name], centre=centre, spread=sd)
        values, errors = _maximise(likelihood, unknowns, values)
        used, priors = (
            priors,
            {
                name: _item_prior(values[name], errors[name], priors[name], traits[name], name)
                for name in priors
            },
        )
        moved = np.abs(priors["ease"][0] - used["ease"][0]).max() / used["ease"][1]
        if moved < 0.2 and all(abs(np.log(priors[k][1] / used[k][1])) < 0.15 for k in used):
            break

    timing, link = fit_timing(sheet, fixed_order=fixed_order), None
    if timing is not None:
        prior, terms = starting_skills(values), speed_terms(timing, sheet)[likelihood.cells.order]
        at_each_start = likelihood.posterior(values, prior).ahead[0]
        link = fit_link(prior, terms, at_each_start, others.speed_link if others else None)
    return Population(values, errors, used, timing, link, fixed_order)


def _item_prior(
    values: Floats, errors: Floats, prior: tuple[Floats, float], trait: Floats, name: str
) -> tuple[Floats, float]:
    """One empirical Bayes update, in which an item counts by how well the log shows it."""
    centre, sd = prior
    shown = 1 - (errors / sd) ** 2
    if name == "ease":
        inputs = np.stack([np.ones(len(trait)), trait])
        curvature = (inputs * shown) @ inputs.T + np.diag([1e-6, 1])
        centre = centre + np.linalg.solve(curvature, inputs @ (values - centre)) @ inputs * 0.8
    usual = 1.0 if name == "ease" else _SLOPE_SD
    variance = (((values - centre) ** 2).sum() + 2 * usual**2) / (shown.sum() + 2)
    return centre, float(np.clip(variance**0.5, 0.1, 2.5 * usual))


def _maximise(
    likelihood: Likelihood, unknowns: dict[str, _Unknown], start: Parameters
) -> tuple[Parameters, Parameters]:
    """The most probable parameters, and their rough standard errors."""
    sizes = {name: len(one.centre) for name, one in unknowns.items()}

    def flat(groups: Parameters) -> Floats:
        return np.concatenate([np.broadcast_to(groups[name], size) for name, size in sizes.items()])

    def grouped(values: Floats) -> Parameters:
        return dict(zip(sizes, np.split(values, np.cumsum(list(sizes.values()))[:-1]), strict=True))

    centre, spread, information, low, high = (
        flat({name: getattr(one, field) for name, one in unknowns.items()}).astype(float)
        for field in ("centre", "spread", "information", "low", "high")
    )
    # Measured in their standard errors, the parameters are all about equally easy to move.
    unit = 1 / np.sqrt(information + spread**-2)

    def cost(scaled: Floats) -> tuple[float, Floats]:
        values = scaled * unit
        log_likelihood, gradient = likelihood.with_gradient(grouped(values))
        strayed = (values - centre) / spread
        return strayed @ strayed / 2 - log_likelihood, (strayed / spread - flat(gradient)) * unit

    costs: list[float] = []

    def stop_when_level(intermediate_result: OptimizeResult) -> None:
        costs.append(intermediate_result.fun)
        if len(costs) > 5 and costs[-6] - costs[-1] < 0.3:
            raise StopIteration

    found = minimize(
        cost,
        flat(start).clip(low, high) / unit,
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(low / unit, high / unit),
        callback=stop_when_level,
        options={"maxiter": 100, "maxcor": 30},
    )
    return grouped((found.x * unit).clip(low, high)), grouped(unit)
