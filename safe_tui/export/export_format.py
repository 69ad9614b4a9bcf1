"""What a format of export declares. Its libraries are loaded only by the methods that need them."""

from abc import ABC, abstractmethod
from importlib.metadata import version
from typing import ClassVar

from safe_tui.homes.model_file import Model


class ExportFormat(ABC):
    title: ClassVar[str]
    guide: ClassVar[str]
    """Where the file says how to use it."""
    start: ClassVar[str]
    mark: ClassVar[str]
    """How every such file begins, and what it holds near its beginning that no other file does."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """Those on whose releases the file depends."""

    def recognises(self, head: bytes) -> bool:
        return head.lstrip().startswith(self.start.encode()) and self.mark.encode() in head

    def made_with(self) -> str:
        return ", ".join(f"{name} {version(name)}" for name in ("safe-tui", *self.libraries))

    def suits(self, model: Model) -> bool:
        return True

    @abstractmethod
    def encode(self, model: Model) -> bytes:
        """Raises `InputError` unless it suits the model."""

    @abstractmethod
    def maker_of(self, data: bytes) -> str:
        """What the file says that it was made with. Raises `ValueError` if it is damaged."""

    @abstractmethod
    def are_same(self, data: bytes, other: bytes) -> bool:
        """Whether two files differ in nothing but what they were made with."""
