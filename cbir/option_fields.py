"""Declaring an option as a typed field of a dataclass, and checking what users give for it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from cbir.errors import UsageError

Value = TypeVar("Value")

_SWITCHES = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_MOST_CHOICES_LISTED = 12


class Between(NamedTuple):
    """The range of a number, as in `Annotated[int, Between(1, 16)]`."""

    least: float
    greatest: float


def option(default: Value, doc: str) -> Value:
    return field(default=default, metadata={"doc": doc})


def choices(declared: Field[Any]) -> tuple[str, ...]:
    """The values of an option that is a `Literal`. Any other has none."""
    return get_args(declared.type) if get_origin(declared.type) is Literal else ()


def described(declared: Field[Any]) -> dict[str, Any]:
    """For a form: an option's help, and its choices or the least and greatest that it may be."""
    bounds = get_args(declared.type)[1] if get_origin(declared.type) is Annotated else ()
    return {"doc": declared.metadata["doc"], "allowed": choices(declared) or tuple(bounds)}


@dataclass(frozen=True)
class Checked:
    """The base of dataclasses of options, which cannot be made with a value that is not allowed."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = converted(declared.name, getattr(self, declared.name), declared)
            object.__setattr__(self, declared.name, value)


def converted(name: str, value: Any, declared: Field[Any]) -> Any:
    """`value`, which may be text, as the type that an option declares."""
    if value == declared.default and type(value) is type(declared.default):
        return value  # so that a search with the defaults need not import msgspec
    import msgspec

    text = str(value).strip().lower()
    if allowed := choices(declared):
        return one_of(text, allowed, name)
    if declared.type is bool:
        with suppress(ValueError):
            return msgspec.convert(_SWITCHES.get(text, text), bool, strict=False)
        raise UsageError(f"{name} must be true or false, not {value!r}")
    kind, (least, greatest) = get_args(declared.type)
    with suppress(ValueError):
        bounded = Annotated[kind, msgspec.Meta(ge=least, le=greatest)]  # type: ignore[valid-type]
        return msgspec.convert(float(text), bounded, strict=False)
    number = "a number" if kind is float else "a whole number"
    raise UsageError(f"{name} must be {number} from {least} to {greatest}, not {value!r}")


def one_of(name: str, known: Iterable[str], kind: str) -> str:
    """`name` if it is known; otherwise an error that names the nearest."""
    names = list(known)
    if name in names:
        return name
    from difflib import get_close_matches

    same_ending = [n for n in names if n.rpartition(".")[2] == name.rpartition(".")[2]]
    nearest = (same_ending or get_close_matches(name, names, n=1, cutoff=0))[0]
    listed = f" The choices are {', '.join(names)}." if len(names) <= _MOST_CHOICES_LISTED else ""
    raise UsageError(f"Unknown {kind} {name!r}. Did you mean {nearest!r}?{listed}")
