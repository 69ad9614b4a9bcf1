"""A site's update and head under differential privacy. torch and Opacus load on first use."""

import numpy as np
from numpy.typing import NDArray

from safe_tui.federation.tensors import Tensors
from safe_tui.learning.private_extra import require_opacus
from safe_tui.study.settings import Study


def require_fit(study: Study) -> None:
    """Raise `InputError` where the study is private and the extra is not installed."""
    if study.privacy.epsilon is not None:
        require_opacus()


def fit_head(study: Study, features: NDArray[np.float64], labels: NDArray[np.int64]) -> Tensors:
    """One of the study's heads, by DP-SGD. Each call spends one head's part of the budget."""
    from safe_tui.learning import private_head

    return private_head.fit(study, features, labels)
