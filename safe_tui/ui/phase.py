"""The two lines at the top of a console: the study's steps, and what it is doing now."""

from textual.content import Content
from textual.widgets import Static

from safe_tui.federation.narration import describe_phase
from safe_tui.federation.state import StudyState
from safe_tui.ui.plain import plain

_STEPS = {
    "enrolling": "Enrol",
    "training": "Train",
    "heads": "Heads",
    "valuing": "Value",
    "finished": "Done",
}


class PhaseBar(Static):
    def show(self, title: str, state: StudyState | None, remark: str, *, alarm: bool) -> None:
        phase = state.phase if state else "enrolling"
        steps = [plain("✗ Failed", "bold $text-error")]
        if phase != "failed":
            now = list(_STEPS).index(phase) + (phase == "finished")
            steps = [
                plain(f"✓ {name}", "$text-success")
                if at < now
                else plain(f"● {name}", "bold $text-accent")
                if at == now
                else plain(f"○ {name}", "$text-muted")
                for at, name in enumerate(_STEPS.values())
            ]
        doing = describe_phase(state) if state else ""
        parts = [plain(remark, "bold $text-warning"), plain(doing)]
        if not alarm:
            parts = [plain(doing), plain(remark, "$text-muted")]
        content = Content.assemble(
            Content("  ").join([*steps, plain(f" {title}", "bold")]),
            "\n",
            Content("  ·  ").join([part for part in parts if part.plain]),
        )
        if content != self.content:
            self.update(content, layout=False)
