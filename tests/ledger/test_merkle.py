import random
from hashlib import sha256

import pytest

from safe_tui.ledger.merkle import Tree, proves_consistency, proves_inclusion

# The leaves and roots that transparency-dev/merkle publishes (Apache-2.0).
LEAVES = ["", "00", "10", "2021", "3031", "40414243", "5051525354555657"]
LEAVES += ["606162636465666768696a6b6c6d6e6f"]
ROOTS = """
e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d
fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125
aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77
d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7
4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4
76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef
ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c
5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328
""".split()  # noqa: SIM905
ENTRIES = [bytes([n]) * n for n in range(34)]
TREE = Tree(ENTRIES)


def split(entries):
    k = 1
    while 2 * k < len(entries):
        k *= 2
    return k, entries[:k], entries[k:]


def slow_root(entries):
    if len(entries) == 1:
        return sha256(b"\0" + entries[0]).digest()
    _, left, right = split(entries)
    return sha256(b"\1" + slow_root(left) + slow_root(right)).digest()


def slow_path(index, entries):
    if len(entries) == 1:
        return []
    k, left, right = split(entries)
    if index < k:
        return [*slow_path(index, left), slow_root(right)]
    return [*slow_path(index - k, right), slow_root(left)]


def slow_subproof(old, entries, whole=True):
    if old == len(entries):
        return [] if whole else [slow_root(entries)]
    k, left, right = split(entries)
    if old <= k:
        return [*slow_subproof(old, left, whole), slow_root(right)]
    return [*slow_subproof(old - k, right, False), slow_root(left)]


def spoilt(proof):
    yield [*proof, bytes(32)]
    for at in range(len(proof)):
        yield proof[:at] + proof[at + 1 :]
        yield [*proof[:at], bytes(32), *proof[at + 1 :]]


def test_the_roots_are_the_published_ones():
    tree = Tree(map(bytes.fromhex, LEAVES))
    assert [tree.root(size).hex() for size in range(9)] == ROOTS


@pytest.mark.parametrize("size", range(1, 34))
def test_inclusion_proofs_are_those_of_the_rfc_and_only_they_verify(size):
    root = TREE.root(size)
    assert root == slow_root(ENTRIES[:size])
    for index, entry in enumerate(ENTRIES[:size]):
        proof = TREE.inclusion_proof(index, size)
        assert proof == slow_path(index, ENTRIES[:size])
        assert proves_inclusion(entry, index, size, proof, root)
        assert not proves_inclusion(entry + b"!", index, size, proof, root)
        assert not proves_inclusion(entry, index + 1, size, proof, root)
        assert not any(proves_inclusion(entry, index, size, bad, root) for bad in spoilt(proof))


@pytest.mark.parametrize("size", range(1, 34))
def test_consistency_proofs_are_those_of_the_rfc_and_only_they_verify(size):
    root = TREE.root(size)
    assert not proves_consistency(0, TREE.root(0), size, root, [])
    assert not proves_consistency(size + 1, TREE.root(size + 1), size, root, [])
    for old in range(1, size + 1):
        proof, old_root = TREE.consistency_proof(old, size), TREE.root(old)
        assert proof == slow_subproof(old, ENTRIES[:size])
        assert proves_consistency(old, old_root, size, root, proof)
        assert not proves_consistency(old, slow_root([b"?", *ENTRIES[1:old]]), size, root, proof)
        assert not proves_consistency(old, old_root, size, bytes(32), proof)
        assert not any(proves_consistency(old, old_root, size, root, bad) for bad in spoilt(proof))


def test_a_tree_that_is_cut_back_grows_as_if_it_had_never_been_longer():
    rng, tree, entries = random.Random(1), Tree(), []
    for _ in range(200):
        del entries[rng.randint(0, len(entries)) :]
        tree.truncate(len(entries))
        for _ in range(rng.randint(1, 20)):
            entries.append(rng.randbytes(3))
            tree.append(entries[-1])
        assert tree.root(tree.size) == slow_root(entries)
