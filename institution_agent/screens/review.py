"""The last three steps: the data check, the fingerprints, and the study in plain words."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from institution_agent.home import AgentHome
from institution_agent.screens.steps import Step
from institution_agent.screens.terms import study_terms
from safe_tui.errors import SafeError
from safe_tui.federation.history.state import StudyState
from safe_tui.trust.signing import key_fingerprint
from safe_tui.ui.background import in_background
from safe_tui.ui.dialogs import Confirm, Notice
from safe_tui.ui.plain import BAD, GOOD, MUTED, WARN, plain
from safe_tui.ui.prose import Panel, Paragraph, Prose
from safe_tui.ui.snapshot import fingerprints

Decision = Literal["approve", "decline", "back"]
_BACK = Binding("escape", "dismiss('back')", "Back", tooltip="Go back one step")


async def review(app: App[Any], home: AgentHome, state: StudyState) -> Decision:
    """Lead through the steps. `back` means that the person went back from the first."""
    steps, at = (_CheckStep, _KeysStep, _StudyStep), 0
    while at >= 0:
        match await app.push_screen_wait(steps[at](home, state)):
            case "next":
                at += 1
            case "back":
                at -= 1
            case decision:
                return decision
    return "back"


def own_key(home: AgentHome) -> Paragraph:
    return "This site", key_fingerprint(home.profile().public_key)


def _prompt(*keys: tuple[str, str]) -> Prose:
    pairs = (plain(f" {key} ", "bold reverse $primary") + f" {what}" for key, what in keys)
    return Prose(Content("   ").join(pairs), id="prompt")


class _CheckStep(Step[Decision | Literal["next"]]):
    EXPLANATION = """The data was read as training will read it. Warnings do not stop you, but each
    deserves a look: a column in other units, say, trains a worse model and lowers your value.

    This check may quote your cells. It is shown here alone, and is neither logged nor sent."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "next", "Next", tooltip="Go on to the fingerprints"),
        _BACK,
    ]

    def __init__(self, home: AgentHome, state: StudyState) -> None:
        super().__init__("Check", home.site_name(), "Read what the check found in your data")
        self._home, self._passed = home, False
        self._panel = Panel("Data check", plain("Reading the data", MUTED))
        self._prompt = _prompt(("enter", "The data is as it should be"), ("esc", "Back"))

    def body(self) -> ComposeResult:
        yield self._panel
        self._prompt.display = False
        yield self._prompt

    @work(group="check")
    async def on_mount(self) -> None:
        def check() -> list[str]:
            from institution_agent.commands.checking import check_lines

            return check_lines(self._home)

        try:
            lines = await in_background(check)
        except SafeError as error:
            self._panel.show([plain(f"✗ {error.cause}", BAD), error.remedy])
            return
        self._panel.show([plain("✓ The data fits the study.", GOOD), "", *_findings(lines)])
        self._passed = self._prompt.display = True
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._passed or action != "next" or None

    def action_next(self) -> None:
        self.dismiss("next")


def _findings(lines: list[str]) -> Iterator[Paragraph]:
    """Labelled lines come first, so that no warning is pushed out of sight by the others."""
    found = [re.fullmatch(r"(\w+): (.*)", line, re.DOTALL) for line in lines]
    for label, text in (each.groups() for each in found if each):
        yield (f"! {label}", plain(text, WARN)) if label == "Warning" else (label, text)
    yield ""
    yield from (line for line, labelled in zip(lines, found, strict=True) if not labelled)


class _KeysStep(Step[Decision | Literal["next"]]):
    EXPLANATION = """An invite could have been swapped on its way to you. Fingerprints that match
    over the phone show that this is the coordinator's own study, and that the key enrolled under
    your name is yours.

    Once enrolment closes, compare the roster's fingerprint with the other sites as well: the
    coordinator could otherwise invent sites."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss('next')", "They match", tooltip="The fingerprints match"),
        Binding("n", "differ", "They differ", tooltip="What to do where they differ"),
        _BACK,
    ]

    def __init__(self, home: AgentHome, state: StudyState) -> None:
        super().__init__("Keys", home.site_name(), "Compare the fingerprints with the coordinator")
        self._facts = [*fingerprints(state), own_key(home)]

    def body(self) -> ComposeResult:
        yield Panel(
            "Fingerprints",
            "Phone the coordinator, on a number that you already know, and read these to each "
            "other. Its console shows them under the key k, and yours beside this site's name.",
            "",
            *self._facts,
        )
        yield _prompt(("y", "They match"), ("n", "They differ"), ("esc", "Back"))

    def action_differ(self) -> None:
        self.app.push_screen(
            Notice(
                "Do not approve",
                "Someone may have swapped the invite, or it is for another study. Tell the "
                "coordinator, quit, and start again with a new invite in a new home.",
            )
        )


class _StudyStep(Step[Decision | Literal["next"]]):
    EXPLANATION = """Approving signs the study's digest and this site's row count, and training can
    then begin. You can pause or withdraw later, but what has been averaged stays in the model.

    Declining tells the coordinator, and is final for this study."""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "decide('approve')", "Approve", tooltip="Approve the study, and take part"),
        Binding("d", "decide('decline')", "Decline", tooltip="Decline the study, for good"),
        _BACK,
    ]
    _QUESTIONS: ClassVar[dict[Decision, str]] = {
        "approve": "The row count leaves now. Weights and a head, which derive from this site's "
        "patients, leave as the study runs.",
        "decline": "Nothing derived from data leaves. The coordinator is told, and this site "
        "cannot join the study later.",
    }

    def __init__(self, home: AgentHome, state: StudyState) -> None:
        super().__init__("Study", home.site_name(), "Read the study, then approve or decline")
        self._terms = list(study_terms(state, home.manifest().address))

    def body(self) -> ComposeResult:
        yield Panel("The study", *self._terms)
        yield _prompt(("a", "Approve"), ("d", "Decline"), ("↓", "Read on"), ("esc", "Back"))

    @work(group="questions")
    async def action_decide(self, decision: Decision) -> None:
        verb = decision.capitalize()
        question = Confirm(f"{verb} this study?", self._QUESTIONS[decision], verb=verb)
        if await self.app.push_screen_wait(question):
            self.dismiss(decision)
