"""A dishonest coordinator: it holds its real key, changes what it likes, and signs it all again."""

from coordinator.commands.export import write_bundle
from safe_tui.audit import layout
from safe_tui.ledger import statements
from safe_tui.ledger.checkpoints import Checkpoint
from safe_tui.ledger.merkle import Tree
from safe_tui.protocol import replay
from safe_tui.protocol.state import origin_of
from safe_tui.trust.signing import sha256


class Forger:
    def __init__(self, study):
        self.key, self.state = study.home.identity().signing_key, study.state()
        paths = (path for path in study.bundle.rglob("*") if path.is_file())
        self.files = {str(path.relative_to(study.bundle)): path.read_bytes() for path in paths}
        del self.files[layout.MANIFEST]
        self.entries = self.files[layout.LEDGER].splitlines()

    def statement(self, at):
        return replay.decode(self.entries[at])[1]

    def find(self, kind, site=None):
        return [
            at
            for at, each in enumerate(map(self.statement, range(len(self.entries))))
            if each.kind == kind and site in (None, getattr(each, "site", None))
        ]

    def change(self, at, **changes):
        self.entries[at] = statements.sign(self.statement(at).model_copy(update=changes), self.key)

    def change_game(self, game, assessment):
        self.files[layout.GAME] = game.to_bytes()
        self.change(-1, games=(sha256(game.to_bytes()),), assessment=assessment)

    def checkpoint(self):
        tree = Tree(self.entries)
        return Checkpoint.sign(tree, tree.size, origin_of(self.state.frozen.id), self.key)

    def write(self, path):
        ledger = b"".join(entry + b"\n" for entry in self.entries)
        files = self.files | {
            layout.LEDGER: ledger,
            layout.CHECKPOINT: str(self.checkpoint()).encode(),
        }
        if ledger != self.files[layout.LEDGER]:  # the old cosignatures would give it away
            files = {n: data for n, data in files.items() if not n.startswith(layout.COSIGNATURES)}
        digest = sha256(replay.decode(self.entries[0])[0].payload)
        sources = {name: (lambda data=data: data) for name, data in files.items()}
        write_bundle(sources, digest, self.key, path)
        return path
