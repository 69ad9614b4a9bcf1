"""The primitives and the masked sum, against slow references."""

import itertools
import math
import random

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from safe_tui.errors import PeerError
from safe_tui.models import tensors
from safe_tui.models.fixed_point import WEIGHTS, Scale
from safe_tui.protocol.secure import sums
from safe_tui.study.sites import threshold
from safe_tui.trust import masking, shamir


@pytest.mark.parametrize("sites", [3, 4, 5, 7])
def test_any_threshold_of_shares_gives_the_secret_and_fewer_do_not(sites):
    secret, needed = random.Random(sites).randrange(shamir.PRIME), threshold(sites)
    shares = shamir.split(secret, needed, range(1, sites + 1))
    for size in range(1, sites + 1):
        for points in itertools.combinations(shares, size):
            found = shamir.combine({point: shares[point] for point in points})
            assert (found == secret) == (size >= needed)


def test_the_threshold_is_just_over_two_thirds():
    assert [threshold(n) for n in (3, 4, 5, 6, 7, 30, 100)] == [3, 3, 4, 5, 5, 21, 67]


def test_a_mask_is_aes_on_a_counter_however_it_is_cut_up():
    rng = np.random.default_rng(0)
    keys, size = [rng.bytes(32), rng.bytes(32)], 20_002
    counters = b"".join(block.to_bytes(16) for block in range(size // 2))
    added, taken = (
        np.frombuffer(Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(counters), "<u8")
        for key in keys
    )
    words, masks = np.zeros(size, np.uint64), masking.Masks(zip(keys, (True, False), strict=True))
    for part in np.split(words, [0, 1, 4, 9001]):
        masks.apply(part)
    np.testing.assert_array_equal(words, added - taken)


@pytest.mark.parametrize("seed", range(20))
def test_the_masked_sum_is_fedavg_to_the_bit_up_to_its_limits(seed):
    rng = np.random.default_rng(seed)
    scale = rng.choice([1e-9, 1, WEIGHTS.limit - 1])
    rows = rng.integers(1, rng.choice([5, 2**22]), 4).tolist()
    updates = [
        {
            "w": rng.uniform(-scale, scale, (3, 5)).astype(np.float32),
            "edge": np.float32([1 - WEIGHTS.limit, WEIGHTS.limit - 1]),
            "counter": np.asarray(rng.integers(0, 2**37)),
        }
        for _ in rows
    ]
    keys = [rng.bytes(32) for _ in rows]
    masked = [
        sums.masked(u, WEIGHTS, n, [(k, True)]) for u, n, k in zip(updates, rows, keys, strict=True)
    ]
    layout, leftover = tensors.layout_of(updates[0]), [(key, False) for key in keys]
    mean = sums.unmasked(masked, WEIGHTS, sum(rows), leftover, layout)
    assert tensors.encode(mean) == tensors.encode(WEIGHTS.total(zip(updates, rows, strict=True)))


@pytest.mark.parametrize("seed", range(5))
def test_a_plain_sum_at_another_scale_is_exact_whatever_the_rows(seed):
    rng, scale = np.random.default_rng(seed), Scale(bits=8, limit=2**40)
    parts = [{"v": rng.integers(-(2**44), 2**44, 9) / 256} for _ in range(100)]
    keys = [rng.bytes(32) for _ in parts]
    masked = [sums.masked(p, scale, 10**5, [(k, True)]) for p, k in zip(parts, keys, strict=True)]
    leftover, layout = [(key, False) for key in keys], tensors.layout_of(parts[0])
    found = sums.unmasked(masked, scale, 10**7, leftover, layout)["v"]
    assert found.tolist() == [math.fsum(part["v"][at] for part in parts) for at in range(9)]
    with pytest.raises(ValueError, match="overflow"):
        Scale(bits=16, limit=2**40)


def test_a_key_of_low_order_is_refused():
    with pytest.raises(PeerError, match="not valid"):
        masking.AgreementKey(masking.new_secret()).agree("00" * 32, b"")
