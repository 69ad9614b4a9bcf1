"""Studies whose sites judge, with the same test patients and the same result in every run."""

import asyncio
import csv

from safe_tui.audit.auditing import audit
from safe_tui.data import write_table
from safe_tui.ledger.statements import Reported
from safe_tui.steps.describe import Describe
from tests.consortium import JUDGED, SITES, Consortium, QuickLearner, write_patients

FOUR = (*SITES, "west")


class Judging(QuickLearner):
    """Its description, its report and its measures are real."""

    def answer(self, step, *given, **more):
        maker = super(QuickLearner, self) if isinstance(step, Describe) else super()
        return maker.answer(step, *given, **more)


def write_split(path, seed, test_rows=60):
    header, *rows = csv.reader(write_patients(path, 80 + test_rows, seed).read_text().splitlines())
    marked = ([*row, "train" if at < 80 else "test"] for at, row in enumerate(rows))
    write_table(path, [*header, "part"], marked)
    return path


def judged_study(folder, *settings, sites=SITES, small=(), learner=Judging):
    """The `small` sites have too few test patients to judge."""
    folder.mkdir(exist_ok=True)
    data = {
        site: write_split(folder / f"{site}.csv", seed, 6 if site in small else 60)
        for seed, site in enumerate((*sites, "late"), 1)
    }
    settings = JUDGED, "data.split=part", "training.rounds=1", "report.table_1=false", *settings
    test = write_split(folder / "test.csv", seed=0)
    return Consortium(folder, *settings, sites=sites, test=test, data=data, learner=learner)


def outcome(study):
    """All that a study found, without its keys and times."""
    state = study.state()
    sums = [each.combined for each in state.rounds.values() if each.combined]
    figures = [each.model_dump(exclude={"time", "study"}) for each in sums]
    return figures, state.reports, state.ending.assessment


async def audited(study):
    return audit(await asyncio.to_thread(study.export, "bundle"))


def holding_reports(*sites):
    """A network on which the reports of these sites wait until its `go_on` is set."""

    async def network(call):
        if call.site in sites and isinstance(call.statement, Reported):
            await network.go_on.wait()
        return await call.send()

    network.go_on = asyncio.Event()
    return network
