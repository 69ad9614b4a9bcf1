"""The heads become the result. This runs off the event loop, and can run again."""

import threading
from collections.abc import Callable

from coordinator.home import StudyFiles
from coordinator.study.summing import discard_updates
from safe_tui.data import Dataset
from safe_tui.files import write_atomically
from safe_tui.homes.results import save_results
from safe_tui.ledger import statements
from safe_tui.ledger.statements import Finished
from safe_tui.protocol.state import StudyState
from safe_tui.steps.lineup import Lineup, ensemble_scores
from safe_tui.text import slug
from safe_tui.trust.signing import sha256
from safe_tui.valuation import Cluster, Progress


def value(
    files: StudyFiles,
    state: StudyState,
    test_set: Dataset,
    on_progress: Callable[[Progress], None],
    cancel: threading.Event,
    cluster: Cluster | None,
    workers: int | None,
) -> Finished:
    lineup = Lineup.of(state, files.tensors.load)
    game = lineup.play(test_set)
    assessment = lineup.assess(
        game,
        workers=workers,
        on_progress=on_progress,
        cancel=cancel,
        work_dir=files.shards,
        cluster=cluster,
    )
    game_file = game.to_bytes()
    digest = sha256(game_file)
    write_atomically(files.game(digest), game_file)
    return Finished(
        time=statements.now(),
        study=state.digest,
        model=state.model,
        games=(digest,),
        ensemble=ensemble_scores(game),
        assessment=assessment,
    )


def publish(files: StudyFiles, state: StudyState) -> None:
    """Tidy up after a study that has ended, and save what a finished one made."""
    discard_updates(files, state)
    if isinstance(state.ending, Finished):
        save_results(files, state)
        (folder := files.results / "heads").mkdir(exist_ok=True)
        for site, head in state.valued.items():
            data = files.tensors.read(head.upload.plaintext)
            write_atomically(folder / f"{slug(site)}.safetensors", data)
