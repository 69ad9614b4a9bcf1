"""The judges add up how the model does on their test rows, and only safe figures are published."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal

from safe_tui.findings import FLOOR
from safe_tui.ledger.statements import Combined
from safe_tui.models.fixed_point import Scale
from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes import Scores, outcome_of
from safe_tui.outcomes.evaluation import Evaluation, Pooled
from safe_tui.outcomes.performance import ByClass, Figures, Performance, Withheld
from safe_tui.steps.step import MODEL, Ending, SummedStep, When, Work
from safe_tui.study.subgroups import named_subgroups

if TYPE_CHECKING:
    from safe_tui.protocol.state import StudyState


class Measured(Combined):
    """It does not name the sum, whose small cells could be guessed from a digest."""

    kind: Literal["measured"] = "measured"
    performance: Performance | None
    scores: Scores | None
    """Both are None where no figure rests on enough patients."""
    classes: ByClass
    """The test rows of each class, or the nearest counts that may be published."""
    withheld: Withheld | None
    """Where this is set, `performance` holds only what follows from the judges' reports."""


class _AnyTotal(Scale):
    """No total is out of range, so that a false one is set aside and does not end the study."""

    def terms(self, sites: int) -> int:
        return 2**64 // (self.limit << self.bits)


class Measures(SummedStep):
    name, label, phase, busy = "measures", "Measure", "judging", "measuring"
    when = When.AFTER_TRAINING
    reads = (MODEL,)
    scale = _AnyTotal(bits=16, limit=2**39)
    statement = Measured
    runs = "the last model, on this site's test patients"
    leaves = "counts and sums of how the model does on them, by class, subgroup and band of risk"

    @property
    def numbers(self) -> range:
        return range(1, 1 + self.study.is_judged)

    @cached_property
    def layout(self) -> Layout:
        return self._evaluation.layout(len(named_subgroups(self.study.data)))

    def make(self, work: Work) -> Tensors:
        from safe_tui.learning.measuring import judge_totals

        totals = work.test and judge_totals(self.study, work.inputs[MODEL], work.test)
        return totals or self.total({}, [])

    def conclude(self, ending: Ending) -> Measured:
        pooled = self._pool(ending.state, ending.output)
        return Measured(**ending.stamp, **pooled._asdict(), scores=self._scores(pooled.performance))

    def fault(self, state: "StudyState", said: Measured) -> str | None:
        """What is wrong with the statement, as far as can be told without the sum."""
        width, found = outcome_of(self.study.data).width, said.performance
        most_rows = _declared_rows(state) + FLOOR * width
        if len(said.classes) != width or not 0 < sum(said.classes) <= most_rows:
            return "its classes are not those of the judges' test rows"
        if said.withheld and found != self._pool(state, self.total({}, [])).performance:
            return "its figures do not follow from the judges' reports"
        if found and not (found.fits(width) and found.overall.class_rows == said.classes):
            return "its figures are of other classes"
        return None if said.scores == self._scores(found) else "its scores are not its figures"

    @property
    def _evaluation(self) -> Evaluation:
        return outcome_of(self.study.data).evaluation(self.study.report)

    def _pool(self, state: "StudyState", total: Tensors) -> Pooled:
        summed = state.rounds[self.name, 1].counted
        reported = [own for site, own in judges_figures(state).items() if site in summed]
        names = list(named_subgroups(self.study.data))
        return self._evaluation.pool(total, names, reported, _declared_rows(state))

    def _scores(self, found: Performance | None) -> Scores | None:
        return outcome_of(self.study.data).scores_in(found.overall) if found else None

    @property
    def readers(self) -> str:
        read = (
            "The coordinator reads the sum of those counts over the judges, which is this site's "
            "own if no other site judges."
            if self.is_secure
            else "The coordinator reads this site's counts."
        )
        return (
            f"{read} A count there may be of fewer than {FLOOR} patients. It enters no ledger or "
            "bundle: every site and the auditor get the figures of larger sets only."
        )

    def round_name(self, number: int) -> str:
        return "measuring"

    def subject(self, number: int) -> str:
        return "the round of measures"

    def progress(self, number: int) -> str:
        return "Measuring the model"

    def opening(self, number: int) -> str:
        return "The judges are measuring the model on their own test patients"

    def activity(self, number: int) -> str:
        return "Measuring the model"


def measured(state: "StudyState") -> Measured | None:
    """Once the judges' sum is done."""
    found = state.rounds.get((Measures.name, 1))
    return found.combined if found and isinstance(found.combined, Measured) else None


def judges_figures(state: "StudyState") -> dict[str, Figures]:
    """From the reports. Figures of other classes or rows than a judge declared are left out."""
    width = outcome_of(state.study.data).width
    return {
        site: own
        for site, report in state.reports.items()
        if (own := report.performance)
        and (size := state.members[site].judges)
        and (len(own.class_rows), own.rows) == (width, size.rows)
    }


def _declared_rows(state: "StudyState") -> int:
    summed = state.rounds[Measures.name, 1].counted
    return sum(size.rows for site in summed if (size := state.members[site].judges))
