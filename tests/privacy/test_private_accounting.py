"""The budget, against accountants that share no code with ours."""

import math
import subprocess
import sys

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.stats import norm

from safe_tui.errors import InputError
from safe_tui.learning.private.accounting import head_noise, schedules, spent
from tests.learning.samples import study_of

pytest.importorskip("opacus")


def history_of(study, rows, updates, heads):
    planned = schedules(study, rows)
    uses = (planned.update, updates), (planned.head, heads)
    return [(each.noise, each.rate, each.steps * count) for each, count in uses if count]


def exact_epsilon(history, delta):
    """Unsampled Gaussians add up to one, whose curve is known (Balle and Wang 2018)."""
    assert all(rate == 1 for _, rate, _ in history)
    mu = math.sqrt(sum(steps / noise**2 for noise, _, steps in history))

    def excess(eps):
        return norm.cdf(mu / 2 - eps / mu) - math.exp(eps + norm.logcdf(-mu / 2 - eps / mu)) - delta

    return brentq(excess, 0, 2000)


@pytest.mark.parametrize("delta", [1e-5, 1e-12])
@pytest.mark.parametrize("epsilon", [0.05, 1, 8, 100])
def test_without_sampling_it_is_just_above_the_exact_epsilon(epsilon, delta):
    study = study_of(2, f"privacy.epsilon={epsilon}", f"privacy.delta={delta}")
    for updates, heads in (20, True), (7, False), (0, True):
        history = history_of(study, 40, updates, int(heads))
        exact = exact_epsilon(history, delta)
        assert (
            exact
            <= spent(study, 40, {"update": updates, "head": heads})
            <= max(1.2 * exact, exact + 0.01)
        )


@pytest.mark.filterwarnings("ignore:Optimal order", "ignore::RuntimeWarning")
@pytest.mark.parametrize(("epsilon", "rows"), [(1, 300), (8, 5000)])
def test_with_sampling_it_is_just_above_what_numerical_composition_gives(epsilon, rows):
    from opacus.accountants import PRVAccountant

    study, other = study_of(2, f"privacy.epsilon={epsilon}"), PRVAccountant()
    other.history = history_of(study, rows, 20, 1)
    tight = other.get_epsilon(study.privacy.delta)
    assert tight <= spent(study, rows, {"update": 20, "head": 1}) <= 1.2 * tight


@pytest.mark.parametrize("delta", [1e-3, 1e-5, 1e-12])
@pytest.mark.parametrize("epsilon", [0.05, 3, 8, 100])
def test_a_private_heads_noise_is_the_least_that_numerical_integration_allows(epsilon, delta):
    noise = head_noise(study_of(2, f"heads.epsilon={epsilon}", f"privacy.delta={delta}"))

    def excess(x):  # of the density with the patient, over e^epsilon times that without
        return norm.pdf(x, 1, noise) - math.exp(epsilon + norm.logpdf(x, 0, noise))

    crossing = epsilon * noise**2 + 0.5
    found = quad(excess, crossing, crossing + 12 * noise, epsabs=0)[0]
    assert delta * (1 - 1e-5) < found <= delta * (1 + 1e-8)


@pytest.mark.filterwarnings("ignore:Optimal order", "ignore::RuntimeWarning")
@pytest.mark.parametrize(("key", "slack"), [("heads.epsilon", 0.01), ("privacy.epsilon", 0.4)])
def test_a_private_heads_many_sums_and_the_updates_compose_to_the_budget(key, slack):
    from opacus.accountants import PRVAccountant

    study, other = study_of(2, f"{key}=3"), PRVAccountant()
    shares = (0.1, 1), (0.03, 30)
    other.history = [(head_noise(study) / math.sqrt(share), 1, count) for share, count in shares]
    if study.privacy.epsilon:
        other.history += history_of(study, 300, 20, 0)
    # This accountant adds its error to what it finds.
    assert 3 - slack < other.get_epsilon(study.privacy.delta, eps_error=0.01) <= 3.02


@pytest.mark.parametrize(
    ("epsilon", "rows", "share"), [(0.05, 1, 0.9), (3, 300, 0.01), (1000, 10**6, 0.5)]
)
def test_spending_grows_with_each_upload_and_ends_at_the_budget(epsilon, rows, share):
    study = study_of(2, f"privacy.epsilon={epsilon}", f"privacy.head_share={share}")
    path = [spent(study, rows, {"update": updates}) for updates in range(21)]
    path.append(spent(study, rows, {"update": 20, "head": 1}))
    assert path[0] == 0
    assert (np.diff(path) > 0).all()
    assert 0.98 * epsilon < path[-1] <= epsilon < spent(study, rows, {"update": 22, "head": 1})


def test_an_epsilon_that_no_noise_reaches_is_refused():
    with pytest.raises(InputError, match=r"privacy\.epsilon: too small.*0\.05 or more"):
        study_of(2, "privacy.epsilon=1e-9")
    study = study_of(2, "privacy.epsilon=1")
    unchecked = study.privacy.model_copy(update={"epsilon": 0.001})
    with pytest.raises(InputError, match=r"Raise privacy\.epsilon"):
        spent(study.model_copy(update={"privacy": unchecked}), 40, {"update": 1})


def test_opacus_loads_only_when_needed_and_leaves_logging_alone(tmp_path):
    # What Opacus does to logging as it loads, without the seconds that it takes.
    (tmp_path / "opacus.py").write_text("import logging; logging.basicConfig()")
    script = """
import logging, sys
sys.path.insert(0, sys.argv[1])
from safe_tui.learning.private import accounting
from tests.learning.samples import study_of
accounting.head_noise(study_of(2, "privacy.epsilon=1"))
assert not {"opacus", "torch"} & set(sys.modules)
accounting.load_opacus()
assert "opacus" in sys.modules and not logging.root.handlers
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
