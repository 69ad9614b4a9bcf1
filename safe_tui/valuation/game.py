"""A game: what each site's head says about each test row, and the truth."""

import stat
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from safe_tui.errors import InputError
from safe_tui.valuation import game_checks, game_file
from safe_tui.valuation.limits import check_range

Names = Sequence[str] | NDArray[Any]


class Classifier(Protocol):
    """A fitted classifier in scikit-learn's style."""

    classes_: Any

    def predict_proba(self, features: Any, /) -> Any: ...


class Game:
    """`probabilities[i, j, c]` is what site i's head gives to class c for test row j.

    `groups` names each row's patient subgroup, `weights` scales each site's vote, and sites with
    the same name in `owners` play as one. A game is patient-level data. Raises InputError.
    """

    def __init__(
        self,
        probabilities: ArrayLike,
        labels: ArrayLike,
        sites: Names | None = None,
        groups: Names | None = None,
        weights: ArrayLike | None = None,
        owners: Names | None = None,
    ) -> None:
        self.probabilities = game_checks.probabilities(probabilities)
        n_sites, n_rows, n_classes = self.probabilities.shape
        self.labels = game_checks.labels(labels, n_rows, n_classes)
        self.sites = game_checks.site_names(sites, n_sites)
        self.groups = None if groups is None else game_checks.names("groups", groups, n_rows)
        self.weights = None if weights is None else game_checks.weights(weights, n_sites)
        self.owners = None if owners is None else game_checks.owner_names(owners, n_sites)

    def __repr__(self) -> str:
        return "<Game of {} sites, {} rows and {} classes>".format(*self.probabilities.shape)

    @classmethod
    def from_classifiers(
        cls, classifiers: Iterable[Classifier], features: Any, labels: ArrayLike, **rest: Any
    ) -> Self:
        """Score one fitted classifier per site on a test set. `rest` goes to `Game`.

        Labels may be of any type. A classifier gives probability 0 to a class that it never saw.
        """
        fitted, truth = list(classifiers), np.asarray(labels)
        if not fitted or not all(
            hasattr(one, "predict_proba") and hasattr(one, "classes_") for one in fitted
        ):
            raise InputError(
                "Each site needs a fitted classifier with `predict_proba` and `classes_`.",
                "Call `fit` on each, and choose classifiers that give probabilities.",
            )
        known = {label for one in fitted for label in np.asarray(one.classes_).tolist()}
        if truth.ndim != 1 or known.isdisjoint(truth.tolist()):
            raise InputError(
                "The test labels are not a list of the classes that the classifiers know.",
                "Give one label per row, of the same type as in training.",
            )
        classes = np.unique(np.concatenate([truth, *(one.classes_ for one in fitted)]))
        heads = []
        for classifier in fitted:
            answers = np.asarray(classifier.predict_proba(features))
            heads.append(np.zeros((len(answers), len(classes))))
            heads[-1][:, np.searchsorted(classes, classifier.classes_)] = answers
        return cls(heads, np.searchsorted(classes, truth), **rest)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read an .npz game file."""
        path = Path(path)
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                raise InputError(f"{path} is not a file.", "Give the path of an .npz game file.")
            with path.open("rb") as file:
                return cls(**game_file.read(file))
        except OSError as error:
            raise InputError(
                f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions."
            ) from error

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read an .npz game from untrusted bytes."""
        return cls(**game_file.read(data))

    def to_bytes(self) -> bytes:
        """The game as an .npz file. The same game always gives the same bytes."""
        return game_file.write({name: getattr(self, name) for name in game_file.ARRAYS})

    def first(self, count: int) -> Self:
        """The game of the first `count` sites."""
        check_range("number of sites", count, 1, len(self.sites))
        return type(self)(
            self.probabilities[:count],
            self.labels,
            self.sites[:count],
            self.groups,
            None if self.weights is None else self.weights[:count],
            None if self.owners is None else self.owners[:count],
        )
