from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, roc_auc_score

from safe_tui.learning import networks, scoring
from safe_tui.learning.heads import fit_head
from safe_tui.learning.networks import features, first_weights, random_weights
from safe_tui.learning.training import train
from safe_tui.models import tensors
from safe_tui.models.heads import own_head
from tests.learning.samples import probabilities, rows_of, study_of


@pytest.mark.parametrize("solver", ["saga", "lbfgs"])
@pytest.mark.parametrize(
    ("classes", "present"), [(2, [0, 1]), (2, [0]), (2, [1]), (4, [1, 3]), (4, [0, 1, 2]), (4, [2])]
)
def test_a_site_that_lacks_classes_gives_a_whole_head_that_names_only_its_own(
    solver, classes, present
):
    study, data = study_of(classes, f"heads.solver={solver}"), rows_of(present * 40)
    model = random_weights(study)
    head = fit_head(study, model, data, "a", 1)
    tensors.check(head, tensors.layout_of(own_head(model)))
    predicted = probabilities(head, features(study, model, data.inputs)).argmax(axis=1)
    assert set(predicted) == set(present)
    assert np.mean(predicted == data.labels) > 0.85


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("solver", "l1_ratio"), [("saga", 0.5), ("lbfgs", 0)])
def test_a_head_predicts_what_scikit_learn_does(classes, solver, l1_ratio):
    study = study_of(
        classes, "model.kind=linear", f"heads.solver={solver}", "heads.inverse_penalty=0.1"
    )
    data = rows_of(list(range(classes)) * 50)
    head = fit_head(study, first_weights(study), data, "a", 1)
    reference = LogisticRegression(solver=solver, l1_ratio=l1_ratio, C=0.1, tol=1e-8, max_iter=9999)
    expected = reference.fit(data.inputs, data.labels).predict_proba(data.inputs)
    np.testing.assert_allclose(probabilities(head, data.inputs), expected, atol=5e-3)


def test_under_balanced_accuracy_a_head_leaves_out_its_sites_prevalence():
    data = rows_of([0] * 89 + [1] * 9)
    heads = [
        fit_head(study, first_weights(study), data, "a", 1)
        for study in (study_of(2), study_of(2, "valuation.metric=balanced-accuracy"))
    ]
    np.testing.assert_array_equal(heads[0]["weight"], heads[1]["weight"])
    np.testing.assert_allclose(heads[0]["bias"] - heads[1]["bias"], np.log([0.9, 0.1]), atol=1e-6)


def test_an_update_depends_on_the_seed_the_site_and_the_round_and_nothing_else():
    data, parent = rows_of([0, 1] * 50), first_weights(study_of(2))

    def update(site="a", number=1, seed=0):
        return tensors.encode(
            train(study_of(2, f"training.seed={seed}"), parent, data, site, number)
        )

    assert update() == update()
    assert len({update(), update(site="b"), update(number=2), update(seed=1)}) == 4


@pytest.mark.parametrize("classes", [2, 3])
def test_a_models_scores_are_those_of_scikit_learn(classes):
    study, data = study_of(classes), rows_of(list(range(classes)) * 30)
    model = first_weights(study)
    predicted, scores = (
        scoring.predict(study, model, data.inputs),
        scoring.score_model(study, model, data),
    )
    ranked = predicted[:, 1] if classes == 2 else predicted
    assert scores.accuracy == pytest.approx(accuracy_score(data.labels, predicted.argmax(axis=1)))
    assert scores.auroc == pytest.approx(roc_auc_score(data.labels, ranked, multi_class="ovr"))


def test_a_seeds_weights_do_not_depend_on_what_other_threads_load():
    study = study_of(2)
    first = networks.random_weights(study)

    def draw(_):
        networks.load_network(study, first)
        return tensors.encode(networks.random_weights(study))

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(draw, range(300))) == {tensors.encode(first)}
