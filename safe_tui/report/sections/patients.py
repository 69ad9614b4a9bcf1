"""Patients and events, what was left out, and Table 1."""

from collections.abc import Iterator
from dataclasses import replace

from safe_tui.homes.table_1 import TABLE_1_FILE, Line, TableOne, table_1_csv, why_no_table_1
from safe_tui.report.paper import Cell, Column, Figure, Paper, Row, Table
from safe_tui.report.plots import flow_chart
from safe_tui.report.source import Source
from safe_tui.report.words import joined
from safe_tui.steps.validation import validation_patients
from safe_tui.text import counted, sentence


def write(paper: Paper, source: Source) -> None:
    section, found = paper.section("Patients"), source.table_1
    if source.trained:
        section.say(*_training(source), *_left_out(source))
        section.say(*_testing(source))
        section.add(_flow(source))
    if found:
        section.add(_table_1(found))
    else:
        section.counts[Table.kind] += 1  # "Table 1" never means anything else
        asked = source.study.report.table_1
        unasked = "There is no Table 1, because this study did not ask the sites for one."
        section.say(why_no_table_1(source.state) if asked else unasked)
    section.add(_by_site(source))


def _training(source: Source) -> Iterator[str]:
    sizes = [answer.patients for answer in source.trained.values()]
    rows = sum(answer.rows for answer in source.trained.values())
    several = f", with {counted(rows, source.record)}" * (rows != source.patients)
    yield f"{source.training_words} {counted(source.patients, 'patient')}{several} (Figure 1)."
    if source.table_1:
        yield from _outcomes(source, source.table_1)
    if held := sum(validation_patients(source.study, size) for size in sizes):
        yield f"Of the {source.patients:,}, {held:,} served only to choose the best round."
    if min(sizes) < max(sizes):
        yield f"The sites gave from {min(sizes):,} to {max(sizes):,} patients each (Table 2)."
    else:
        yield f"Each site gave {sizes[0]:,} (Table 2)."
    if not source.study.data.patient:
        yield f"With no patient identifier, each {source.record} counts as one patient."


def _outcomes(source: Source, found: TableOne) -> Iterator[str]:
    data, patients = source.study.data, found.table.patients
    yield "Table 1 describes " + ("them." if patients == source.patients else f"{patients:,}.")
    if found.events is not None:
        what = "an event" if data.time else f"the outcome '{data.class_names[1]}'"
        yield f"Of these, {found.events:,} ({found.events / patients:.1%}) had {what}."
    if (measure := found.table.measure) and measure.mean is not None:
        text = next(line.text for line in found.lines() if line.mean is not None)
        what = f"follow-up ({data.time})" if data.time else data.label
        yield f"Their mean {what} was {text.replace('(', '(SD ').replace('SD SD', 'SD')}."


def _left_out(source: Source) -> Iterator[str]:
    data = source.study.data
    if source.table_1:
        yield source.table_1.left_out_note()
        return
    incomplete = data.kind == "table" and data.takes_complete_cases
    yield (
        f"{sentence(source.record)}s with no outcome{' or a missing predictor' * incomplete} were "
        "left out at the sites. This study did not count them."
    )


def _testing(source: Source) -> Iterator[str]:
    state, study = source.state, source.study
    if not study.is_valued:
        yield "No patients were set aside to test the model."
    elif not study.is_judged:
        yield (
            f"The model was tested on {counted(state.frozen.test_rows or 0, source.record)} that "
            "the coordinator held, and had fixed before any training."
        )
        if givers := study.valuation.test_from:
            yield f"They came from {joined(givers)}."
    else:
        by_column = f"by the column '{study.data.split}'"
        how = by_column if study.data.split else f"{study.data.test_share:.0%}, drawn at random"
        yield f"Each site kept some patients out of training ({how}), to test the model."
        if tested := _test_patients(source):
            yield (
                f"It was tested on {counted(sum(tested.values()), 'patient')} at "
                f"{counted(len(tested), 'site')}. A site that tests is called a judge."
            )
        if small := [site for site in source.trained if not state.members[site].judges]:
            yield f"At {joined(small)}, these patients or their outcomes were too few for a test."


def _test_patients(source: Source) -> dict[str, int]:
    """Of the sites that reported."""
    sizes = ((site, source.state.members[site].judges) for site in source.state.reports)
    return {site: size.patients for site, size in sizes if size}


def _flow(source: Source) -> Figure:
    state, found, overview = source.state, source.table_1, source.overview
    lines = found.left_out_lines() if found else ()
    left_out = [f"{line.name}: {line.text}" for line in lines if line.count != 0]
    data = source.study.data
    had = "with an event" if data.time else f"with '{''.join(data.class_names[-1:])}'"
    records = f"{sentence(source.record)}s at {counted(len(source.trained), 'site')}"
    use = "train and validate" if source.study.training.validation else "train"
    training = [f"Used to {use} the model", counted(source.patients, "patient")]
    if found and found.events is not None and found.table.patients == source.patients:
        training.append(f"{found.events:,} {had}")
    test, tested = [], _test_patients(source)
    if overview and overview.performance:
        whole = overview.lines[0]
        size = whole.figures.patients
        if not tested or size == sum(tested.values()):
            test = [counted(size, "patient")]
            test += [] if whole.events is None else [f"{whole.events:,} {had}"]
    if not test and (tested or state.frozen.test_rows):
        rows = counted(state.frozen.test_rows or 0, source.record)
        test = [counted(sum(tested.values()), "patient") if tested else rows]
    chart = flow_chart(
        [records],
        left_out and [f"{sentence(source.record)}s left out", *left_out],
        training,
        test and ["Used to test the model", *test],
        [] if source.study.is_judged else ["The coordinator's test set"],
    )
    return Figure("patient-flow", "The flow of patients through the study.", "", [chart])


def _characteristics(found: TableOne) -> Iterator[Row]:
    groups: list[list[Line]] = []
    for line in found.lines():
        if not line.level:
            groups.append([])
        groups[-1].append(line)
    for head, *levels in groups:
        if [line.level for line in levels] == ["0", "1"]:  # a paper gives only those who have it
            yield Row(f"{head.name} = 1", (levels[1].text, head.missing_text))
            continue
        yield Row(head.name, (head.text, head.missing_text), "group" if levels else "plain")
        yield from (Row(line.level, (line.text, line.missing_text), "level") for line in levels)


def _table_1(found: TableOne) -> Table:
    shown = 2 if any(line.missing_text not in ("", "0") for line in found.lines()) else 1
    rows = [replace(row, cells=row.cells[:shown]) for row in _characteristics(found)]
    return Table(
        TABLE_1_FILE,
        "Characteristics of the patients on whom the model was trained.",
        "Characteristic",
        [Column("n (%), or mean (SD)"), Column("Missing, n (%)")][:shown],
        rows,
        [
            *found.notes(),
            "Each site counted its own patients. The audit cannot check these figures.",
        ],
        table_1_csv(found),
    )


def _by_site(source: Source) -> Table:
    state, trained = source.state, source.trained
    members = state.members
    counts: dict[str, dict[str, int]] = {
        "Training patients": {site: answer.patients for site, answer in trained.items()},
        f"Training {source.record}s": {site: answer.rows for site, answer in trained.items()},
        "Test patients": _test_patients(source),
    }
    if all(answer.rows == answer.patients for answer in trained.values()):
        del counts[f"Training {source.record}s"]
    if not trained:
        counts["Patients offered"] = {
            site: own.patients for site, own in members.items() if own.rows
        }
    counts = {title: own for title, own in counts.items() if own}
    totals = [Cell.of(sum(own.values())) for own in counts.values()]
    done = [each for each in state.training if each.is_done]
    attended = {site: sum(site in each.counted for each in done) for site in members}
    if not counts or min(attended.values()) < len(done):
        counts[f"Rounds attended, of {len(done):,}"] = attended
        totals.append(Cell(""))
    rows = [Row(site, [Cell.of(own.get(site)) for own in counts.values()]) for site in members]
    return Table(
        "sites.csv",
        "Patients at each site.",
        "Site",
        [*map(Column, counts)],
        [*rows, Row("All sites", totals, "total")],
        ["The counts are the sites' own signed word. A blank means that a site gave no count."],
    )
