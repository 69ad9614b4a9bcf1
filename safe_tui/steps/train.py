"""FedAvg: each site trains the model on its rows, and the updates become the next model."""

from functools import cached_property

from safe_tui.ledger.statements import Averaged
from safe_tui.models import tensors
from safe_tui.models.architecture import BY_DIGEST
from safe_tui.models.tensors import Layout, Tensors
from safe_tui.outcomes import model_layout
from safe_tui.steps.aggregation import AGGREGATIONS
from safe_tui.steps.step import MODEL, Ending, Inputs, SummedStep, Uploads, When, Work
from safe_tui.study.seeds import sampled_sites
from safe_tui.text import counted


class Train(SummedStep):
    name, label, phase, busy = "update", "Train", "training", "training"
    when = When.TRAINING
    is_repeated = True
    budget_part = "update"
    reads = (MODEL,)
    output_name, publishes, statement = "average", MODEL, Averaged

    @classmethod
    def tag(cls) -> str:
        return ""  # as format 1 has it, where no other step is summed

    @property
    def numbers(self) -> range:
        return range(1, self.study.training.rounds + 1)

    def asked(self, sites: tuple[str, ...], number: int) -> tuple[str, ...]:
        return sampled_sites(self.study, sites, number)

    @property
    def is_kept(self) -> bool:
        return self.study.training.keep_updates

    @cached_property
    def layout(self) -> Layout:
        """A frozen backbone does not change, so it is not sent."""
        return {n: form for n, form in self.output_layout.items() if self.study.model.trains(n)}

    @cached_property
    def output_layout(self) -> Layout:
        return model_layout(self.study)

    def make(self, work: Work) -> Tensors:
        from safe_tui.learning.training import train

        parent = work.inputs[MODEL]
        return train(self.study, parent, work.data, work.site, work.number, work.on_batch, work.key)

    def total(self, inputs: Inputs, uploads: Uploads) -> Tensors:
        if not uploads:  # every site that was asked has left
            return {name: inputs[MODEL][name] for name in self.layout}
        training = self.study.training
        return AGGREGATIONS[training.aggregation].combine(inputs[MODEL], uploads, training)

    def output(self, inputs: Inputs, total: Tensors) -> Tensors:
        if self.study.stores_backbone_once:
            return tensors.Revised.of(inputs[MODEL], total)
        return {**inputs[MODEL], **total} if self.study.model.freeze_backbone else total

    def conclude(self, ending: Ending) -> Averaged:
        from safe_tui.learning.scoring import score_model

        scores = score_model(self.study, ending.output, ending.test) if ending.test else None
        return Averaged(**ending.stamp, scores=scores, model=ending.digest())

    @property
    def method(self) -> str:
        return AGGREGATIONS[self.study.training.aggregation].description

    @property
    def runs(self) -> str:
        model, training = self.study.model, self.study.training
        words = self.study.architecture.description
        if model.pretrained:
            source = "a file" if model.pretrained.startswith(BY_DIGEST) else model.pretrained
            words += f" that the coordinator starts from {source}"
        if model.freeze_backbone:
            words += ", of which only the last layer trains"
        words += f", for {counted(training.rounds, 'round')}"
        words += f" of {counted(training.local_epochs, 'epoch')}"
        if training.augment:
            words += f", with random changes to the images ({', '.join(training.augment)})"
        if training.site_fraction < 1:
            words += f" (each round asks {training.site_fraction:.0%} of the sites, drawn by lot)"
        return words

    @property
    def leaves(self) -> str:
        sent = "last layer" if self.study.model.freeze_backbone else "weights"
        return f"the trained {sent} of each round"

    @property
    def readers(self) -> str:
        if self.is_secure and self.study.training.quorum:
            return (
                f"{super().readers} A round can close without a site, and sums with and without "
                "it give away much of its update."
            )
        if self.is_secure:
            return super().readers
        kept = "An auditor gets them too." if self.is_kept else "It deletes them once averaged."
        return (
            f"The coordinator reads each update. {kept} The other sites get each average, and all "
            "of them together could work out this site's update: of two sites, each can."
        )

    def round_name(self, number: int) -> str:
        return str(number)

    def subject(self, number: int) -> str:
        return f"round {number}"

    def progress(self, number: int) -> str:
        return f"Round {number} of {self.study.training.rounds}"

    def activity(self, number: int) -> str:
        return f"Training round {number}"
