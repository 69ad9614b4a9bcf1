"""A study in plain words, for the person who must approve it."""

import shlex
import textwrap
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from safe_tui.findings import EXACT_UPLOADS, FLOOR
from safe_tui.ledger.statements import Approval
from safe_tui.outcomes import outcome_of
from safe_tui.protocol.exposure import exact_items
from safe_tui.protocol.narration import describe_size
from safe_tui.protocol.state import StudyState
from safe_tui.study.settings import Schema, Study
from safe_tui.text import listing, printable, sentence
from safe_tui.trust.signing import key_fingerprint
from safe_tui.valuation.metrics import METRICS

_GOVERNANCE = (
    ("purpose", "Purpose"),
    ("responsible", "Responsible"),
    ("ethics", "Ethics"),
    ("retention", "Retention"),
    ("model_use", "Model's use"),
)
HEADING = "SaFE: the terms of a study"
WITHDRAWING = (
    "Nothing more leaves, and this site is not valued, unless judging has begun. What was averaged "
    "stays in the model. "
    "That is final for this study, which fails if too few sites remain."
)


Terms = dict[str, list[str]]
"""Headings, each with its paragraphs."""


def terms(state: StudyState, address: str, allowed: Collection[str] = ()) -> Terms:
    """`allowed` is the doubts that the site has allowed."""
    study = state.study
    data, source = study.data, "codebook" if study.is_judged else "coordinator's test set"
    return {
        "Study": [study.title],
        "Coordinator": [f"{address}, with key {key_fingerprint(state.frozen.coordinator_key)}"],
        **{name: [getattr(study.governance, key) or "Not stated"] for key, name in _GOVERNANCE},
        "Sites": [listing(state.members, 40)],
        "Predicts": [f"{data.label}: {outcome_of(data).describe(12)}"],
        "From": [_inputs(data)],
        "Runs here": [
            *(f"{number}. {sentence(step.runs)}." for number, step in enumerate(state.plan, 1)),
            "No code comes from the coordinator.",
        ],
        "Leaves here": [
            *(f"- {sentence(item)}." for item in _leaving(state)),
            "All are signed, and the weights encrypted. "
            "No row leaves, but all of these are derived from patients.",
        ],
        "Who reads it": [
            *(f"- {step.readers}" for step in state.plan),
            "- Every site and the auditor see the approval, the names of the doubts that this site "
            "allows, the epsilon that it has spent, the averaged models and the values.",
        ],
        **({"Not hidden": [exact_terms(exact)]} if (exact := exact_items(study)) else {}),
        "Noise": [_noise(study)],
        "Patients": [_patients(data)],
        "Test set": [_test_set(study)],
        "Valued by": [_valued_by(study)],
        "Scaling": [f"From the {source}, so no statistic has to leave this site for it"],
        "Allowed": [", ".join(sorted(allowed)) or "No doubt was allowed"],
        "Digest": [state.digest],
    }


def _valued_by(study: Study) -> str:
    if not study.is_valued:
        return "Nothing: with no test patients, the study has no heads and gives no shares."
    valuation = study.valuation
    votes = "votes by declared size" if study.votes_by_size else "equal votes"
    rows = "the judges' test patients" if study.is_judged else "the coordinator's test set"
    owners = "".join(
        f" {listing(sites, 40)} play as one, named {owner}."
        for owner, sites in (valuation.owners or {}).items()
    )
    return (
        f"Shapley values of {valuation.metric} on {rows}, with {votes}. Shares divide the gain "
        f"over the baseline '{valuation.baseline}'.{owners}"
    )


def _leaving(state: StudyState) -> Iterator[str]:
    may_judge = any(step.is_public for step in state.plan)
    tested = ", those of the test rows if it judges" if may_judge else ""
    digest = ", and a salted digest of the rows" if state.study.format > 1 else ""
    yield f"the approval, with the counts of rows and patients{tested}{digest}"
    yield from (step.leaves for step in state.plan)


def terms_lines(given: Terms) -> Iterator[str]:
    for heading, paragraphs in given.items():
        for at, text in enumerate(paragraphs):
            first, rest = f"{'' if at else heading:<14}", " " * (14 + 2 * text.startswith("- "))
            yield from textwrap.wrap(
                printable(text), 96, initial_indent=first, subsequent_indent=rest
            )


def terms_text(
    state: StudyState, address: str, allowed: Collection[str], approval: Approval | None = None
) -> str:
    """For a file."""
    given = terms(state, address, allowed)
    if approval:
        when = f"{datetime.fromtimestamp(approval.time, UTC):%Y-%m-%d %H:%M} UTC"
        size = describe_size(approval.rows, approval.patients)
        given["Approved"] = [f"By {approval.site} on {when}, with {size}"]
    return "\n".join([HEADING, "", *terms_lines(given), ""])


def exact_terms(items: Sequence[str]) -> str:
    return (
        f"This site's exact {' and '.join(items)} could be read, since no noise or sum is enough "
        "to hide them. Exact weights can single out patients."
    )


def describe_holding(state: StudyState, exposure: str, home: Path) -> str:
    return (
        f"{exposure} So this site sends nothing for now. If you accept that, run: safe-agent "
        f"approve {shlex.quote(str(home))} {state.digest} --allow {EXACT_UPLOADS}"
    )


def describe_new_keys(state: StudyState, sites: Sequence[str], home: Path) -> str:
    return (
        f"The roster has a new key for {listing(sites, 10)}, so this site sends nothing for now. "
        f"Compare the roster's fingerprint with {'it' if len(sites) == 1 else 'them'} by phone, "
        f"then run: safe-agent accept {shlex.quote(str(home))} {state.roster_fingerprint}"
    )


def _noise(study: Study) -> str:
    privacy = study.privacy
    if privacy.epsilon is not None:
        return (
            f"Differential privacy for each patient: epsilon {privacy.epsilon:g} and delta "
            f"{privacy.delta:g} cover all the weights and the head, but not the counts."
        )
    if study.method == "private" and study.is_valued:
        return (
            f"Only the head is differentially private: epsilon {study.heads.epsilon:g} and delta "
            f"{privacy.delta:g} for each patient. The updates and the models have no noise."
        )
    return "None: this study has no differential privacy"


def _patients(data: Schema) -> str:
    if data.patient:
        return f"{data.patient} says whose each row is. It is no feature, and it never leaves."
    return "Each row counts as one patient, since the study names no column of patients."


def _test_set(study: Study) -> str:
    if not study.is_valued:
        return "There is none. All of this site's usable rows go into the regression."
    if study.is_judged:
        data, pairs = study.data, METRICS[study.valuation.metric].compares_pairs
        which = f"{data.test_share:.0%} of its patients, by a secret draw of its own"
        return (
            f"Each site sets aside {f'the test rows of {data.split}' if data.split else which}. "
            f"They never train, and never leave. With {FLOOR} test patients"
            f"{f' {outcome_of(data).paired_patients}' * pairs} it judges, and with fewer it is "
            "still valued."
        )
    if givers := study.valuation.test_from:
        return (
            f"The coordinator holds it, with rows from {listing(givers, 40)}. Such a site shows "
            "them with `join --gave FILE`, and they never train."
        )
    return "The coordinator holds it, and says that no site gave rows to it."


def _inputs(data: Schema) -> str:
    if data.kind == "table":
        return listing((feature.name for feature in data.features), 40)
    return f"The pixels alone, as {data.summary}. No file name or header reaches the model."
