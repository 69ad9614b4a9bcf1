import asyncio
import shutil

from safe_tui.audit import layout
from safe_tui.audit.auditing import audit
from safe_tui.ui.auditor.app import AuditorApp
from tests.consortium import call
from tests.screens.driving import LARGE, SMALL, screen, shows


def best_site(state):
    return max(state.ending.assessment.valuation.sites, key=lambda site: site.value)


async def test_a_value_leads_to_its_head_its_statement_and_its_proof(finished):
    state = finished.state()
    best = best_site(state)
    head = state.valued[best.name]
    app = AuditorApp(finished.bundle, audit(finished.bundle))
    async with app.run_test(size=SMALL) as pilot:
        await shows(app, "✓ Passed", "only consistent with itself", "Proved")
        await shows(app, "that game is only the")
        await pilot.press("2", "enter")
        await shows(app, best.fraction, "✓ The audit recomputed it", head.upload.plaintext[:30])
        await pilot.press("pagedown")
        await shows(app, f"The statement, entry {head.index}")
        await pilot.press("end")
        await shows(app, "give the root that the coordinator signed")
        await pilot.press("escape", "3", "enter", "end")
        await shows(app, f"Entry {state.size - 1}", "give the root")


async def test_values_that_were_not_checked_are_never_shown_as_passed(finished, tmp_path):
    bundle = await asyncio.to_thread(finished.copy_to(tmp_path).export, "plain", "plain")
    app = AuditorApp(bundle, audit(bundle))
    async with app.run_test(size=SMALL) as pilot:
        await shows(app, "! Incomplete", "The audit is incomplete", "only the coordinator's word")
        assert "passed" not in screen(app).lower()
        await pilot.press("2", "enter")
        await shows(app, "did NOT confirm it")
    app = AuditorApp(bundle, audit(bundle, history_only=True))
    async with app.run_test(size=SMALL):
        await shows(app, "✓ History passed", "The values were not checked")


async def test_the_trail_breaks_at_a_head_that_was_swapped(finished, tmp_path):
    state, bundle = finished.state(), shutil.copytree(finished.bundle, tmp_path / "bundle")
    name = best_site(state).name
    (bundle / layout.tensor_file(state.valued[name].upload.plaintext)).write_bytes(b"other")
    app = AuditorApp(bundle, audit(bundle))
    async with app.run_test(size=LARGE) as pilot:
        await shows(app, "✗ FAILED", f"(entry {state.valued[name].index},")
        await pilot.press("2")
        broken = "did NOT confirm it", "✗ The file is not the one"
        await shows(app, *broken, f"✓ Signed with the key that the ledger gives {name}")


async def test_a_ledger_can_be_browsed_as_far_as_it_holds(finished, tmp_path):
    bundle = shutil.copytree(finished.bundle, tmp_path / "bundle")
    lines = (bundle / layout.LEDGER).read_bytes().splitlines(keepends=True)
    (bundle / layout.LEDGER).write_bytes(b"".join([*lines[:5], b"[/x]\n", *lines[6:]]))
    app = AuditorApp(bundle, audit(bundle))
    async with app.run_test(size=LARGE) as pilot:
        await shows(app, "✗ ledger.jsonl, entry 5")
        await pilot.press("2", "enter")
        await shows(app, "cannot be followed as far as a result")
        await pilot.press("3")
        await shows(app, "5 of 5", "✗ No sound checkpoint")


def test_browsing_without_a_terminal_is_refused(finished):
    assert "needs a terminal" in call("safe", "audit", finished.bundle, "--browse", code=2).stderr
