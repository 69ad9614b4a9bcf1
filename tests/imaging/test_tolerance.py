"""The audit of a study on images, on a machine whose single precision rounds otherwise."""

import asyncio

import numpy as np
import pytest

from safe_tui.audit.auditing import audit
from safe_tui.data import Dataset
from safe_tui.learning import scoring
from safe_tui.learning.networks import first_weights
from safe_tui.outcomes import outcome_of
from tests.consortium import SITES, Consortium
from tests.imaging.samples import scans, study_of, write_archive


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A third of its labels are wrong, so that the classes mingle."""
    folder, random = tmp_path_factory.mktemp("tolerance"), np.random.default_rng(0)
    test, *own = (
        write_archive(folder / f"{n}.npz", images, labels ^ (random.random(len(labels)) < 1 / 3))
        for n, (images, labels) in enumerate(scans(rows, seed=rows) for rows in (600, 60, 61, 62))
    )
    settings = (
        "model.width=2",
        "model.hidden=8",
        "training.local_epochs=9",
        "valuation.method=paper",
    )
    data = dict(zip(SITES, own, strict=True))
    study = Consortium(folder, *settings, test=test, data=data, label=None)
    asyncio.run(study.run())
    return study.test, study.export("with"), study.export("without", "without-game")


def round_otherwise(monkeypatch, most):
    logits, random = scoring._logits, np.random.default_rng(0)

    def moved(*given, **options):
        return [
            each + random.uniform(-most, most, each.shape) for each in logits(*given, **options)
        ]

    monkeypatch.setattr(scoring, "_logits", moved)


def test_it_passes_within_the_tolerance_and_finds_the_values_exactly(study, monkeypatch):
    test, with_game, without = study
    assert audit(without, test).ok
    round_otherwise(monkeypatch, 0.9 * scoring.LOGIT_TOLERANCE)
    report = audit(with_game, test)
    assert report.ok and report.game_checked, report.failures
    assert "to the last digit" in " ".join(report.proved)
    report = audit(without, test)
    assert report.verdict == "incomplete", report.failures
    assert "--with-game" in " ".join(report.skipped)


def test_it_fails_beyond_the_tolerance(study, monkeypatch):
    test, with_game, without = study
    round_otherwise(monkeypatch, 0.02)
    assert "Rule 'game'" in " ".join(audit(with_game, test).failures)
    monkeypatch.undo()
    logits = scoring._logits
    monkeypatch.setattr(scoring, "_logits", lambda *a, **k: [-each for each in logits(*a, **k)])
    failures = " ".join(audit(without, test).failures)
    assert "Rule 'scores': the final model" in failures and "Rule 'performance'" in failures


def test_the_range_of_scores_is_narrow_and_holds_those_of_double_precision():
    study, (images, labels) = study_of("model.width=4", "model.hidden=16"), scans(300)
    data, model = Dataset(np.float32(images[:, None] / 16), labels), first_weights(study)
    outputs = scoring.plausible_outputs(study, model, data)
    own, best, worst = (outcome_of(study.data).score(each, labels).auroc for each in outputs)
    exact = scoring.score_model(study.model_copy(update={"format": 1}), model, data).auroc
    assert worst < own < best and worst < exact < best and best - worst < 0.02
