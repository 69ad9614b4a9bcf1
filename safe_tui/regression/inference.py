"""The last round of a regression: its standard errors, and the model that predicts."""

from itertools import product
from typing import NamedTuple

import numpy as np

from safe_tui.findings import FLOOR
from safe_tui.models.heads import LAST_LAYER, own_head
from safe_tui.models.regression import INTERCEPT
from safe_tui.models.tensors import Tensors
from safe_tui.models.wide_sums import SCALE
from safe_tui.regression.family import Family
from safe_tui.regression.newton import RIDGE, SETTLED, Position, Surface, packed, unpacked
from safe_tui.regression.results import Coefficient, FalseSumError, Fit, FitError
from safe_tui.regression.terms import Floats, Role, Rows, Sums, terms_of


class Result(NamedTuple):
    model: Tensors
    fit: Fit


def last_sums(position: Position, rows: Rows) -> dict[str, Floats]:
    """A site's part."""
    family, matrix, coefficients = position.family, position.matrix(rows), position.coefficients
    sums = position.sums(matrix, rows)
    sums["patients"] = np.array([rows.count()], np.float64)
    sums["baseline"] = family.baseline_sums(rows, matrix @ coefficients.T)
    if position.is_clustered:
        by_patient = np.zeros((rows.count(), coefficients.size))
        np.add.at(by_patient, rows.patients, family.scores(matrix, rows.targets, coefficients))
        sums["scores"] = packed(by_patient.T @ by_patient)
    return sums


def conclude(position: Position, total: Sums, ridge: float) -> Result:
    """Raises `FitError` unless the sum shows the position to be the maximum."""
    if not position.has_converged:
        raise FitError(
            "the regression did not converge within training.rounds.",
            f"Draft the study again with more rounds or fewer columns, or {RIDGE}.",
        )
    surface = Surface(position, total, ridge)
    is_sound = not total["overflows"][0] and FLOOR <= total["patients"][0] <= surface.rows
    if not (is_sound and surface.length < SETTLED):
        raise FalseSumError
    design = position.design
    fit = Fit(
        coefficients=_coefficients(surface),
        references=(
            *(term.name for term in design.named(Role.REFERENCE)),
            *(f"{term.name}=0" for term in design.named(Role.BINARY)),
        ),
        dropped=tuple(term.name for term in design.named(Role.DROPPED) if not term.is_missing),
        errors="cluster-robust" if position.is_clustered else "model",
        patients=int(total["patients"][0]),
        rows=int(surface.rows),
    )
    return Result(_model(position, fit, total["baseline"]), fit)


def _covariance(surface: Surface) -> tuple[Floats, float]:
    """With the degrees of freedom of its intervals."""
    position, inverse = surface.position, surface.inverse
    family, patients = position.family, float(surface.total["patients"][0])
    covariance, freedom = inverse * surface.dispersion, surface.freedom
    if position.is_clustered:
        covariance = inverse @ unpacked(surface.total["scores"], len(inverse)) @ inverse
        if family.corrects_sandwich:
            covariance *= patients / (patients - 1) * (surface.rows - 1) / surface.freedom
        freedom = patients - 1
    return covariance, freedom if family.has_dispersion else np.inf


def _coefficients(surface: Surface) -> tuple[Coefficient, ...]:
    from scipy.special import stdtr, stdtrit

    position, family = surface.position, surface.position.family
    (centre, scale), names = family.unit, position.names
    change = np.kron(np.eye(len(family.equations)), scale * _in_own_units(position))
    estimates = (position.coefficients.ravel() + surface.step) @ change.T
    estimates[0] += centre
    covariance, freedom = _covariance(surface)
    if not ((variances := ((change @ covariance) * change).sum(axis=1)) > 0).all():
        raise FalseSumError
    errors = np.sqrt(variances)
    reach = float(stdtrit(freedom, 0.975))
    terms = ((outcome, name) for outcome in family.equations for name in names)
    return tuple(
        Coefficient(
            term=name,
            outcome=outcome,
            estimate=estimate,
            std_error=error,
            lower=estimate - reach * error,
            upper=estimate + reach * error,
            p_value=2 * float(stdtr(freedom, -abs(estimate) / error)),
        )
        for (outcome, name), estimate, error in zip(
            terms, estimates.tolist(), errors.tolist(), strict=True
        )
    )


def _in_own_units(position: Position) -> Floats:
    """Takes one equation from the standardised columns to the file's own."""
    design, first = position.design, int(position.family.has_intercept)
    change = np.eye(first + len(design.kept))
    for column, at in enumerate(design.kept, first):
        centre, scale = design.terms[at].unit
        change[column, column] = slope = 1 / (scale * design.scales[at])
        change[:first, column] = -slope * (centre + scale * design.shifts[at])
    return change


def _model(position: Position, fit: Fit, baseline: Floats) -> Tensors:
    family, design = position.family, position.design
    equations = _equations(family, fit)
    if not family.has_intercept:  # the baseline is that of the standardised columns at 0
        slopes = position.coefficients / design.scales[design.kept]
        equations[:, 0] -= slopes @ design.shifts[design.kept] + _at_centres(family, fit)
    with np.errstate(all="ignore"):
        layer = family.outputs(equations, baseline)
    if not (abs(layer) < SCALE.limit).all():
        raise FitError(
            "the regression's model has a weight that is not finite.",
            "Check the columns' centres and scales, and any follow-up times.",
        )
    return {f"{LAST_LAYER}weight": layer[:, 1:], f"{LAST_LAYER}bias": layer[:, 0]}


def _equations(family: Family, fit: Fit) -> Floats:
    """A fit on the model's inputs: for each equation, the bias and then the weights."""
    terms, (centre, scale) = {term.name: term for term in terms_of(family.schema)}, family.unit
    equations = np.zeros((len(family.equations), 1 + family.schema.width))
    equations[:, 0] = -centre
    for each in fit.coefficients:
        own = equations[family.equations.index(each.outcome)]
        if not (term := terms.get(each.term)):
            own[0] += each.estimate
        elif term.is_missing and term.feature.kind == "category":
            # A category that is not listed sets no input, and must come out as a missing one.
            own[1 + term.span.start : 1 + term.at] -= each.estimate
            own[0] += each.estimate
        else:
            own[[0, 1 + term.at]] += np.multiply(each.estimate, term.unit)
    return equations / scale


def _at_centres(family: Family, fit: Fit) -> float:
    """What the numbers' centres add to a single equation."""
    centres = {term.name: term.unit[0] for term in terms_of(family.schema)}
    return sum(each.estimate * centres[each.term] for each in fit.coefficients)


def has_known_terms(family: Family, fit: Fit) -> bool:
    names = {term.name for term in terms_of(family.schema)}
    named = [(each.outcome, each.term) for each in fit.coefficients]
    known = {*product(family.equations, {*names, *[INTERCEPT] * family.has_intercept})}
    return len(known.intersection(named)) == len(named) and names.issuperset(fit.dropped)


def is_model_of(family: Family, fit: Fit, model: Tensors) -> bool:
    """A baseline hazard is no part of a fit, and is not compared."""
    with np.errstate(all="ignore"):
        due = family.outputs(_equations(family, fit), np.full(family.baseline_shape, FLOOR, float))
    own, first = own_head(model), int(not family.has_intercept)
    return np.allclose(
        np.column_stack([own["bias"], own["weight"]])[:, first:], due[:, first:], 1e-9, 0
    )
