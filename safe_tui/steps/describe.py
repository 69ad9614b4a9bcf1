"""Each site sends counts and moments of the patients that train. Their sum becomes Table 1.

A patient is described by their first row, so every count is of patients, and none twice.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from safe_tui.data.dataset import LeftOut, Lost
from safe_tui.data.tables.findings import CLIP
from safe_tui.data.targets import measure_of
from safe_tui.findings import FLOOR
from safe_tui.models.fixed_point import Scale
from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.steps import moments
from safe_tui.steps.moments import InconsistentError, Tally
from safe_tui.steps.step import Ending, SummedStep, When, Work
from safe_tui.steps.table_1 import Column, Described, LeftOutRows, Table, suppressed
from safe_tui.study.schema import CategoryFeature, Feature, NumberFeature
from safe_tui.study.settings import Study
from safe_tui.study.sites import FEWEST_IN_SECURE_SUM


def against_table_1(study: Study) -> str | None:
    """Why a draft has none: it would need a flag, or wait for a site that training does not."""
    privacy, training = study.privacy, study.training
    if privacy.epsilon is not None:
        return "privacy.epsilon does not cover it"
    if not privacy.secure_aggregation:
        return "the coordinator would read each site's own counts"
    if training.quorum or training.site_fraction < 1:
        return "it would wait for every site"
    return None


class Describe(SummedStep):
    name, label, phase, busy = "description", "Describe", "describing", "counting"
    formats = (2,)
    when = When.BEFORE_TRAINING
    scale = Scale(bits=0, limit=2**moments.WORD_BITS)
    has_fixed_sites = True
    how_to_omit = "with report.table_1 = false"
    output_name, statement = "figure of Table 1", Described
    runs = "a count of the patients that train"

    @property
    def numbers(self) -> range:
        return range(1, 2 if self.study.report.table_1 else 1)

    @property
    def features(self) -> Sequence[Feature]:
        return self.study.data.features if self.study.data.kind == "table" else ()

    @property
    def outcomes(self) -> list[str]:
        return list(outcome_of(self.study.data).counts(np.empty(0, np.int64)))

    @property
    def measure(self) -> NumberFeature | None:
        """The follow-up time, or a label that is a number. Its sums follow the features'."""
        return measure_of(self.study.data)

    @cached_property
    def layout(self) -> Layout:
        numbers = sum(isinstance(each, NumberFeature) for each in (*self.features, self.measure))
        levels = sum(each.width for each in self.features if isinstance(each, CategoryFeature))
        shapes = {
            "patients": (1,),
            "rows": (1,),
            "left_out": (len(LeftOut._fields), len(Lost._fields)),
            "outcomes": (len(self.outcomes),),
            "categories": (levels,),
            "tallies": (numbers, moments.TALLY_WIDTH),
            "moments": (numbers, *moments.MOMENTS_SHAPE),
        }
        return {name: ("int64", shape) for name, shape in shapes.items() if shape[0]}

    def make(self, work: Work) -> Tensors:
        data, first, at = work.data, work.data.one_row_each(), 0
        unclipped = data.unclipped and data.unclipped.take(first)
        parts: dict[str, list[Any]] = {
            "patients": [len(first)],
            "rows": [len(data.labels)],
            "left_out": list(data.left_out),
            "outcomes": list(outcome_of(self.study.data).counts(data.labels[first]).values()),
            "categories": [],
            "tallies": [],
            "moments": [],
        }

        def add(feature: NumberFeature, known: NDArray[np.float64]) -> None:
            # As a clipped study has them, so that 0 and 1 are told in one way.
            known = np.where(abs(known) > CLIP, known, known.clip(-CLIP, CLIP).astype(np.float32))
            parts["tallies"].append(Tally.of(feature, known, len(first) - len(known)))
            parts["moments"].append(moments.moments_of(known))

        for feature in self.features:
            block = data.inputs[:][first, at : at + feature.width]
            if isinstance(feature, NumberFeature):
                scaled = block[:, 0].astype(np.float64)
                scaled = unclipped.restore(at, scaled) if unclipped else scaled
                add(feature, scaled[block[:, 1] == 0])
            else:  # a category that the study does not list counts as missing
                listed = np.count_nonzero(block[:, :-1], axis=0).tolist()
                parts["categories"] += [*listed, len(first) - sum(listed)]
            at += feature.width
        if measure := self.measure:
            values = data.labels.reshape(len(data.labels), -1)[first, 0]
            add(measure, (values - measure.centre) / measure.scale)
        return {name: np.array(parts[name], np.int64) for name in self.layout}

    def conclude(self, ending: Ending) -> Described:
        counted = ending.state.rounds[self.name, 1].counted.values()
        patients, rows = sum(each.patients for each in counted), sum(each.rows for each in counted)
        return Described(**ending.stamp, table=self.table(ending.output, patients, rows))

    def conclude_without_sum(self, stamp: dict[str, Any]) -> Described:
        return Described(**stamp, table=None)

    def table(self, total: Tensors, patients: int, rows: int) -> Table | None:
        """What may be published of the sum over sites that approved so many patients and rows."""
        if patients < FLOOR or (total["patients"][0], total["rows"][0]) != (patients, rows):
            return None
        try:
            outcomes = _published(total["outcomes"].tolist(), patients) if self.outcomes else ()
            columns = list(self._columns(total, patients))
            no_label, incomplete = (_lost_rows(Lost(*each)) for each in total["left_out"].tolist())
        except InconsistentError:
            return None
        measure = columns.pop() if self.measure else None
        return Table(
            patients=patients,
            rows=rows,
            outcomes=outcomes,
            measure=measure,
            columns=tuple(columns),
            left_out=LeftOutRows(no_label=no_label, incomplete=incomplete),
        )

    def _columns(self, total: Tensors, patients: int) -> Iterator[Column]:
        unread = {name: iter(tensor.tolist()) for name, tensor in total.items()}
        for feature in filter(None, (*self.features, self.measure)):
            if isinstance(feature, NumberFeature):
                tally = Tally(*next(unread["tallies"]))
                yield moments.number_column(feature, patients, tally, next(unread["moments"]))
            else:
                counts = [next(unread["categories"]) for _ in range(feature.width)]
                yield Column(counts=_published(counts, patients))

    @property
    def leaves(self) -> str:
        parts = ["the count of each outcome"] if self.outcomes else []
        parts.append("how many rows were left out and why")
        if self.measure:
            whose = "follow-up times" if self.study.data.time else "labels"
            parts.append(f"the {whose}' sum and sum of squares")
        if self.features:
            parts.append("each column's counts, sum and sum of squares")
        return f"a description for Table 1 ({', '.join(parts[:-1])}, and {parts[-1]})"

    @property
    def readers(self) -> str:
        read = (
            "Each description is masked, so the coordinator learns only their sum, over "
            f"{FEWEST_IN_SECURE_SUM} sites or more."
            if self.is_secure
            else "The coordinator reads each description, and adds them up."
        )
        return (
            f"{read} That sum can hold counts of fewer than {FLOOR} patients. Only the coordinator "
            "reads it, and it enters no ledger or bundle. Every site and the auditor get Table 1, "
            "in which such counts are withheld."
        )

    def round_name(self, number: int) -> str:
        return "describe"

    def subject(self, number: int) -> str:
        return "the round for Table 1"

    def progress(self, number: int) -> str:
        return "Describing the patients"

    def opening(self, number: int) -> str:
        return "The sites are describing their patients, for Table 1"

    def activity(self, number: int) -> str:
        return "Counting patients, for Table 1"


def _lost_rows(lost: Lost) -> int | None:
    """No other figure includes these rows, so withholding their count is enough."""
    if not min(lost.rows, 1) <= lost.patients <= lost.rows < 2**53 or lost.rows < 0:
        raise InconsistentError
    return None if 0 < lost.patients < FLOOR else lost.rows


def _published(counts: Sequence[int], patients: int) -> tuple[int | None, ...]:
    if min(counts) < 0 or sum(counts) != patients:
        raise InconsistentError
    return suppressed(counts)
