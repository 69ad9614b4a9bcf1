"""A site's side of one attempt.

Each step gives a new `Party`, which the site journals before its message leaves. Steps only go
forward, so whatever the coordinator says, a site deals once, confirms one set of survivors, and
reveals one kind of share for each peer. A step raises `PeerError` on what it cannot trust.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, Self, TypeVar

from pydantic import Field

from safe_tui.errors import PeerError
from safe_tui.models.fixed_point import Scale
from safe_tui.models.tensors import Tensors
from safe_tui.protocol.secure import messages, sums
from safe_tui.protocol.secure.attempt import Attempt
from safe_tui.protocol.secure.messages import (
    Confirmation,
    Keys,
    Message,
    MessageKind,
    Reveal,
    Shares,
)
from safe_tui.records import Record
from safe_tui.trust import masking, shamir
from safe_tui.trust.masking import AgreementKey, Element
from safe_tui.trust.signing import SigningKey

M = TypeVar("M", bound=Message)


class Party(Record):
    site: str
    tag: str = ""
    round: int
    attempt: int
    step: MessageKind | Literal["update", "done"]
    message: bytes = b""
    """What is to be sent at this step."""
    cipher_key: Element
    mask_key: Element
    seed: Element
    peers: dict[str, Keys] = Field(default_factory=dict)
    """Every site that sent keys, this one too."""
    held: dict[str, tuple[Element, Element]] = Field(default_factory=dict)
    """By dealer: a share of its mask key, and a share of its seed."""
    survivors: tuple[str, ...] = ()

    @classmethod
    def begin(cls, attempt: Attempt, site: str, key: SigningKey) -> Self:
        cipher, mask = masking.new_secret(), masking.new_secret()
        public = {"cipher": AgreementKey(cipher).public, "mask": AgreementKey(mask).public}
        return cls(
            site=site,
            tag=attempt.tag,
            round=attempt.opened.round,
            attempt=attempt.opened.attempt,
            step="keys",
            message=messages.sign(Keys(**attempt.stamp, site=site, **public), key),
            cipher_key=cipher,
            mask_key=mask,
            seed=masking.new_secret(),
        )

    def is_in(self, attempt: Attempt) -> bool:
        return (self.tag, self.round, self.attempt) == attempt.key

    def deal(self, attempt: Attempt, signed_keys: Sequence[bytes], key: SigningKey) -> Self:
        self._require_step(attempt, "keys")
        peers = _read_all(signed_keys, attempt, Keys)
        _require(self.message in signed_keys, "this site's own keys are not among the round's")
        _require(len(peers) >= attempt.quorum, "too few sites sent keys")
        public = {each for keys in peers.values() for each in (keys.cipher, keys.mask)}
        _require(len(public) == 2 * len(peers), "two sites have the same key")
        points = {site: attempt.point(site) for site in peers}
        of_key, of_seed = (
            shamir.split(int(secret, 16), attempt.threshold, points.values())
            for secret in (self.mask_key, self.seed)
        )
        shares = {
            site: (masking.element(of_key[point]), masking.element(of_seed[point]))
            for site, point in points.items()
        }
        held, cipher = {self.site: shares.pop(self.site)}, AgreementKey(self.cipher_key)
        sealed = {
            site: masking.encrypt(
                cipher.agree(peers[site].cipher, attempt.purpose("shares", self.site, site)),
                bytes.fromhex("".join(pair)),
            ).hex()
            for site, pair in shares.items()
        }
        message = Shares(**attempt.stamp, site=self.site, sealed=sealed)
        return self._saying(message, key, peers=peers, held=held)

    def receive(self, attempt: Attempt, sealed: Mapping[str, bytes]) -> Self:
        """Take the other sites' shares. The update is masked with exactly these dealers."""
        self._require_step(attempt, "shares")
        _require(sealed.keys() <= self.peers.keys() - {self.site}, "shares come from a stranger")
        _require(len(sealed) + 1 >= attempt.quorum, "too few sites dealt shares")
        held, cipher = dict(self.held), AgreementKey(self.cipher_key)
        for site, data in sealed.items():
            key = cipher.agree(self.peers[site].cipher, attempt.purpose("shares", site, self.site))
            pair = masking.decrypt(key, data) or b""
            _require(len(pair) == 64, f"the shares of {site} do not open")
            held[site] = (pair[:32].hex(), pair[32:].hex())
        return self.model_copy(update={"step": "update", "message": b"", "held": held})

    def mask(self, attempt: Attempt, item: Tensors, scale: Scale, rows: int) -> Tensors:
        self._require_step(attempt, "update")
        others = {site: self.peers[site].mask for site in self.held if site != self.site}
        keys = sums.pair_masks(attempt, self.site, self.mask_key, others)
        return sums.masked(item, scale, rows, [*keys, (sums.own_mask(attempt, self.seed), True)])

    def confirm(self, attempt: Attempt, survivors: tuple[str, ...], key: SigningKey) -> Self:
        self._require_step(attempt, "update")
        _require(self.site in survivors, "this site is not among the survivors")
        _require(set(survivors) <= self.held.keys(), "a survivor dealt this site no shares")
        _require(len(set(survivors)) >= attempt.quorum, "too few sites are in the sum")
        message = Confirmation(
            **attempt.stamp,
            site=self.site,
            parent=attempt.opened.parent,
            roster=attempt.roster,
            survivors=survivors,
        )
        return self._saying(message, key, survivors=survivors)

    def reveal(self, attempt: Attempt, confirmations: Sequence[bytes], key: SigningKey) -> Self:
        self._require_step(attempt, "confirmation")
        confirmed = _read_all(confirmations, attempt, Confirmation)
        for site, each in confirmed.items():
            agrees = site in self.survivors and each.names(attempt, self.survivors)
            _require(agrees, f"{site} was told of another model, roster or set of survivors")
        _require(len(confirmed) >= attempt.threshold, "too few sites confirmed the survivors")
        dropped = [site for site in self.held if site not in self.survivors]
        message = Reveal(
            **attempt.stamp,
            site=self.site,
            seeds={site: self.held[site][1] for site in self.survivors},
            mask_keys={site: self.held[site][0] for site in dropped},
        )
        return self._saying(message, key)

    def finish(self) -> Self:
        """Forget the secrets, and take no further part in this attempt."""
        nothing = dict.fromkeys(("cipher_key", "mask_key", "seed"), masking.element(0))
        return self.model_copy(
            update={"step": "done", "message": b"", "peers": {}, "held": {}, **nothing}
        )

    def _saying(self, message: Message, key: SigningKey, **learnt: object) -> Self:
        signed = messages.sign(message, key)
        return self.model_copy(update={"step": message.step, "message": signed, **learnt})

    def _require_step(self, attempt: Attempt, step: str) -> None:
        _require(self.is_in(attempt) and self.step == step, "a step is asked for out of turn")


def _read_all(signed: Sequence[bytes], attempt: Attempt, kind: type[M]) -> dict[str, M]:
    _require(len(signed) <= len(attempt.seats), "there are more messages than sites")
    found = (messages.read(each, attempt) for each in signed)
    by_site: dict[str, M] = {each.site: each for each in found if isinstance(each, kind)}
    _require(len(by_site) == len(signed), "a message is repeated, or is of another step")
    return by_site


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise PeerError(
            f"Secure aggregation: {fault}.", "Tell the coordinator and the other sites."
        )
