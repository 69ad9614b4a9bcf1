"""The Merkle tree of RFC 9162, section 2.1, with its inclusion and consistency proofs."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def _node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def _split(size: int) -> int:
    """The largest power of two below `size`."""
    return 1 << ((size - 1).bit_length() - 1)


class Tree:
    """Keeps the hash of every full subtree, so a root or a proof costs O(log n) at any size."""

    def __init__(self, entries: Iterable[bytes] = ()) -> None:
        self._levels: list[list[bytes]] = [[]]
        for entry in entries:
            self.append(entry)

    @property
    def size(self) -> int:
        return len(self._levels[0])

    def append(self, entry: bytes) -> None:
        node = leaf_hash(entry)
        for level in self._levels:
            level.append(node)
            if len(level) % 2:
                return
            node = _node_hash(level[-2], node)
        self._levels.append([node])

    def truncate(self, size: int) -> None:
        for height, level in enumerate(self._levels):
            del level[size >> height :]

    def root(self, size: int) -> bytes:
        """The root that the tree had at `size` entries."""
        return self._hash(0, size) if size else sha256().digest()

    def inclusion_proof(self, index: int, size: int) -> list[bytes]:
        proof, start, end = [], 0, size
        while end - start > 1:
            start, end, sibling = self._descend(start, end, index)
            proof.append(sibling)
        return proof[::-1]

    def consistency_proof(self, old_size: int, size: int) -> list[bytes]:
        proof, start, end = [], 0, size
        while end > old_size:
            start, end, sibling = self._descend(start, end, old_size - 1)
            proof.append(sibling)
        if start:  # otherwise this subtree is the old root, which the verifier has
            proof.append(self._hash(start, end))
        return proof[::-1]

    def _descend(self, start: int, end: int, index: int) -> tuple[int, int, bytes]:
        """The child of a subtree that holds `index`, and the hash of the other child."""
        middle = start + _split(end - start)
        if index < middle:
            return start, middle, self._hash(middle, end)
        return middle, end, self._hash(start, middle)

    def _hash(self, start: int, end: int) -> bytes:
        width = end - start
        if width.bit_count() == 1:
            return self._levels[width.bit_length() - 1][start // width]
        middle = start + _split(width)
        return _node_hash(self._hash(start, middle), self._hash(middle, end))


def _siblings_on_left(index: int, last: int) -> Iterator[bool]:
    """For each sibling on the way from node `index` to the root: whether it is the left one."""
    while last:
        if index % 2 or index < last:  # the last node of a level may have no sibling
            yield index % 2 == 1
        index, last = index // 2, last // 2


def proves_inclusion(
    entry: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes
) -> bool:
    if not 0 <= index < size:
        return False
    sides = list(_siblings_on_left(index, size - 1))
    if len(sides) != len(proof):
        return False
    node = leaf_hash(entry)
    for on_left, sibling in zip(sides, proof, strict=True):
        node = _node_hash(sibling, node) if on_left else _node_hash(node, sibling)
    return node == root


def proves_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    """Whether the tree of `size` entries begins with the tree of `old_size` entries."""
    if not 0 < old_size <= size:
        return False
    if old_size == size:
        return not proof and old_root == root
    path = [old_root, *proof] if old_size.bit_count() == 1 else list(proof)
    index, last = old_size - 1, size - 1
    while index % 2:
        index, last = index // 2, last // 2
    sides = list(_siblings_on_left(index, last))
    if len(sides) + 1 != len(path):
        return False
    old = new = path[0]
    for on_left, sibling in zip(sides, path[1:], strict=True):
        if on_left:
            old, new = _node_hash(sibling, old), _node_hash(sibling, new)
        else:
            new = _node_hash(new, sibling)
    return (old, new) == (old_root, root)
