"""A closed round becomes the next model. This runs off the event loop, and can run again."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from coordinator.home import StudyFiles
from safe_tui.data import Dataset
from safe_tui.errors import PeerError
from safe_tui.federation.coefficients import aggregation, tensors
from safe_tui.federation.coefficients.tensors import Tensors
from safe_tui.federation.coefficients.uploads import due_layout
from safe_tui.federation.history import statements as said
from safe_tui.federation.history.state import Round, StudyState
from safe_tui.federation.secure import sums
from safe_tui.federation.secure.board import Board
from safe_tui.learning import scoring
from safe_tui.study.settings import Study


def average(
    files: StudyFiles, study: Study, closed: Round, board: Board | None, test_set: Dataset
) -> said.Averaged | said.Failed:
    updates = [
        (files.store_for(answer.upload).open(answer.upload.plaintext), answer.rows)
        for answer in closed.counted.values()
    ]
    parent = files.tensors.open(closed.opened.parent)
    if not board:
        model = aggregation.next_model(study, parent, updates)
    else:
        try:
            model = aggregation.completed(study, parent, _unmask(study, parent, updates, board))
        except PeerError:
            reason = (
                f"the sum of round {closed.opened.round} is no model. A site sent a bad update "
                "or bad shares, and secure aggregation hides which."
            )
            return said.Failed(time=said.now(), study=closed.opened.study, reason=reason)
    with ThreadPoolExecutor(1) as writer:  # every site waits for this, so the two overlap
        digest = writer.submit(lambda: files.tensors.put(tensors.encode(model)))
        scores = scoring.score_model(study, model, test_set)
    return said.Averaged(
        time=said.now(),
        study=closed.opened.study,
        round=closed.opened.round,
        model=digest.result(),
        scores=scores,
    )


def _unmask(study: Study, parent: Tensors, updates: aggregation.Updates, board: Board) -> Tensors:
    layout, all_rows = due_layout(study, "update", parent), sum(rows for _, rows in updates)
    masked = (update for update, _ in updates)
    mean = sums.unmasked_mean(masked, all_rows, board.leftover_masks(), layout)
    tensors.check(mean, layout)  # which could not be done for each update
    return mean


def discard_updates(files: StudyFiles, state: StudyState) -> None:
    """An update tells more of a site's patients than the average does, so it is not kept idly."""
    if not state.study.training.keep_updates:
        shutil.rmtree(files.all_updates, ignore_errors=True)
