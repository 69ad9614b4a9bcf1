"""Every random choice that must repeat draws from here, and never from the study's id."""

import hashlib
import json
import math

from safe_tui.study.settings import Study
from safe_tui.study.sites import FEWEST_IN_SECURE_SUM


def seed_for(study: Study, purpose: str, site: str, round_number: int) -> int:
    """A 32-bit seed, which torch, NumPy and scikit-learn all accept."""
    key = json.dumps([study.training.seed, purpose, site, round_number])
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4])


def sampled_sites(study: Study, sites: tuple[str, ...], round_number: int) -> tuple[str, ...]:
    """Whom a round asks. The seed decides, so the coordinator cannot favour or starve a site."""
    fewest = FEWEST_IN_SECURE_SUM if study.privacy.secure_aggregation else 1
    count = max(fewest, math.ceil(round(study.training.site_fraction * len(sites), 9)))
    drawn = sorted(sites, key=lambda site: seed_for(study, "sampling", site, round_number))[:count]
    return tuple(site for site in sites if site in drawn)
