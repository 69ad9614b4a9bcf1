"""What a valuation reports while it runs, and when it is done."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from safe_tui.errors import SafeError
from safe_tui.records import OneOf, Record
from safe_tui.valuation.limits import SAMPLERS, Method
from safe_tui.valuation.metrics import METRICS


class SiteValue(Record):
    name: str
    value: float
    fraction: str | None = None  # where the value is an exact rational
    sampling_error: float | None = None  # half of a 95% interval, where the value is sampled

    @classmethod
    def of(cls, name: str, number: Fraction | float, sampling_error: float | None = None) -> Self:
        exact = f"{number.numerator}/{number.denominator}" if isinstance(number, Fraction) else None
        return cls(name=name, value=float(number), fraction=exact, sampling_error=sampling_error)

    def number(self) -> Fraction:
        """The value, with no rounding where it is rational."""
        return Fraction(self.value if self.fraction is None else self.fraction)


class Sampling(Record):
    """With these, a sampled result can be computed again."""

    samples: int
    seed: int


class Valuation(Record):
    """Each site's Shapley value. It depends on the game and the rules alone."""

    metric: Annotated[str, OneOf(METRICS)]
    engine: Method
    exact: bool
    total: float  # what there is to share: the full ensemble's score less the empty coalition's
    sites: tuple[SiteValue, ...]
    sampling: Sampling | None = None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class Worker(Record):
    """One process that runs shards."""

    pid: int
    state: Literal["starting", "working", "idle", "lost"]
    shards_done: int
    address: str | None = None  # on a cluster


class Progress(Record):
    engine: Method
    unit: Literal["coalitions", "rows", "pairs"]
    done: int
    total: int
    rate: float  # units a second; 0 until a shard has finished
    seconds_left: float  # from a cost model at first, then from the measured pace
    memory: int = 0  # the estimated peak of each worker, in bytes
    resumed: int = 0  # units that the work folder supplied
    workers: tuple[Worker, ...] = ()
    partial: dict[str, float] = {}  # noqa: RUF012 - by site: the values so far

    @property
    def exact(self) -> bool:
        return self.engine not in SAMPLERS


class Cancelled(SafeError):
    """The caller asked a valuation to stop."""

    def __init__(self) -> None:
        super().__init__("The valuation was cancelled.", "Start it again to continue.")
