"""Takes in what sites sign. An upload is checked whole, then counted once."""

import asyncio
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, get_args

from coordinator.exchange import Exchange
from coordinator.keeper import Keeper
from safe_tui.errors import AccessError, OutOfTurnError, PeerError
from safe_tui.federation.coefficients import uploads
from safe_tui.federation.history import replay
from safe_tui.federation.history import statements as said
from safe_tui.federation.secure.sums import masked_layout
from safe_tui.files import write_atomically
from safe_tui.ledger.receipts import Receipt
from safe_tui.text import slug
from safe_tui.trust.sealing import SealingKey

_MOST_STATEMENT_BYTES = 8192
_LEAST_CHUNK_BYTES = 16 * 1024  # but for the last: a stream of crumbs would hog the service


class Intake:
    def __init__(self, keeper: Keeper, exchange: Exchange, sealing_key: SealingKey) -> None:
        self._keeper = keeper
        self._exchange = exchange
        self._sealing_key = sealing_key
        model = keeper.files.tensors.load(keeper.state.frozen.first_model)
        self._layouts = {
            stage: uploads.due_layout(keeper.state.study, stage, model)
            for stage in get_args(said.Stage)
        }
        if keeper.state.study.privacy.secure_aggregation:
            self._layouts["update"] = masked_layout(self._layouts["update"])
        self._uploading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._checker = ThreadPoolExecutor(1)  # so that memory does not grow with the sites

    def close(self) -> None:
        self._checker.shutdown(cancel_futures=True)
        shutil.rmtree(self._keeper.files.incoming, ignore_errors=True)

    def submit(self, site: str, entry: bytes) -> Receipt:
        admitted = self._admit(site, entry)
        if isinstance(admitted.statement, said.Upload):
            raise PeerError("An update or a head must come with its payload.", "Use Upload.")
        return self._enter(admitted)

    async def upload(self, site: str, entry: bytes, chunks: AsyncIterator[bytes]) -> Receipt:
        async with self._uploading[site]:
            upload = self._admit(site, entry).statement
            if not isinstance(upload, said.Upload):
                raise PeerError("Only an update or a head has a payload.", "Use Submit.")
            if upload.sealed_bytes > uploads.most_sealed_bytes(self._keeper.state.frozen):
                raise PeerError("The payload is larger than the study's model.", "Send the model.")
            with TemporaryFile(dir=self._keeper.files.path) as spool:
                async for chunk in chunks:
                    if spool.tell() + len(chunk) > upload.sealed_bytes:
                        raise PeerError("The payload is longer than declared.", "Send it again.")
                    spool.write(chunk)
                    if spool.tell() < upload.sealed_bytes and len(chunk) < _LEAST_CHUNK_BYTES:
                        raise PeerError("The payload is cut short.", "Send it in larger chunks.")
                checking = self._checker.submit(self._stage, upload, spool)
                staged = await asyncio.wrap_future(checking)
            try:
                admitted = self._admit(site, entry)  # the round may have closed meanwhile
                self._keeper.files.store_for(upload).adopt(staged, upload.plaintext)
            finally:
                staged.unlink(missing_ok=True)
            return self._enter(admitted)

    def _admit(self, site: str, entry: bytes) -> replay.Admitted:
        if len(entry) > _MOST_STATEMENT_BYTES:
            raise PeerError("The statement is too large.", "Use the same version of SaFE.")
        _, claimed = said.decode(entry)
        if not isinstance(claimed, said.BySite) or claimed.site != site:
            raise AccessError(f"{site} may hand in only its own statements.", "Sign your own.")
        admitted, board = replay.admit(self._keeper.state, entry), self._exchange.board
        is_masked = isinstance(claimed, said.Upload) and claimed.masked
        if is_masked and not (board and board.stage == "update" and site in board.invited):
            raise OutOfTurnError(f"No share of the masks of {site} is held.", "Deal them first.")
        return admitted

    def _stage(self, upload: said.Upload, spool: IO[bytes]) -> Path:
        """A site has one staged file, so calls that it cancels cannot fill the disk."""
        spool.seek(0)
        plaintext = uploads.unpack(
            upload, spool.read(), self._sealing_key, self._layouts[upload.kind]
        )
        staged = self._keeper.files.incoming / slug(upload.site)
        staged.parent.mkdir(exist_ok=True)
        write_atomically(staged, plaintext)
        return staged

    def _enter(self, admitted: replay.Admitted) -> Receipt:
        self._keeper.enter(admitted)
        return self._keeper.receipt_for_last(admitted.entry)
