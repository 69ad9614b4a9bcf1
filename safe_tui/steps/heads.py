"""Each site fits a head on the final model's features. The heads play the study's game."""

from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes import outcome_of
from safe_tui.steps.step import FIRST_MODEL, MODEL, Step, When, Work


class Heads(Step):
    name, label, phase, busy = "head", "Heads", "heads", "fitting"
    when = When.AFTER_TRAINING
    is_valued = True
    budget_part = "head"
    leaves = "the head"

    @property
    def numbers(self) -> range:
        """Its one round has the number of the model that it reads."""
        return range(self.study.training.rounds, self.study.training.rounds + 1)

    @property
    def patience(self) -> int:
        # A site that distils trains every round again, and must not go unvalued for it.
        return self.study.training.rounds + 1 if self._is_distilled else 1

    @property
    def reads(self) -> tuple[str, ...]:
        return (MODEL, FIRST_MODEL) if self._is_distilled else (MODEL,)

    @property
    def layout(self) -> Layout:
        shape = outcome_of(self.study.data).width, self.study.architecture.features
        return {"weight": ("float32", shape), "bias": ("float32", shape[:1])}

    def make(self, work: Work) -> Tensors:
        from safe_tui.learning.distilling import distil_head
        from safe_tui.learning.heads import fit_head

        study, final = self.study, work.inputs[MODEL]
        if self._is_distilled:
            first = work.inputs[FIRST_MODEL]
            return distil_head(study, first, final, work.data, work.site, work.on_batch)
        return fit_head(study, final, work.data, work.site, work.number)

    @property
    def runs(self) -> str:
        if self._is_distilled:
            return "as much again alone, and one linear layer that mimics the result (the head)"
        return "one logistic regression (the head)"

    def round_name(self, number: int) -> str:
        return "heads"

    def subject(self, number: int) -> str:
        return "the round of heads"

    def progress(self, number: int) -> str:
        return "Fitting heads"

    def opening(self, number: int) -> str:
        return "Training is over; the sites are fitting their heads"

    def activity(self, number: int) -> str:
        return "Training alone, to make the head" if self._is_distilled else "Fitting the head"

    @property
    def _is_distilled(self) -> bool:
        return self.study.method == "distilled"
