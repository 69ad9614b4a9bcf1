"""The first `run`: fixes the study, any test set and the first weights, and signs them."""

import hashlib
import secrets
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from coordinator.commands.drafting import require_judges, with_pretrained
from coordinator.home import CoordinatorHome, StudyFiles
from coordinator.server.registry import Registry
from safe_tui.data import Dataset, allowances
from safe_tui.data.drafting import draft_study
from safe_tui.data.frozen import load_frozen, save_frozen
from safe_tui.errors import InputError
from safe_tui.files import write_atomically
from safe_tui.findings import require_no_doubt
from safe_tui.learning.networks import first_weights
from safe_tui.ledger import statements
from safe_tui.ledger.statements import Frozen
from safe_tui.ledger.store import Ledger
from safe_tui.models import tensors
from safe_tui.models.architecture import BY_DIGEST
from safe_tui.steps import require_budget
from safe_tui.study.codebook import judged_section
from safe_tui.study.file import build_draft, build_study, read_keys
from safe_tui.study.settings import FORMAT, Study
from safe_tui.trust.sealing import SealingKey


def freeze(home: CoordinatorHome, allowed: Collection[str] = ()) -> None:
    """The caller holds the lock. The manifest is written last, so a crash leaves a draft."""
    manifest, identity, study = home.manifest(), home.identity(), _draft(home)
    require_judges(study, manifest.data)
    test_set = _reviewed(home, study, manifest.data, allowed)
    require_budget(study)
    model = tensors.encode(first_weights(study))
    with closing(Registry(home)) as registry:  # a site may have been added to the file by hand
        for site in set(study.sites) - set(registry.invited()):
            registry.invite(site, manifest.address)

    study_id, salt = secrets.token_hex(16), secrets.token_bytes(32)
    files = StudyFiles(home.study_folder(study_id).path)
    files.path.mkdir(mode=0o700, parents=True)
    if test_set:
        write_atomically(files.salt, salt)
        save_frozen(files.test_set, test_set)
    frozen = Frozen(
        time=statements.now(),
        format=study.format,
        id=study_id,
        study=_without_paths(study),
        test_commitment=test_set.digest(salt) if test_set else None,
        test_rows=len(test_set.labels) if test_set else None,
        first_model=files.tensors.put(model),
        model_bytes=len(model),
        coordinator_key=identity.signing_key.public,
        sealing_key=SealingKey(identity.sealing_secret).public,
    )
    with closing(Ledger(files.ledger)) as ledger:
        ledger.append([statements.sign(frozen, identity.signing_key)])
    home.save_manifest(manifest.model_copy(update={"study": study_id}))


def _reviewed(
    home: CoordinatorHome, study: Study, test: Path | None, allowed: Collection[str]
) -> Dataset | None:
    """The file or the study may have changed since `init`, or an earlier release drafted it."""
    if not test:
        judged_section(read_keys(home.study_file)["data"], str(home.study_file))
        return None
    review = draft_study(test, study.model_dump(mode="json", exclude_none=True))
    allowed = allowances.allow(home.path, review.findings, allowed)
    require_no_doubt(review.findings, allowed, test.name)
    return review.test_set


def is_edited(home: CoordinatorHome, frozen: Study) -> bool:
    return _without_paths(_draft(home, frozen.format)) != frozen


def _draft(home: CoordinatorHome, format: int = FORMAT) -> Study:
    build = build_draft if format == FORMAT else build_study
    study = build(read_keys(home.study_file), str(home.study_file))
    if file := study.model.weights_file:  # a path that was edited in starts at the home
        return with_pretrained(study, str(home.path / file.expanduser()))
    return study


def _without_paths(study: Study) -> Study:
    """Every site reads the signed study, and a path tells of the coordinator's machine."""
    if not (path := study.model.weights_file):
        return study
    with path.open("rb") as file:
        return with_pretrained(study, BY_DIGEST + hashlib.file_digest(file, "sha256").hexdigest())


def load_test_set(files: StudyFiles, frozen: Frozen) -> Dataset | None:
    """The test set as it was parsed at the freeze, whatever has become of its file since."""
    if frozen.test_rows is None:
        return None
    test_set = load_frozen(files.test_set, frozen.study.data, frozen.test_rows, files.path)
    if test_set.digest(files.salt.read_bytes()) != frozen.test_commitment:
        raise InputError(
            f"{files.test_set}, or a file beside it, is damaged.", "Restore it from a backup."
        )
    return test_set
