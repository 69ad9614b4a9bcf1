"""A study in plain words, for the person who must approve it."""

from safe_tui.federation.state import StudyState
from safe_tui.text import listing
from safe_tui.trust.signing import key_fingerprint


def terms(state: StudyState, address: str) -> list[tuple[str, str]]:
    """Headings, each with its text."""
    study = state.study
    data, training, valuation = study.data, study.training, study.valuation
    network = {
        "mlp": f"A network with {study.model.hidden} hidden units",
        "linear": "A linear model",
    }[study.model.kind]
    kept = (
        "It keeps the updates, and an auditor's bundle holds them too."
        if training.keep_updates
        else "Its software deletes each update once it is averaged."
    )
    votes = "equal votes" if valuation.weighting == "equal" else "votes by declared row count"
    owners = "".join(
        f" {listing(sites, 40)} play as one, named {owner}."
        for owner, sites in (valuation.owners or {}).items()
    )
    return [
        ("Study", study.title),
        ("Coordinator", f"{address}, with key {key_fingerprint(state.frozen.coordinator_key)}"),
        ("Sites", listing(state.members, 40)),
        ("Predicts", f"{data.label}: {listing(data.class_names, 12)}"),
        ("From", listing((feature.name for feature in data.features), 40)),
        (
            "Runs here",
            f"{network}, for {training.rounds} rounds of {training.local_epochs} epochs, then one "
            "logistic regression (the head). No code comes from the coordinator.",
        ),
        (
            "Leaves here",
            "The row count, the trained weights of each round, and the head: signed, and the "
            "weights and head encrypted. No row leaves, but all three are derived from patients.",
        ),
        (
            "Who reads it",
            f"The coordinator reads each update and the head. {kept} An auditor gets the heads. "
            "Every site sees the row counts, the averaged models and the values.",
        ),
        (
            "Valued by",
            f"Shapley values of {valuation.metric} on the coordinator's test set, with "
            f"{votes}. Shares divide the gain over the baseline '{valuation.baseline}'.{owners}",
        ),
        ("Scaling", "From the coordinator's test set, so no statistic has to leave this site"),
        ("Digest", state.digest),
    ]
