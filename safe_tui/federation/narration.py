"""Statements and states in plain words, for logs and screens."""

from collections.abc import Iterator, Sequence

from safe_tui.federation.history import statements as said
from safe_tui.federation.history.state import StudyState
from safe_tui.study.settings import Study
from safe_tui.text import duration, listing
from safe_tui.trust.signing import key_fingerprint
from safe_tui.valuation import Assessment, Progress
from safe_tui.valuation.assessment import SiteAssessment
from safe_tui.valuation.results import SiteValue

WRECKED = "WRECKED: far below the best round so far, or no better than chance"


def describe(statement: said.Statement, state: StudyState) -> str:
    """One line for the statement that `state` has just taken in."""
    rounds = state.study.training.rounds
    match statement:
        case said.Frozen():
            return f"Study frozen, with digest {state.digest}"
        case said.Invited():
            return f"{statement.site} was invited"
        case said.Enrolled():
            return f"{statement.site} enrolled, with key {key_fingerprint(statement.key)}"
        case said.Approval():
            return f"{statement.site} approved the study, with {statement.rows:,} rows"
        case said.Roster():
            return f"Roster of {len(statement.seats)} sites fixed: {state.roster_fingerprint}"
        case said.Opened(stage="update") if statement.attempt > 1:
            return f"Round {statement.round} starts again with fresh secrets"
        case said.Opened(stage="update"):
            return f"Round {statement.round} of {rounds} opened"
        case said.Opened():
            return "Training is over; the sites are fitting their heads"
        case said.Upload(kind="update"):
            update = "masked update" if statement.masked else "update"
            spent = _describe_spent(statement)
            return f"{statement.site} sent its {update} for round {statement.round}{spent}"
        case said.Upload():
            return f"{statement.site} sent its head{_describe_spent(statement)}"
        case said.Closed():
            what = "The heads" if statement.stage == "head" else f"Round {statement.round}"
            absent = f" without {', '.join(statement.absent)}" if statement.absent else ""
            return f"{what} closed{absent}"
        case said.Averaged():
            alarm = f". {WRECKED}" if statement.round in state.wrecked[-1:] else ""
            return (
                f"Round {statement.round} of {rounds}: {describe_scores(statement.scores)}{alarm}"
            )
        case said.Withdrawal():
            return f"{statement.site} withdrew"
        case said.Revoked():
            return f"{statement.site} was revoked"
        case said.Finished():
            return f"Study finished; the ensemble has {describe_scores(statement.ensemble)}"
        case said.Failed():
            return f"Study failed: {statement.reason}"


def is_routine(statement: said.Statement) -> bool:
    """Whether a line for this statement would only crowd a log."""
    match statement:
        case said.Upload(kind="update") | said.Opened(stage="update", attempt=1):
            return True
        case said.Closed():
            return not statement.absent
    return False


def _describe_spent(upload: said.Upload) -> str:
    return f", and has spent epsilon {upload.spent.epsilon:.3g}" if upload.spent else ""


def describe_privacy(study: Study) -> str:
    privacy = study.privacy
    sums = "secure aggregation" if privacy.secure_aggregation else "no secure aggregation"
    if privacy.epsilon is None:
        return f"{sums}; no differential privacy"
    return f"{sums}; differential privacy at epsilon {privacy.epsilon:g}, delta {privacy.delta:g}"


def describe_wrecks(state: StudyState) -> Iterator[str]:
    if wrecked := state.wrecked:
        which = f"round{'s' * (len(wrecked) > 1)} {listing(map(str, wrecked), 10)}"
        yield (
            f"The test score was wrecked in {which}. "
            "A site may be poisoning the model, or the learning rate may be too high."
        )


def describe_scores(scores: said.Scores) -> str:
    auroc = "" if scores.auroc is None else f", AUROC {scores.auroc:.3f}"
    return f"accuracy {scores.accuracy:.3f}{auroc}"


def describe_evidence(own: SiteValue, site: SiteAssessment) -> str:
    """What stands beside a value."""
    parts = [f"share {site.share:6.1%}"]
    if site.interval:
        parts = [f"± {(site.interval[1] - site.interval[0]) / 2:.4f}", f"tier {site.tier}", *parts]
    if own.sampling_error is not None:
        parts = [f"± {own.sampling_error:.4f} (sampled)", *parts]
    return "  ".join(parts)


def describe_caveats(found: Assessment) -> Iterator[str]:
    yield (
        f"Shares divide the gain over the baseline '{found.baseline}', which scores "
        f"{found.baseline_score:.4f}. A negative gain gets nothing."
    )
    for site in found.sites:
        yield from (f"Flag on {site.name}: {flag.kind}. {flag.evidence}" for flag in site.flags)
    yield from (f"Warning: {warning}" for warning in found.warnings)


def describe_pace(progress: Progress) -> str:
    return (
        f"{progress.done:,} of {progress.total:,} {progress.unit}, "
        f"{progress.rate:,.0f} a second, {duration(progress.seconds_left)} left"
    )


def describe_phase(state: StudyState, awaited: Sequence[str] = ()) -> str:
    """Where the study stands, and for whom it waits. A secure round's board knows that better."""
    awaited = awaited or state.awaited
    waiting = f": waiting for {listing(awaited, 3)}" if awaited else ""
    if state.phase == "training" and state.is_too_small(state.due_opening()):
        waiting = ": waiting for a third site to approve"
    match state.ending, state.phase:
        case said.Failed(reason=reason), _:
            return f"Failed: {reason}"
        case _, "enrolling":
            approved = len(state.expected) - len(state.awaited)
            return f"Enrolling, {approved} of {len(state.expected)} sites approved{waiting}"
        case _, "training":
            return f"Round {len(state.rounds)} of {state.study.training.rounds}{waiting}"
        case _, "heads":
            return f"Fitting heads{waiting}"
        case _, "valuing":
            return f"Valuing {len(state.valued)} sites"
    return "Finished"
