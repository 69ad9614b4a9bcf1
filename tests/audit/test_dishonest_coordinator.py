"""Each deed is tried after the fact, and also in the open, where the site has cosigned the lie."""

import asyncio
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from safe_tui.audit import layout
from safe_tui.audit.anchors import Anchors
from safe_tui.audit.auditing import audit
from safe_tui.data import load_dataset
from safe_tui.ledger import statements
from safe_tui.ledger.statements import Approval, Enrolled, Failed, Revoked
from safe_tui.outcomes.classification import ClassScores
from safe_tui.steps.lineup import Lineup
from safe_tui.steps.train import Train
from safe_tui.trust.signing import SigningKey, key_fingerprint
from safe_tui.valuation import assess
from tests.audit.forger import Forger
from tests.consortium import Consortium, write_patients


def lineup_of(study):
    return Lineup.of(study.state(), study.home.current_study().tensors.load)


def game_of(study, lineup=None, test=None):
    lineup = lineup or lineup_of(study)
    return lineup.play(load_dataset(test or study.test, lineup.study.data))


def revalue(forger, lineup, game):
    forger.change_game(game, lineup.assess(game))
    forger.change(-1, ensemble=lineup.outcome.ensemble_scores(game))


def change_a_value(forger, study, tmp_path):
    found = forger.state.ending.assessment
    north, *rest = found.valuation.sites
    north = north.model_copy(update={"value": north.value + 0.001})
    valuation = found.valuation.model_copy(update={"sites": (north, *rest)})
    forger.change(-1, assessment=found.model_copy(update={"valuation": valuation}))


def change_a_share(forger, study, tmp_path):
    change_north(forger, share=forger.state.ending.assessment.sites[0].share + 0.01)


def change_north(forger, **changes):
    found = forger.state.ending.assessment
    sites = (found.sites[0].model_copy(update=changes), *found.sites[1:])
    forger.change(-1, assessment=found.model_copy(update={"sites": sites}))


def narrow_a_shares_interval(forger, study, tmp_path):
    north = forger.state.ending.assessment.sites[0]
    change_north(forger, share_interval=(north.share, north.share))


def leave_the_heads_noise_out(forger, study, tmp_path):
    with mock.patch.object(Lineup, "noise", lambda lineup: None):
        revalue(forger, lineup_of(study), game_of(study))


def change_a_value_per_patient(forger, study, tmp_path):
    own = forger.state.ending.assessment.sites[0].per_patient
    change_north(forger, per_patient=own.model_copy(update={"value": own.value + 0.001}))


def dock_a_site_for_rounds_that_it_answered(forger, study, tmp_path):
    parts = {"north": 0.5, "south": 1, "east": 1}
    forger.change(-1, assessment=lineup_of(study).assess(game_of(study), parts))


def call_a_real_gain_noise(forger, study, tmp_path):
    appraisal = lineup_of(study).appraise(game_of(study))
    found = appraisal.assessment.model_copy(update={"why_equal": "within-noise"})
    parts = dict.fromkeys(study.sites, 1)
    forger.change(-1, assessment=replace(appraisal, assessment=found).divide(parts))


def pay_per_patient(forger, study, tmp_path):
    lineup = lineup_of(study)
    rules = lineup.study.valuation.model_copy(update={"per": "patient"})
    lineup = replace(lineup, study=lineup.study.model_copy(update={"valuation": rules}))
    revalue(forger, lineup, game_of(study))


def give_a_site_more_patients_in_the_game(forger, study, tmp_path):
    game = game_of(study)
    game.patients = game.patients * [3, 1, 1]
    revalue(forger, lineup_of(study), game)


def change_a_figure_and_name_no_real_game(forger, study, tmp_path):
    found = forger.state.ending.assessment
    north, *rest = found.sites
    sites = (north.model_copy(update={"alone": 1.0}), *rest)
    forger.change(-1, games=("0" * 64,), assessment=found.model_copy(update={"sites": sites}))


def sign_a_head_with_a_key_enrolled_for_the_purpose(forger, study, tmp_path):
    key, stamp = SigningKey(), {"time": 0, "study": forger.state.digest, "site": "north"}
    (at,) = forger.find("head", "north")
    forger.entries[at : at + 1] = [
        statements.sign(Enrolled(**stamp, key=key.public), forger.key),
        statements.sign(
            Approval(**stamp, rows=40, patients=40, number=2, commitment="0" * 64), key
        ),
        statements.sign(forger.statement(at), key),
    ]


def forge_the_game(forger, study, tmp_path):
    game, lineup = game_of(study), lineup_of(study)
    probabilities = game.probabilities.copy()
    probabilities[0] = np.eye(2)[game.labels]
    revalue(forger, lineup, lineup.game(probabilities, game.labels, None))


def swap_two_heads_in_the_game(forger, study, tmp_path):
    game, lineup = game_of(study), lineup_of(study)
    revalue(forger, lineup, lineup.game(game.probabilities[[2, 1, 0]], game.labels, None))


def swap_a_heads_file(forger, study, tmp_path):
    north, east = (
        layout.tensor_file(forger.state.valued[s].upload.plaintext) for s in ("north", "east")
    )
    forger.files[north] = forger.files[east]


def sign_a_head_for_a_site(forger, study, tmp_path):
    (at,) = forger.find("head", "north")
    forger.change(at, plaintext=forger.state.valued["east"].upload.plaintext)


def drop_a_site_from_the_result(forger, study, tmp_path):
    lineup = lineup_of(study)
    del lineup.heads["east"], lineup.patients["east"]
    revalue(forger, lineup, game_of(study, lineup))


def drop_a_sites_head_as_absent(forger, study, tmp_path):
    drop_a_site_from_the_result(forger, study, tmp_path)
    del forger.entries[forger.find("head", "east")[0]]
    del forger.files[layout.tensor_file(forger.state.valued["east"].upload.plaintext)]
    forger.change(forger.find("closed")[0], absent=("east",))


def value_on_another_test_set(forger, study, tmp_path):
    other = write_patients(tmp_path / "other.csv", 120, seed=5)
    revalue(forger, lineup_of(study), game_of(study, test=other))


def commit_to_another_test_set(forger, study, tmp_path):
    forger.change(0, test_commitment="0" * 64)


def value_by_another_metric(forger, study, tmp_path):
    forger.change(-1, assessment=assess(game_of(study), metric="brier"))


def pass_off_another_metrics_values(forger, study, tmp_path):
    found = assess(game_of(study), metric="brier", took_part=dict.fromkeys(study.sites, 1))
    valuation = found.valuation.model_copy(update={"metric": "auroc"})
    forger.change(-1, assessment=found.model_copy(update={"valuation": valuation}))


def change_the_studys_metric(forger, study, tmp_path):
    rules = forger.state.study.valuation.model_copy(update={"metric": "brier"})
    forger.change(0, study=forger.state.study.model_copy(update={"valuation": rules}))


def inflate_the_models_score(forger, study, tmp_path):
    forger.change(forger.find("averaged")[-1], scores=ClassScores(accuracy=1, auroc=1))


def leave_off_the_end(forger, study, tmp_path):
    forger.entries.pop()
    del forger.files[layout.GAME]


@pytest.mark.parametrize("with_game", [True, False], ids=["with-game", "plain"])
@pytest.mark.parametrize("cosigned", [True, False], ids=["in-the-open", "afterwards"])
@pytest.mark.parametrize(
    ("deed", "names", "names_without_game"),
    [
        (change_a_value, "valuation.sites[north].value", None),
        (change_a_share, "sites[north].share", None),
        (narrow_a_shares_interval, "sites[north].share_interval", None),
        (leave_the_heads_noise_out, "share_interval", None),
        (change_a_value_per_patient, "sites[north].per_patient.value", None),
        (dock_a_site_for_rounds_that_it_answered, "misstates how much north took part", None),
        (call_a_real_gain_noise, "equal_shares is True", None),
        (pay_per_patient, "Rule 'result': the values are per site", None),
        (give_a_site_more_patients_in_the_game, "sizes or owners", "per_patient"),
        (change_a_figure_and_name_no_real_game, "not the game that the result", "[north].alone"),
        (sign_a_head_with_a_key_enrolled_for_the_purpose, "not on the roster yet", None),
        (forge_the_game, "Rule 'game': it is not what the head of north", "sites[north].value"),
        (swap_two_heads_in_the_game, "head of north, east predicts", "sites[north].value"),
        (swap_a_heads_file, "head of north): The file is not the one that was signed", None),
        (sign_a_head_for_a_site, "(head, north): Rule 'signature'", None),
        (drop_a_site_from_the_result, "(finished): Rule 'result': it gives no value to east", None),
        (drop_a_sites_head_as_absent, "Rule 'quorum': fewer than 3 sites answered; east", None),
        (value_on_another_test_set, "not those of the test set", "Rule 'values'"),
        (commit_to_another_test_set, "entry 1 (enrolled, north): Rule 'signature'", None),
        (value_by_another_metric, "Rule 'result': the metric is auroc", None),
        (pass_off_another_metrics_values, "Rule 'values'", None),
        (change_the_studys_metric, "the statement is of another study", None),
        (inflate_the_models_score, "Rule 'scores': the final model", None),
        (leave_off_the_end, "does not end in finished or failed", None),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_the_audit_catches_it(
    finished, tmp_path, deed, names, names_without_game, cosigned, with_game
):
    forger = Forger(finished)
    deed(forger, finished, tmp_path)
    if not with_game:
        forger.files.pop(layout.GAME, None)
    checkpoint = finished.agent_home("south").joined().checkpoint
    if cosigned:
        key = finished.agent_home("south").identity().signing_key
        checkpoint = tmp_path / "checkpoint"
        checkpoint.write_text(str(forger.checkpoint().cosigned("south", key, 0)))
    report = audit(forger.write(tmp_path / "forged"), finished.test, Anchors(files=[checkpoint]))
    expected = names if with_game else names_without_game or names
    assert any(expected in failure for failure in report.failures), report.failures


def test_the_forger_by_itself_changes_nothing_that_the_audit_minds(finished, tmp_path):
    anchors = Anchors(files=[finished.agent_home("south").joined().checkpoint])
    assert audit(Forger(finished).write(tmp_path / "same"), finished.test, anchors).ok


def cut_short_as_failed(forger):
    cut = forger.find("opened")[-1]
    failed = Failed(time=0, study=forger.state.digest, reason="It went wrong.")
    forger.entries[cut:] = [statements.sign(failed, forger.key)]
    del forger.files[layout.GAME]
    del forger.files[layout.tensor_file(forger.state.model)]


@pytest.mark.parametrize("brought", ["checkpoint", "receipts"])
def test_a_history_cut_short_is_consistent_with_itself_until_a_site_is_asked(
    finished, tmp_path, brought
):
    cut_short_as_failed(forger := Forger(finished))
    alone = audit(bundle := forger.write(tmp_path / "forged"), finished.test)
    assert (alone.ok, alone.anchored, alone.not_cosigned) == (True, False, list(finished.sites))
    files = [getattr(finished.agent_home("south").joined(), brought)]
    assert "cut short" in audit(bundle, finished.test, Anchors(files=files)).failures[0]


def test_a_site_dropped_by_a_revocation_made_up_afterwards_is_caught(finished, tmp_path):
    drop_a_site_from_the_result(forger := Forger(finished), finished, tmp_path)
    revoked = Revoked(time=0, study=forger.state.digest, site="east")
    forger.entries.insert(-1, statements.sign(revoked, forger.key))
    del forger.files[layout.tensor_file(forger.state.valued["east"].upload.plaintext)]
    alone = audit(bundle := forger.write(tmp_path / "forged"), finished.test)
    assert "That there was cause to revoke east." in alone.asserted
    files = [finished.agent_home("south").joined().checkpoint]
    assert "two histories" in audit(bundle, finished.test, Anchors(files=files)).failures[0]


def test_an_average_that_was_reweighted_during_the_study_is_caught(tmp_path, monkeypatch):
    study, honest = Consortium(tmp_path, "training.keep_updates=true"), Train.total
    with monkeypatch.context() as patch:
        patch.setattr(
            Train, "total", lambda *given: honest(*given[:2], [(u, 1) for u, _ in given[2]])
        )
        asyncio.run(study.run())
    anchors = Anchors(files=[study.agent_home("north").joined().checkpoint])
    failures = audit(study.export("bundle"), study.test, anchors).failures
    assert len(failures) == 3
    assert "(model of round 1): Rule 'average'" in failures[0]


def test_the_auditor_is_handed_another_test_set_than_was_committed(finished, tmp_path):
    other = write_patients(tmp_path / "other.csv", 120, seed=5)
    report = audit(finished.bundle, other)
    (failure,) = report.failures
    assert failure.startswith(f"{other}: Rule 'test set': entry 0 commits to other rows")
    assert not report.values_checked


def test_pins_catch_keys_that_the_coordinator_made_up(finished):
    state, other = finished.state(), key_fingerprint(SigningKey().public)
    true = Anchors(
        coordinator=key_fingerprint(state.frozen.coordinator_key),
        roster=state.roster_fingerprint,
        sites=[(site, key_fingerprint(member.key)) for site, member in state.members.items()],
    )
    assert audit(finished.bundle, anchors=true).anchored
    for change, names in [
        ({"coordinator": other}, "coordinator's key is"),
        ({"roster": other}, "roster is"),
        ({"sites": [("north", other)]}, "north is enrolled with the key"),
        ({"sites": [("west", other)]}, "west was pinned, and never enrolled"),
    ]:
        report = audit(finished.bundle, anchors=replace(true, **change))
        assert not report.anchored
        assert names in report.failures[0]
