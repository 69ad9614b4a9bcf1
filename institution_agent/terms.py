"""A study in plain words, for the person who must approve it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from safe_tui.outcomes import outcome_of
from safe_tui.protocol.state import StudyState
from safe_tui.study.sections import PrivacySettings
from safe_tui.study.settings import Schema
from safe_tui.text import listing, sentence
from safe_tui.trust.signing import key_fingerprint

WITHDRAWING = (
    "Nothing more leaves, and this site is not valued. What was averaged stays in the model. "
    "That is final for this study, which fails if too few sites remain."
)


def terms(state: StudyState, address: str) -> list[tuple[str, str]]:
    """Headings, each with its text."""
    study = state.study
    data, valuation = study.data, study.valuation
    *first, last = ("The row count", *(step.leaves for step in state.plan))
    votes = "votes by declared row count" if study.votes_by_size else "equal votes"
    owners = "".join(
        f" {listing(sites, 40)} play as one, named {owner}."
        for owner, sites in (valuation.owners or {}).items()
    )
    return [
        ("Study", study.title),
        ("Coordinator", f"{address}, with key {key_fingerprint(state.frozen.coordinator_key)}"),
        ("Sites", listing(state.members, 40)),
        ("Predicts", f"{data.label}: {outcome_of(data).describe(12)}"),
        ("From", _inputs(data)),
        (
            "Runs here",
            f"{sentence(', then '.join(step.runs for step in state.plan))}. "
            "No code comes from the coordinator.",
        ),
        (
            "Leaves here",
            f"{', '.join(first)}, and {last}: signed, and all but the count encrypted. "
            "No row leaves, but all of these are derived from patients.",
        ),
        (
            "Who reads it",
            f"{' '.join(step.readers for step in state.plan)} "
            "Every site sees the row counts, the averaged models and the values.",
        ),
        ("Noise", _noise(study.privacy)),
        (
            "Valued by",
            f"Shapley values of {valuation.metric} on the coordinator's test set, with "
            f"{votes}. Shares divide the gain over the baseline '{valuation.baseline}'.{owners}",
        ),
        ("Scaling", "From the coordinator's test set, so no statistic has to leave this site"),
        ("Digest", state.digest),
    ]


def describe_new_keys(state: StudyState, sites: Sequence[str], home: Path) -> str:
    return (
        f"The roster has a new key for {listing(sites, 10)}, so this site sends no update for now. "
        f"Compare the roster's fingerprint with {'it' if len(sites) == 1 else 'them'} by phone, "
        f"then run: safe-agent accept {shlex.quote(str(home))} {state.roster_fingerprint}"
    )


def _noise(privacy: PrivacySettings) -> str:
    if privacy.epsilon is None:
        return "None: this study has no differential privacy"
    return (
        f"Differential privacy for each row, not each patient: epsilon {privacy.epsilon:g} and "
        f"delta {privacy.delta:g} cover all the weights and the head, but not the row count."
    )


def _inputs(data: Schema) -> str:
    if data.kind == "table":
        return listing((feature.name for feature in data.features), 40)
    return f"The pixels alone, as {data.summary}. No file name or header reaches the model."
