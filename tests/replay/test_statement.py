"""What an audit makes of a replay's signed statement."""

import pytest

from institution_agent.commands.replaying import STATEMENT_FILE, replay_site
from safe_tui.audit.auditing import audit
from safe_tui.audit.replays import ReplayedEntry
from safe_tui.errors import InputError


@pytest.fixture(scope="module")
def statement(finished):
    return replay_site(finished.agent_home("north")).statement()


@pytest.fixture
def audited(finished, statement, tmp_path):
    def run(signer="north", **changes):
        key, file = finished.agent_home(signer).identity().signing_key, tmp_path / "north.replay"
        STATEMENT_FILE.write(file, statement.model_copy(update=changes).signed(key).decode())
        return audit(finished.bundle, history_only=True, replays=[file])

    return run


def with_last(statement, result):
    *rest, last = statement.entries
    return *rest, ReplayedEntry(entry=last.entry, result=result)


def test_it_is_shown_as_the_sites_word_and_never_as_proved(audited):
    report = audited()
    assert report.ok and not report.anchored
    (found,) = report.replays
    assert (found.site, found.result, found.following, found.masked) == ("north", "follows", 5, 3)
    assert any("replay at north" in line for line in report.asserted)
    assert not any("replay" in line for line in report.proved)


def test_an_item_that_differs_fails_the_audit_and_an_open_one_is_skipped(audited, statement):
    (failure,) = audited(entries=with_last(statement, "differs")).failures
    assert "(update) of north does not follow" in failure
    report = audited(entries=with_last(statement, "unknown"))
    assert report.ok and report.replays[0].result == "unknown"
    assert any("says nothing of 1 of its 5" in line for line in report.skipped)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"signer": "south"}, "not signed by north"),
        ({"signer": "south", "site": "south"}, "does not list exactly"),
        ({"study": "0" * 64}, "another study"),
        ({"ledger_root": "0" * 64}, "another ledger"),
        ({"ledger_size": 10**6}, "another ledger"),
        ({"entries": ()}, "does not list exactly"),
    ],
)
def test_it_is_bound_to_the_study_the_site_and_the_entries(audited, changes, fault):
    report = audited(**changes)
    assert fault in report.failures[0] and not report.replays


def test_another_file_is_neither_read_as_one_nor_overwritten(finished):
    manifest = finished.bundle / "manifest.json"
    with pytest.raises(InputError, match="not the statement of a replay"):
        audit(finished.bundle, history_only=True, replays=[manifest])
    with pytest.raises(InputError, match="already exists"):
        STATEMENT_FILE.require_free(manifest)
