"""The last round of a regression: its standard errors, and the model that predicts."""

from typing import NamedTuple

import numpy as np

from safe_tui.models.heads import LAST_LAYER
from safe_tui.models.tensors import Tensors
from safe_tui.models.wide_sums import SCALE
from safe_tui.regression.newton import RIDGE, SETTLED, Position, Surface, packed, unpacked
from safe_tui.regression.results import Coefficient, Fit, FitError
from safe_tui.regression.terms import Floats, Role, Rows, Sums
from safe_tui.study.schema import NumberFeature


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
    if total["overflows"][0] or not surface.length < SETTLED:
        raise FitError(
            "the regression's last sum does not agree with those before it.",
            "A site may have changed its data meanwhile. Draft the study again.",
        )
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
    return Result(_model(position, total["baseline"]), fit)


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
    errors = np.sqrt(np.maximum(((change @ covariance) * change).sum(axis=1), 0))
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
            p_value=2 * float(stdtr(freedom, -abs(estimate) / error)) if error else 0,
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
        feature, (centre, scale) = design.terms[at].feature, (0.0, 1.0)
        if isinstance(feature, NumberFeature) and design.terms[at].level is None:
            centre, scale = feature.centre, feature.scale
        change[column, column] = slope = 1 / (scale * design.scales[at])
        change[:first, column] = -slope * (centre + scale * design.shifts[at])
    return change


def _model(position: Position, baseline: Floats) -> Tensors:
    family, design, first = position.family, position.design, position.family.has_intercept
    slopes = position.coefficients[:, first:] / design.scales[design.kept]
    bias = position.coefficients[:, :first].sum(axis=1) - slopes @ design.shifts[design.kept]
    weight = np.zeros((len(slopes), family.schema.width))
    for own, at in zip(slopes.T, design.kept, strict=True):
        term = design.terms[at]
        if term.is_missing and term.feature.kind == "category":
            # A category that is not listed sets no input, and must come out as a missing one.
            weight[:, term.span.start : term.at] -= own[:, None]
            bias += own
        else:
            weight[:, term.at] += own
    with np.errstate(all="ignore"):
        layer = family.outputs(np.column_stack([bias, weight]), baseline)
    if not (abs(layer) < SCALE.limit).all():
        raise FitError(
            "the regression's model has a weight that is not finite.",
            "Check the columns' centres and scales, and any follow-up times.",
        )
    return {f"{LAST_LAYER}weight": layer[:, 1:], f"{LAST_LAYER}bias": layer[:, 0]}
