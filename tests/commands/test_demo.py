import asyncio
import json

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from safe_tui.data import load_dataset, write_table
from safe_tui.errors import InputError
from safe_tui.simulation import dealing
from safe_tui.simulation.dealing import deal_files
from tests.consortium import Consortium, call
from tests.shared_data import shared

RNG = np.random.default_rng


@pytest.mark.slow
def test_the_demo_ranks_the_noisy_site_last_and_leaves_a_bundle_that_passes(tmp_path):
    call("safe", "demo", "--headless", "--out", tmp_path)
    status = json.loads(call("coordinator", "status", tmp_path / "coordinator", "--json").stdout)
    ranked = sorted(status["assessment"]["sites"], key=lambda site: site["value"])
    assert (len(ranked), ranked[0]["name"], status["valuation"]["exact"]) == (
        5,
        "noisy-labels",
        True,
    )
    assert [site["name"] for site in ranked if site["flags"]] == ["noisy-labels"]
    assert len({site["rows"] for site in status["sites"]}) == 5
    assert status["scores"]["federated"]["accuracy"] > 0.9
    report = json.loads(call("safe", "audit", tmp_path / "bundle", "--json").stdout)
    assert (report["ok"], report["values_checked"], report["not_cosigned"]) == (True, True, [])


def test_only_the_noisy_site_has_wrong_labels_and_it_has_70_percent():
    digits, deal = load_digits(), dealing.deal_digits(None, RNG(0))
    truth = dict(zip(map(tuple, digits.data.astype(int)), digits.target, strict=True))

    def wrong(rows):
        return round(np.mean([truth[tuple(map(int, r[:-1]))] != int(r[-1]) for r in rows]), 2)

    assert [wrong(rows) for rows in (deal.test, *deal.sites.values())] == [0] * 5 + [0.7]
    assert len(deal.test) == pytest.approx(len(truth) / 5, abs=3)


def test_a_site_column_gives_the_largest_sites_and_is_no_feature(tmp_path):
    sites = ["7"] * 5 + ["7.0"] * 5 + ["b"] * 4 + ["c"] * 15 + [""] * 30
    write_table(
        file := tmp_path / "all.csv",
        ["x", "Site", "y"],
        [[n, s, n % 2] for n, s in enumerate(sites)],
    )
    deal = deal_files([file], "y", "site", 2, RNG(0))
    assert (deal.header, len(deal.test)) == (["x", "y"], 5)
    assert {site: len(rows) for site, rows in deal.sites.items()} == {"c": 12, "7": 8}
    with pytest.raises(InputError, match="only 3 sites"):
        deal_files([file], "y", "site", 4, RNG(0))


def test_one_file_for_each_site_is_matched_by_column_name(tmp_path):
    (one := tmp_path / "one.csv").write_text("x,y\n" + "1.5,a\n" * 5)
    (two := tmp_path / "two.csv").write_text("Y;other;X\n" + "b;0;2,5\n" * 5)
    deal = deal_files([one, two], "y", None, None, RNG(0))
    assert deal.sites == {"one": [["1.5", "a"]] * 4, "two": [["2.5", "b"]] * 4}


@pytest.mark.slow
def test_on_the_heart_clinics_federated_auroc_is_that_of_pooled_regression(tmp_path):
    clinics = ("cleveland", "hungarian", "switzerland", "va")
    files, gaps = [shared(f"data/heart-disease/{clinic}.csv") for clinic in clinics], []
    for split in range(5):
        (folder := tmp_path / str(split)).mkdir()
        test, data = deal_files(files, "num", None, None, RNG(split)).write(folder / "data")
        classes = "data.classes={healthy=[0], disease=[1,2,3,4]}"
        settings = classes, "data.missing.chol=0", "training.rounds=20"
        study = Consortium(folder, *settings, sites=clinics, test=test, data=data, label="num")
        state = asyncio.run(study.run())
        held, *own = (load_dataset(file, state.study.data) for file in (test, *data.values()))
        pooled = LogisticRegression(max_iter=1000).fit(
            np.vstack([each.inputs for each in own]), np.concatenate([each.labels for each in own])
        )
        reference = roc_auc_score(held.labels, pooled.decision_function(held.inputs))
        print(f"split {split}: {state.last_average.scores.auroc:.4f} against {reference:.4f}")
        gaps.append(state.last_average.scores.auroc - reference)
    assert abs(np.mean(gaps)) < 0.015
