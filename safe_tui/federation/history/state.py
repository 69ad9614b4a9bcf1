"""A study's state: what its ledger says so far, and nothing else."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from safe_tui.federation.history import statements as said
from safe_tui.federation.history.alarms import Alarm
from safe_tui.federation.history.attempt import Attempt
from safe_tui.study.seeds import sampled_sites
from safe_tui.study.settings import Study
from safe_tui.study.sites import FEWEST_IN_SECURE_SUM
from safe_tui.trust.envelope import canonical_json
from safe_tui.trust.signing import PublicKey, fingerprint

Phase = Literal["enrolling", "training", "heads", "valuing", "finished", "failed"]


@dataclass
class Member:
    """A site that the study has invited."""

    keys: list[PublicKey] = field(default_factory=list)
    """Every key that it has enrolled; the last is in force."""
    rows: int | None = None
    """What it declared when it approved with the key in force."""
    approvals: int = 0
    seated: PublicKey | None = None
    """Its key on the roster."""
    first_roster: said.Roster | None = None
    """The first that had that key."""
    spent: said.Spent | None = None
    left: Literal["withdrawn", "revoked"] | None = None

    @property
    def key(self) -> PublicKey | None:
        return self.keys[-1] if self.keys else None

    @property
    def standing(self) -> str:
        return self.left or ("approved" if self.rows else "enrolled" if self.key else "invited")


@dataclass(frozen=True)
class Answer:
    upload: said.Upload
    rows: int
    index: int
    """Its place in the ledger."""


@dataclass
class Round:
    opened: said.Opened
    attempt: Attempt | None = None
    """Where the round is secure."""
    answers: dict[str, Answer] = field(default_factory=dict)
    closed: said.Closed | None = None
    counted: dict[str, Answer] = field(default_factory=dict)
    """The answers of the sites that were still active at the close, in the roster's order."""
    averaged: said.Averaged | None = None


class Opening(NamedTuple):
    stage: said.Stage
    round: int
    parent: str
    asked: tuple[str, ...]
    attempt: int = 1


@dataclass
class StudyState:
    frozen: said.Frozen
    digest: str
    members: dict[str, Member]
    size: int = 1
    """Entries replayed."""
    roster: said.Roster | None = None
    rounds: list[Round] = field(default_factory=list)
    """The rounds of updates."""
    heads: Round | None = None
    alarm: Alarm = field(default_factory=Alarm)
    wrecked: list[int] = field(default_factory=list)
    """The rounds at which it rang."""
    ending: said.Finished | said.Failed | None = None

    @property
    def study(self) -> Study:
        return self.frozen.study

    @property
    def origin(self) -> str:
        """The ledger's name in its checkpoints."""
        return origin_of(self.frozen.id)

    @property
    def phase(self) -> Phase:
        if self.ending:
            return self.ending.kind
        if self.heads:
            return "valuing" if self.heads.closed else "heads"
        return "training" if self.roster else "enrolling"

    @property
    def latest(self) -> Round | None:
        return self.heads or (self.rounds[-1] if self.rounds else None)

    @property
    def open_round(self) -> Round | None:
        latest = self.latest
        return latest if latest and not latest.closed and not self.ending else None

    @property
    def secure_round(self) -> Round | None:
        """The round that is being masked or unmasked."""
        latest = self.latest
        return (
            latest if latest and latest.attempt and not (latest.averaged or self.ending) else None
        )

    @property
    def between_rounds(self) -> bool:
        return not self.heads and (not self.rounds or self.rounds[-1].averaged is not None)

    @property
    def last_average(self) -> said.Averaged | None:
        return next((each.averaged for each in reversed(self.rounds) if each.averaged), None)

    @property
    def model(self) -> str:
        """The digest of the newest global model."""
        return self.last_average.model if self.last_average else self.frozen.first_model

    @property
    def remaining(self) -> tuple[str, ...]:
        return tuple(site for site, member in self.members.items() if not member.left)

    @property
    def active(self) -> tuple[str, ...]:
        return tuple(site for site in self.remaining if self.members[site].seated)

    @property
    def expected(self) -> tuple[str, ...]:
        """Whom enrolment or the open round asks, less those who have left since."""
        if self.phase == "enrolling":
            return self.remaining
        asked = self.open_round.opened.asked if self.open_round else ()
        return tuple(site for site in asked if not self.members[site].left)

    @property
    def awaited(self) -> tuple[str, ...]:
        if open_round := self.open_round:
            return tuple(site for site in self.expected if site not in open_round.answers)
        return tuple(site for site in self.expected if not self.members[site].rows)

    @property
    def quorum(self) -> int:
        """How many of the expected sites must answer."""
        if current := self.secure_round:
            assert current.attempt
            return current.attempt.quorum
        agreed = self.study.quorum_of(len(self.expected), secure=False)
        is_seating = self.study.privacy.secure_aggregation and not self.roster
        return max(agreed, FEWEST_IN_SECURE_SUM) if is_seating else agreed

    @property
    def smallest_sum(self) -> int:
        """The fewest updates that the rules let the current round, or else the next, add up."""
        if self.rounds and (self.open_round or self.secure_round):
            return self.quorum
        asked = sampled_sites(self.study, self.remaining, 1)
        return self.study.quorum_of(len(asked), secure=self.study.privacy.secure_aggregation)

    @property
    def has_quorum(self) -> bool:
        return len(self.expected) - len(self.awaited) >= self.quorum

    @property
    def valued(self) -> dict[str, Answer]:
        """The heads that the game is made of."""
        counted = self.heads.counted if self.heads else {}
        return {site: head for site, head in counted.items() if not self.members[site].left}

    @property
    def roster_fingerprint(self) -> str | None:
        if not self.roster:
            return None
        seats = [[seat.site, seat.key] for seat in self.roster.seats]
        return fingerprint(canonical_json([self.digest, seats]))

    @property
    def seats(self) -> dict[str, PublicKey]:
        """The active sites' keys on the roster."""
        return {site: key for site in self.remaining if (key := self.members[site].seated)}

    def holds_seat(self, site: str, key: PublicKey) -> bool:
        member = self.members[site]
        return not member.left and member.seated == key

    def timeout(self, online: Container[str]) -> float:
        """The seconds that enrolment, or the open round, waits once it has its quorum."""
        training = self.study.training
        is_distilling = self.phase == "heads" and self.study.method == "distilled"
        if is_distilling and any(site in online for site in self.awaited):
            # Such a site trains every round again, and must not go unvalued for it.
            return training.round_timeout * (training.rounds + 1)
        return training.round_timeout

    def can_enrol(self, site: str) -> bool:
        """Once the heads are open, only a site that is asked for one can still get new keys."""
        return not self.heads or (self.phase == "heads" and site in self.heads.opened.asked)

    def due_seats(self) -> tuple[said.Seat, ...]:
        """What a roster made now would list."""
        members = ((site, self.members[site]) for site in self.remaining)
        keys = ((site, member.key if member.rows else member.seated) for site, member in members)
        return tuple(said.Seat(site=site, key=key) for site, key in keys if key)

    def roster_is_stale(self) -> bool:
        return any(self.members[seat.site].seated != seat.key for seat in self.due_seats())

    def due_opening(self) -> Opening:
        if current := self.secure_round:
            number, attempt = current.opened.round, current.opened.attempt
            asked = sampled_sites(self.study, self.active, number)
            return Opening("update", number, self.model, asked, attempt + 1)
        done = len(self.rounds)
        if done < self.study.training.rounds:
            asked = sampled_sites(self.study, self.active, done + 1)
            return Opening("update", done + 1, self.model, asked)
        return Opening("head", done, self.model, self.active)

    def is_too_small(self, opening: Opening) -> bool:
        secure = self.study.privacy.secure_aggregation and opening.stage == "update"
        return secure and len(opening.asked) < FEWEST_IN_SECURE_SUM

    def attempt_at(self, opened: said.Opened) -> Attempt | None:
        """For a round of updates that opens now."""
        if not self.study.privacy.secure_aggregation or not (roster := self.roster_fingerprint):
            return None
        seats, quorum = self.seats, self.study.quorum_of(len(opened.asked), secure=True)
        return Attempt(opened, roster, {site: seats[site] for site in opened.asked}, quorum)

    def absences(self) -> dict[str, list[str]]:
        """For each site that missed something: the numbers of those rounds, and "heads"."""
        missed: dict[str, list[str]] = {}
        for each in (*self.rounds, self.heads):
            if each and each.closed:
                for site in each.closed.absent:
                    name = "heads" if each is self.heads else str(each.closed.round)
                    missed.setdefault(site, []).append(name)
        return missed

    def not_valued(self) -> dict[str, str]:
        """Each invited site that has no value, and why. That is not a value of 0."""
        valued = self.valued
        return {
            site: member.left or ("gave no head" if member.seated else "never on the roster")
            for site, member in self.members.items()
            if site not in valued
        }


def origin_of(study_id: str) -> str:
    return f"safe.invalid/study/{study_id}"
