"""Checks a bundle's models, heads and updates against the ledger."""

from typing import get_args

import numpy as np

from safe_tui.audit import layout
from safe_tui.audit.bundle import Bundle
from safe_tui.audit.report import AuditError, Report
from safe_tui.federation.coefficients import aggregation, tensors, uploads
from safe_tui.federation.coefficients.heads import LAST_LAYER
from safe_tui.federation.coefficients.tensors import Layout, Tensors, TensorStore
from safe_tui.federation.history.state import Answer, Round, StudyState
from safe_tui.federation.history.statements import Stage

_AGGREGATIONS = {
    "mean": "mean of the signed updates, by row count",
    "clipped": "mean of the signed updates, clipped, by row count",
    "median": "median of the signed updates",
}
_MOST_FAILURES = 5
"""Then checking stops, so that a bundle of many large, bad files cannot hold up the auditor."""


class _GivenUpError(Exception):
    pass


class Coefficients:
    def __init__(self, bundle: Bundle, state: StudyState, report: Report) -> None:
        self._bundle = bundle
        self._state = state
        self._report = report

    def load(self, digest: str) -> Tensors:
        name = layout.tensor_file(digest)
        data = self._bundle.read(name, uploads.most_sealed_bytes(self._state.frozen))
        if self._bundle.manifest.files[name] != digest:
            raise AuditError("The file is not the one that was signed in the ledger.")
        return tensors.decode(data)

    def _open(self, digest: str) -> Tensors:
        """Only for a file that `load` has accepted. Memory then holds one tensor at a time."""
        return TensorStore(self._bundle.path / layout.TENSORS).open(digest)

    def check(self) -> bool:
        """Whether the models and heads are sound enough to be valued."""
        try:
            return self._check()
        except _GivenUpError:
            self._report.skipped.append("The other models, heads and updates: too much has failed.")
            return False

    def _check(self) -> bool:
        state, report, before = self._state, self._report, len(self._report.failures)
        with report.about(f"{layout.tensor_file(state.frozen.first_model)} (first model)"):
            first = self.load(state.frozen.first_model)
            _require_classifier(first, len(state.study.data.classes))
        if len(report.failures) > before:
            return False
        model = tensors.layout_of(first)
        update, head = (uploads.due_layout(state.study, stage, first) for stage in get_args(Stage))
        with report.proving("Each model is the one that the ledger names."):
            for number, digest in enumerate(layout.models(state)):
                self._sound(digest, model, f"model of round {number}")
        if state.valued:
            with report.proving("Each head is the one that its site signed."):
                for site, answer in state.valued.items():
                    self._sound_upload(site, answer, head)
        sound = len(report.failures) == before
        if state.study.privacy.secure_aggregation:
            report.asserted.append("Each average: under secure aggregation no update can be read.")
        elif not state.study.training.keep_updates:
            report.skipped.append("The averages: this study did not keep its updates.")
        elif state.rounds:
            how = _AGGREGATIONS[state.study.training.aggregation]
            with report.proving(f"Each model is the {how}."):
                for each in state.rounds:
                    self._check_average(each, update)
        return sound

    def _check_average(self, closed: Round, update: Layout) -> None:
        counted = closed.counted.items()
        sound = [self._sound_upload(site, answer, update) for site, answer in counted]
        if not all(sound) or not closed.averaged:
            return
        number, digest = closed.averaged.round, closed.averaged.model
        with self._report.about(f"{layout.tensor_file(digest)} (model of round {number})"):
            study, parent = self._state.study, self.load(closed.opened.parent)
            updates = [(self._open(a.upload.plaintext), a.rows) for _, a in counted]
            found = aggregation.next_model(study, parent, updates)
            claimed = self.load(digest)
            if not all(np.array_equal(claimed.get(name, ()), found[name]) for name in found):
                how = _AGGREGATIONS[study.training.aggregation]
                raise AuditError(f"Rule 'average': it is not the {how}.")

    def _sound_upload(self, site: str, answer: Answer, expected: Layout) -> bool:
        what = f"entry {answer.index}, {answer.upload.kind} of {site}"
        return self._sound(answer.upload.plaintext, expected, what)

    def _sound(self, digest: str, expected: Layout, what: str) -> bool:
        failures = self._report.failures
        before = len(failures)
        if before > _MOST_FAILURES:
            raise _GivenUpError
        with self._report.about(f"{layout.tensor_file(digest)} ({what})"):
            tensors.check(self.load(digest), expected)
        return len(failures) == before


def _require_classifier(model: Tensors, classes: int) -> None:
    weight, bias = model.get(f"{LAST_LAYER}weight"), model.get(f"{LAST_LAYER}bias")
    if weight is None or bias is None or (weight.shape[:-1], bias.shape) != ((classes,),) * 2:
        raise AuditError("It has no last layer for the study's classes.")
    if any(tensor.dtype not in (np.float32, np.int64) for tensor in model.values()):
        raise AuditError("It holds a tensor that is neither float32 nor int64.")
