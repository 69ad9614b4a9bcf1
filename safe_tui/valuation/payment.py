"""The doubts at which `--budget` stops, since money might follow noise, a bad model or a lie."""

from collections.abc import Collection, Iterable

from safe_tui.errors import InputError
from safe_tui.findings import Doubt, Finding, allow_flags, doubt_names, open_doubts
from safe_tui.valuation.results import WHY_EQUAL, Assessment


def require_payable(
    found: Assessment, allowed: Collection[str], collapses: Iterable[str] = ()
) -> None:
    """`collapses` describes the rounds that were flagged. Raises InputError."""
    remedy = "Find out why before anyone is paid."
    doubts = [Finding.doubt(Doubt.COLLAPSED_ROUND, cause, remedy) for cause in collapses]
    if found.equal_shares:
        remedy = "Agree on another way to divide the sum, or on an equal split."
        doubts.append(Finding.doubt(Doubt.NO_GAIN, WHY_EQUAL[found.why_equal or "no-gain"], remedy))
    remedy = "Have an auditor run `safe-agent replay` at that site."
    flags = (flag for site in found.sites for flag in site.flags)
    favouring = (flag.evidence for flag in flags if flag.kind == "self-favouring")
    doubts += (Finding.doubt(Doubt.SELF_FAVOURING, cause, remedy) for cause in favouring)
    if doubts := open_doubts(doubts, allowed):
        names = doubt_names(doubts)
        error = InputError(
            f"Stopped, because these shares may be no ground for payment: {', '.join(names)}.",
            f"To split the sum by them all the same, add {allow_flags(names)}.",
        )
        error.details = tuple(each.shown() for each in doubts)
        raise error
