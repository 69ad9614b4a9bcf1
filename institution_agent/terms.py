"""A study in plain words, for the person who must approve it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from safe_tui.federation.history.state import StudyState
from safe_tui.study.model import BY_DIGEST, ModelSettings
from safe_tui.study.privacy import PrivacySettings
from safe_tui.study.settings import Schema
from safe_tui.study.sites import FEWEST_IN_SECURE_SUM
from safe_tui.text import counted, listing
from safe_tui.trust.signing import key_fingerprint

WITHDRAWING = (
    "Nothing more leaves, and this site is not valued. What was averaged stays in the model. "
    "That is final for this study, which fails if too few sites remain."
)


def terms(state: StudyState, address: str) -> list[tuple[str, str]]:
    """Headings, each with its text."""
    study = state.study
    data, training, valuation = study.data, study.training, study.valuation
    sent = "last layer" if study.model.freeze_backbone else "weights"
    asked = (
        f" Each round asks {training.site_fraction:.0%} of the sites, drawn by lot."
        if training.site_fraction < 1
        else ""
    )
    rounds = counted(training.rounds, "round")
    epochs = counted(training.local_epochs, "epoch")
    votes = "votes by declared row count" if study.votes_by_size else "equal votes"
    head = {
        "distilled": "as much again alone, and one linear layer that mimics the result",
        "paper": "one logistic regression",
    }[study.method]
    owners = "".join(
        f" {listing(sites, 40)} play as one, named {owner}."
        for owner, sites in (valuation.owners or {}).items()
    )
    return [
        ("Study", study.title),
        ("Coordinator", f"{address}, with key {key_fingerprint(state.frozen.coordinator_key)}"),
        ("Sites", listing(state.members, 40)),
        ("Predicts", f"{data.label}: {listing(data.class_names, 12)}"),
        ("From", _inputs(data)),
        (
            "Runs here",
            f"{_network(study.model)}, for {rounds} of {epochs}, then {head} (the head)."
            f"{asked} No code comes from the coordinator.",
        ),
        (
            "Leaves here",
            f"The row count, the trained {sent} of each round, and the head: signed, and the "
            "weights and head encrypted. No row leaves, but all three are derived from patients.",
        ),
        (
            "Who reads it",
            f"{_readers(state)} An auditor gets the heads. "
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


def _readers(state: StudyState) -> str:
    study = state.study
    if study.privacy.secure_aggregation:
        return (
            "The coordinator reads the head. Each update is masked, so it learns only each round's "
            f"sum, over {FEWEST_IN_SECURE_SUM} sites or more."
        )
    kept = (
        "It keeps the updates, and an auditor's bundle holds them too."
        if study.training.keep_updates
        else "Its software deletes each update once it is averaged."
    )
    return f"The coordinator reads each update and the head. {kept}"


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


def _network(model: ModelSettings) -> str:
    network = {
        "mlp": f"A network with {model.hidden} hidden units",
        "linear": "A linear model",
        "cnn": "A network of two convolutions",
        "resnet18": "A ResNet-18",
        "mc3-18": "A ResNet-18 for volumes (MC3-18)",
    }[model.kind]
    if model.pretrained:
        source = "a file" if model.pretrained.startswith(BY_DIGEST) else model.pretrained
        network += f" that the coordinator starts from {source}"
    return network + (", of which only the last layer trains" if model.freeze_backbone else "")
