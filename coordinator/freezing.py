"""The first `run`: fixes the study, the test set and the first weights, and signs them."""

import io
import secrets
from contextlib import closing
from zipfile import BadZipFile

import numpy as np

from coordinator.home import CoordinatorHome, StudyFiles
from coordinator.registry import Registry
from safe_tui.data import Dataset, load_dataset
from safe_tui.errors import InputError
from safe_tui.federation import statements as said
from safe_tui.federation import tensors
from safe_tui.files import write_atomically
from safe_tui.learning.networks import first_weights
from safe_tui.ledger.store import Ledger
from safe_tui.study.file import read_study
from safe_tui.trust.sealing import SealingKey


def freeze(home: CoordinatorHome) -> None:
    """The caller holds the lock. The manifest is written last, so a crash leaves a draft."""
    manifest, identity, study = home.manifest(), home.identity(), read_study(home.study_file)
    assert manifest.data
    test_set = load_dataset(manifest.data, study.data, with_groups=True)
    model = tensors.encode(first_weights(study))
    with closing(Registry(home)) as registry:  # a site may have been added to the file by hand
        for site in set(study.sites) - set(registry.invited()):
            registry.invite(site, manifest.address)

    study_id, salt = secrets.token_hex(16), secrets.token_bytes(32)
    files = StudyFiles(home.study_folder(study_id).path)
    files.path.mkdir(mode=0o700, parents=True)
    write_atomically(files.salt, salt)
    write_atomically(files.test_set, _snapshot(test_set))
    frozen = said.Frozen(
        time=said.now(),
        id=study_id,
        study=study,
        test_commitment=test_set.digest(salt),
        test_rows=len(test_set.labels),
        first_model=files.tensors.put(model),
        model_bytes=len(model),
        coordinator_key=identity.signing_key.public,
        sealing_key=SealingKey(identity.sealing_secret).public,
    )
    with closing(Ledger(files.ledger)) as ledger:
        ledger.append([said.sign(frozen, identity.signing_key)])
    home.save_manifest(manifest.model_copy(update={"study": study_id}))


def frozen_test_set(files: StudyFiles, frozen: said.Frozen) -> Dataset:
    """The test set as it was parsed at the freeze, whatever has become of its file since."""
    damaged = InputError(f"{files.test_set} is damaged.", "Restore it from a backup.")
    try:
        with np.load(files.test_set) as arrays:
            test_set = Dataset(arrays["inputs"], arrays["labels"], arrays.get("groups"), ())
    except (ValueError, KeyError, EOFError, BadZipFile):
        raise damaged from None
    if test_set.digest(files.salt.read_bytes()) != frozen.test_commitment:
        raise damaged
    return test_set


def _snapshot(test_set: Dataset) -> bytes:
    groups = {} if test_set.groups is None else {"groups": test_set.groups}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, inputs=test_set.inputs, labels=test_set.labels, **groups)
    return file.getvalue()
