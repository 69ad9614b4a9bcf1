"""The files of a bundle, and the signed manifest that lists them."""

from typing import Literal

from safe_tui.federation.history.state import StudyState
from safe_tui.federation.history.statements import Upload
from safe_tui.records import Digest, Record
from safe_tui.trust.envelope import Envelope, canonical_json
from safe_tui.trust.signing import SigningKey

MANIFEST_TYPE = "application/vnd.safe.manifest+json"
MANIFEST = "manifest.json"
LEDGER = "ledger.jsonl"
CHECKPOINT = "checkpoint"
SALT = "test-set.salt"
GAME = "game.npz"
TENSORS = "tensors"
COSIGNATURES = "cosignatures"


class BundleManifest(Record):
    format: Literal[1] = 1
    study: Digest
    files: dict[str, Digest]
    """Every other file's SHA-256, by its path in the bundle."""

    def payload(self) -> bytes:
        return canonical_json(self.model_dump(mode="json"))

    def signed(self, key: SigningKey) -> bytes:
        return Envelope.sign(MANIFEST_TYPE, self.payload(), key).encode()


def tensor_file(digest: str) -> str:
    return f"{TENSORS}/{digest}.safetensors"


def cosignature_files(state: StudyState) -> dict[str, str]:
    """By site. They are numbered, because a site's name must not choose a path."""
    return {site: f"{COSIGNATURES}/{n}.checkpoint" for n, site in enumerate(state.members, 1)}


def models(state: StudyState) -> list[str]:
    averages = (each.averaged.model for each in state.rounds if each.averaged)
    return [state.frozen.first_model, *averages]


def uploads(state: StudyState) -> list[Upload]:
    """The heads that are valued and, where the study keeps them, the updates that were counted."""
    kept = state.rounds if state.study.training.keep_updates else ()
    updates = (answer for each in kept for answer in each.counted.values())
    return [answer.upload for answer in (*updates, *state.valued.values())]
