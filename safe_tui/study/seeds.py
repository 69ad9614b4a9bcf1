"""Every random choice that must repeat draws from here, and never from the study's id."""

import hashlib
import json

from safe_tui.study.settings import Study


def seed_for(study: Study, purpose: str, site: str, round_number: int) -> int:
    """A 32-bit seed, which torch, NumPy and scikit-learn all accept."""
    key = json.dumps([study.training.seed, purpose, site, round_number])
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4])
