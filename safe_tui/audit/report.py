"""What an audit found."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel, computed_field, field_serializer

from safe_tui.errors import SafeError


class Report(BaseModel):
    study_digest: str | None = None
    outcome: str | None = None
    """How the study ended: finished or failed."""
    site_fingerprints: dict[str, list[str]] = {}
    """Of every key that each site enrolled."""
    coordinator_fingerprint: str | None = None
    roster_fingerprint: str | None = None
    values: dict[str, float] = {}
    values_checked: bool = False
    anchored: bool = False
    """Whether anything from outside the bundle vouches for it."""
    not_cosigned: list[str] = []
    failures: list[str] = []
    proved: list[str] = []
    asserted: list[str] = []
    skipped: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.failures

    @field_serializer("values")
    def _as_in_a_valuation(self, values: dict[str, float]) -> list[dict[str, object]]:
        return [{"name": name, "value": value} for name, value in values.items()]

    @contextmanager
    def about(self, subject: str) -> Iterator[None]:
        """Record an error in the block as a failure of this file or entry, and carry on."""
        try:
            yield
        except SafeError as error:
            self.failures.append(f"{subject}: {error.cause}")
        except OSError as error:
            self.failures.append(f"{subject}: {error.strerror}.")

    @contextmanager
    def proving(self, claim: str) -> Iterator[None]:
        """The claim counts as proved if the block records no failure."""
        before = len(self.failures)
        yield
        if len(self.failures) == before:
            self.proved.append(claim)

    def lines(self) -> Iterator[str]:
        if self.study_digest:
            yield f"Study        {self.study_digest} ({self.outcome or 'not ended'})"
            yield f"Coordinator  {self.coordinator_fingerprint}"
            yield f"Roster       {self.roster_fingerprint or 'none'}"
        width = max(map(len, [*self.site_fingerprints, *self.values]), default=0)
        keys = [
            f"{site:<{width}}  {' then '.join(own)}" for site, own in self.site_fingerprints.items()
        ]
        values = [f"{site:<{width}}  {value:+.6f}" for site, value in self.values.items()]
        for heading, items in (
            ("Keys", keys),
            ("Values, recomputed" if self.values_checked else "Values, NOT checked", values),
            ("Proved", self.proved),
            ("Only asserted", self.asserted),
            ("Skipped", self.skipped),
            ("FAILED", self.failures),
        ):
            if items:
                yield from ("", heading, *(f"  {item}" for item in items))
        yield ""
        if not self.ok:
            yield "The audit FAILED. Do not rely on this bundle."
        elif self.anchored:
            yield "The audit passed."
        else:
            yield "The audit passed, but the bundle is only consistent with itself."


class AuditError(SafeError):
    """Something in a bundle is not as it must be."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, "")
