"""The answer of `safe simulate` as tables, drawn from its JSON so that the two cannot differ."""

from collections.abc import Sequence

from safe_tui.cli import shell
from safe_tui.cli.table import print_table
from safe_tui.cli.value import tables as value_tables
from safe_tui.cli.value.tables import Json
from safe_tui.outcomes import Scores
from safe_tui.simulation.comparing import shares_of_total
from safe_tui.text import counted, duration

METHODS = {
    "safe": "SaFE",
    "safe-paper": "SaFE as in the paper",
    "tmc": "TMC",
    "leave-one-out": "Leave-one-out",
    "size": "By size",
    "equal": "Equal split",
    "another-seed": "Another seed (floor)",
}
_FIGURES = {
    "worst_share_error": ("Worst share error", ".2f"),
    "pearson": ("Pearson", "z.3f"),
    "spearman": ("Spearman", "z.3f"),
    "cosine": ("Cosine", "z.4f"),
}


def show(answer: Json) -> None:
    shell.say(f"{title(answer)}, {counted(answer['test_rows'], 'test row')}")
    sites = [[site["name"], f"{site['rows']:,}", _mix(site)] for site in answer["sites"]]
    print_table(["Site", "Rows", "Largest classes"], sites)
    shell.say("")
    for whose, scores in answer["scores"].items():
        shell.say(f"{whose.capitalize():<10} {Scores(**scores).describe()}")
    shell.say("")
    value_tables.show(answer["assessment"])
    if "comparison" in answer:
        _compare(answer)


def title(answer: Json) -> str:
    rounds = counted(answer["rounds"], "round")
    return f"Split {answer['split']}, seed {answer['seed']}, {len(answer['sites'])} sites, {rounds}"


def true_shares(answer: Json) -> Sequence[float] | None:
    return shares_of_total([site["value"] for site in answer["retrained"]["sites"]])


def figure(number: float | None, form: str) -> str:
    return "-" if number is None else format(number, form)


def _compare(answer: Json) -> None:
    truth, entries = answer["retrained"]["sites"], answer["comparison"]
    took = _time(answer["seconds"]["retraining"])
    shell.say("", f"Against retraining all {2 ** len(truth) - 1:,} coalitions, which took {took}")
    columns = (truth, entries[0]["values"], true_shares(answer), entries[0]["shares"])
    print_table(
        ["Site", "Retrained value", "SaFE's value", "Retrained share", "SaFE's share"],
        (
            [site["name"], f"{site['value']:.4f}", f"{ours:.4f}", *(figure(s, ".2%") for s in both)]
            for site, ours, *both in zip(*(c or [None] * len(truth) for c in columns), strict=True)
        ),
    )
    print_table(
        ["Method", *(heading for heading, _ in _FIGURES.values()), "Time"],
        (
            [
                METHODS[entry["method"]],
                *(figure(entry[key], form) for key, (_, form) in _FIGURES.items()),
                _time(entry["seconds"]),
            ]
            for entry in entries
        ),
    )
    shell.say(
        "",
        "Here a share is a value over their sum, with no baseline taken off. Errors are",
        "in percentage points. Times are CPU time, beyond the study's own training.",
    )


def _time(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 10 else duration(seconds)


def _mix(site: Json) -> str:
    largest = sorted(site["classes"].items(), key=lambda each: -each[1])[:3]
    return ", ".join(f"{name}: {count / site['rows']:.0%}" for name, count in largest if count)
