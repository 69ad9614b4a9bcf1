"""The base of every value that is read from a file or a peer."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Record(BaseModel):
    """A frozen value that checks its shape when it is built, and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def first_fault(error: ValidationError) -> str:
    """Name the first key at fault and what is wrong with it, without repeating its value."""
    fault = error.errors(include_input=False)[0]
    key = ".".join(str(part) for part in fault["loc"])
    problem = fault["msg"].removeprefix("Value error, ")
    return f"{key}: {problem}" if key else problem
