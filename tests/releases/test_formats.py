"""Format 1 opens and goes on, but nothing drafts it, and no site newly agrees to it."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from coordinator.home import CoordinatorHome
from coordinator.study.freezing import freeze
from institution_agent import decisions
from institution_agent.site import Site
from safe_tui.errors import InputError, OutOfTurnError
from safe_tui.homes.reader import LedgerReader
from safe_tui.ledger import statements
from safe_tui.ledger.statements import Approval
from safe_tui.protocol import replay
from safe_tui.study.file import build_study, override, read_keys
from tests.consortium import Consortium, write_patients

KEPT = Path(__file__).parent / "0.1.0-stopped"


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(KEPT, tmp_path / "stopped"))
    return Consortium.reopen(folder)


@pytest.mark.parametrize(
    "setting",
    [
        "valuation.method=private",
        "heads.epsilon=3",
        "governance.purpose=Research",
        "data.patient=id",
        'valuation.test_from=["north"]',
    ],
)
def test_a_study_of_format_1_has_none_of_the_later_keys(setting):
    override(keys := read_keys(KEPT / "coordinator" / "study.toml"), setting)
    with pytest.raises(InputError, match="format 1 lacks this"):
        build_study(keys, "study.toml")
    assert build_study(keys | {"format": 2}, "study.toml").format == 2


def test_a_draft_of_0_1_0_is_signed_as_format_2_with_private_heads(stopped):
    home = CoordinatorHome(stopped.home.path)
    home.amend_manifest(study=None)
    assert read_keys(home.study_file)["format"] == 1
    freeze(home)
    with closing(LedgerReader(home)) as reader:
        assert (reader.state.frozen.format, reader.state.study.method) == (2, "private")


def test_a_site_approves_its_own_study_again_as_0_1_0_would(stopped):
    home = stopped.agent_home("north")
    write_patients(stopped.data["north"], 55, seed=7)
    with closing(Site(home, home.joined())) as site:
        decisions.approve(site, site.state.digest, site.load_data())
        item = site.journal.last_approval()
        payload, key = replay.decode(item.entry)[0].payload, site.identity.signing_key
    assert b'"rows":55,"number":2}' in payload and replay.admit(stopped.state(), item.entry)
    later = Approval(**dict(item.statement) | {"patients": 55})
    with pytest.raises(OutOfTurnError, match="Rule 'format'"):
        replay.admit(stopped.state(), statements.sign(later, key))


def test_a_site_gives_no_first_approval_to_a_study_of_format_1(stopped):
    home = stopped.agent_home("north")
    for file in home.joined().path.glob("journal.db*"):
        file.unlink()  # so the ledger alone, which the coordinator shows, says that it approved
    with closing(Site(home, home.joined())) as site, pytest.raises(InputError, match="earlier"):
        decisions.approve(site, site.state.digest, site.load_data())
