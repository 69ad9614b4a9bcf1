"""A sum in fixed point, under masks. Modulo 2^64 they cancel exactly, so the total is the same."""

from collections.abc import Iterable, Mapping

import numpy as np

from safe_tui.models.fixed_point import Scale
from safe_tui.models.tensors import Layout, Tensors
from safe_tui.protocol.secure.attempt import Attempt
from safe_tui.trust.masking import WORD, AgreementKey, Element, Masks, derive

Mask = tuple[bytes, bool]
"""A stream's key, and whether a site adds it or subtracts it."""


def own_mask(attempt: Attempt, seed: Element) -> bytes:
    return derive(bytes.fromhex(seed), attempt.purpose("own mask"))


def pair_masks(
    attempt: Attempt, site: str, mask_key: Element, others: Mapping[str, Element]
) -> list[Mask]:
    """Of each pair of sites, one adds what the other subtracts."""
    key = AgreementKey(mask_key)
    return [
        (key.agree(public, attempt.purpose("pair mask", *sorted((site, other)))), site < other)
        for other, public in others.items()
    ]


def masked(item: Tensors, scale: Scale, rows: int, masks: Iterable[Mask]) -> Tensors:
    streams, words = Masks(masks), {}
    for name in sorted(item):
        total = np.zeros(item[name].shape, np.int64)
        scale.add(total, item[name], rows)
        words[name] = total.view(WORD)
        streams.apply(words[name].reshape(-1))
    return words


def unmasked(
    uploads: Iterable[Tensors], scale: Scale, rows: int, leftover: Iterable[Mask], layout: Layout
) -> Tensors:
    """`leftover` cancels the masks that the uploads do not cancel among themselves."""
    streams, uploads, found = Masks(leftover), list(uploads), {}
    for name, (dtype, shape) in sorted(layout.items()):
        total = np.zeros(shape, WORD)
        for upload in uploads:
            np.add(total, upload[name], out=total)
        streams.apply(total.reshape(-1))
        found[name] = scale.decode(total.view(np.int64), rows, np.dtype(dtype))
    return found
