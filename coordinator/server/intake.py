"""Takes in what sites sign. An upload is checked whole, then counted once."""

import asyncio
import shutil
from collections import defaultdict
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from coordinator.server.exchange import Exchange
from coordinator.study.writer import LedgerWriter
from safe_tui.errors import AccessError, OutOfTurnError, PeerError
from safe_tui.files import write_atomically
from safe_tui.ledger.checkpoints import Receipt
from safe_tui.ledger.statements import BySite, Upload
from safe_tui.protocol import replay, uploads
from safe_tui.steps import Step
from safe_tui.text import slug
from safe_tui.trust.sealing import SealingKey

_MOST_STATEMENT_BYTES = 2**16  # a report on 100 sites takes a third of that
_LEAST_CHUNK_BYTES = 16 * 1024  # but for the last: a stream of crumbs would hog the service


class Intake:
    def __init__(self, writer: LedgerWriter, exchange: Exchange, sealing_key: SealingKey) -> None:
        self._writer = writer
        self._exchange = exchange
        self._sealing_key = sealing_key
        self._uploading: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._checker = ThreadPoolExecutor(1)  # so that memory does not grow with the sites

    def close(self) -> None:
        self._checker.shutdown(cancel_futures=True)
        shutil.rmtree(self._writer.files.incoming, ignore_errors=True)

    def submit(self, site: str, entry: bytes) -> Receipt:
        admitted = self._admit(site, entry)
        if isinstance(admitted.statement, Upload):
            raise PeerError("An upload must come with its payload.", "Use Upload.")
        return self._enter(admitted)

    async def upload(self, site: str, entry: bytes, chunks: AsyncIterator[bytes]) -> Receipt:
        async with self._uploading[site]:
            upload = self._admit(site, entry).statement
            if not isinstance(upload, Upload):
                raise PeerError("Only an upload has a payload.", "Use Submit.")
            step = self._writer.state.step_named(upload.kind)
            if upload.sealed_bytes > uploads.most_sealed_bytes(step):
                raise PeerError(f"The payload is larger than any {step.name}.", "Make it again.")
            with TemporaryFile(dir=self._writer.files.path) as spool:
                async for chunk in chunks:
                    if spool.tell() + len(chunk) > upload.sealed_bytes:
                        raise PeerError("The payload is longer than declared.", "Send it again.")
                    spool.write(chunk)
                    if spool.tell() < upload.sealed_bytes and len(chunk) < _LEAST_CHUNK_BYTES:
                        raise PeerError("The payload is cut short.", "Send it in larger chunks.")
                checking = self._checker.submit(self._stage, upload, step, spool)
                staged = await asyncio.wrap_future(checking)
            try:
                admitted = self._admit(site, entry)  # the round may have closed meanwhile
                self._writer.files.store_for(upload).adopt(staged, upload.plaintext)
            finally:
                staged.unlink(missing_ok=True)
            return self._enter(admitted)

    def _admit(self, site: str, entry: bytes) -> replay.Admitted:
        if len(entry) > _MOST_STATEMENT_BYTES:
            raise PeerError("The statement is too large.", "Use the same version of SaFE.")
        _, claimed = replay.decode(entry)
        if not isinstance(claimed, BySite) or claimed.site != site:
            raise AccessError(f"{site} may hand in only its own statements.", "Sign your own.")
        admitted, board = replay.admit(self._writer.state, entry), self._exchange.board
        is_masked = isinstance(claimed, Upload) and claimed.masked
        if is_masked and not (board and board.stage == "update" and site in board.invited):
            raise OutOfTurnError(f"No share of the masks of {site} is held.", "Deal them first.")
        return admitted

    def _stage(self, upload: Upload, step: Step, spool: IO[bytes]) -> Path:
        """A site has one staged file, so calls that it cancels cannot fill the disk."""
        spool.seek(0)
        plaintext = uploads.unpack(upload, spool.read(), self._sealing_key, step)
        staged = self._writer.files.incoming / slug(upload.site)
        staged.parent.mkdir(exist_ok=True)
        write_atomically(staged, plaintext)
        return staged

    def _enter(self, admitted: replay.Admitted) -> Receipt:
        self._writer.enter(admitted)
        return self._writer.receipt_for_last(admitted.entry)
