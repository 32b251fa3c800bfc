"""How a search is done: ranking, augmentation, verification and expansion, and how they combine."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

from cbir.errors import UsageError
from cbir.option_fields import Between, converted, one_of, option
from cbir.options import LONGEST_PHRASE

Method = Literal["asmk", "bow", "gvp", "fsf-gvp", "vlad", "object-bank"]
Expansion = Literal["diffusion", "average", "discriminative", "reciprocal", "none"]
Augmentation = Literal["none", "all", "spatial"]

_VERIFIED = 200
_BY_VECTOR: tuple[Method, ...] = ("vlad", "object-bank")
_FROM_VERIFIED = ("diffusion", "average", "discriminative")


class How(TypedDict, total=False):
    """The fields of `Recipe` as keywords, for editors to offer. None stands for the default."""

    method: Method | None
    verify: int | None
    expand: Expansion | None
    augment: Augmentation | None
    mirror: bool | None
    phrase_length: int | None
    fsf_words: float | None
    fsf_threshold: int | None
    fsf_images: float | None
    rescore: int | None
    reciprocal_k: int | None


@dataclass(frozen=True)
class Recipe:
    """The command's flags and the keywords of `Collection.search` follow from these fields."""

    method: Method = option(
        "asmk", "How images are ranked; by default asmk, or the one that another option needs."
    )
    verify: Annotated[int, Between(0, 10**9)] = option(
        0, f"How many of the best to check geometrically; {_VERIFIED} for asmk or an expansion."
    )
    expand: Expansion = option(
        "none", "How the first results bring in more; asmk diffuses by default."
    )
    augment: Augmentation = option("none", "Which words an image gains from its neighbours.")
    mirror: bool = option(False, "Also find mirror images; this doubles the time.")
    phrase_length: Annotated[int, Between(1, LONGEST_PHRASE)] = option(
        2, "Words in a visual phrase."
    )
    fsf_words: Annotated[float, Between(0.01, 1.0)] = option(
        0.3, "Share of the query's words that filter images."
    )
    fsf_threshold: Annotated[int, Between(0, 10**6)] = option(
        1, "Occurrences of those that an image must have."
    )
    fsf_images: Annotated[float, Between(0.001, 1.0)] = option(
        0.2, "Share of the remaining images scored by GVP."
    )
    rescore: Annotated[int, Between(0, 10**9)] = option(
        200, "How many of the best PQ codes to score again uncompressed; 200, or 0 if compact."
    )
    reciprocal_k: Annotated[int, Between(2, 200)] = option(
        20, "Neighbours that must be mutual, in re-ranking."
    )

    @classmethod
    def of(cls, compact: bool = False, /, **how: Any) -> "Recipe":
        """Check what is given, where None is not given, and fill in the rest.

        A `compact` collection has only its vectors.
        """
        declared = {field.name: field for field in fields(cls)}
        given = {
            name: converted(name, value, declared[one_of(name, declared, "search option")])
            for name, value in how.items()
            if value is not None
        }
        method = _method(given, "vlad" if compact else "asmk")
        verify = given.get("verify")
        expand = given.get("expand", "diffusion" if method == "asmk" and verify != 0 else "none")
        if verify is None:
            verify = _VERIFIED if method == "asmk" or expand in _FROM_VERIFIED else 0
        if expand in _FROM_VERIFIED and not verify:
            raise UsageError(
                f"expand={expand} starts from verified results, so verify cannot be 0."
            )
        if compact and (verify or method not in _BY_VECTOR):
            raise UsageError(
                "This collection is compact, so it is searched by vlad or object-bank alone, with "
                "no verification. For the rest, build it again with --set vectors.only=false."
            )
        given.setdefault("rescore", 0 if compact else cls.rescore)
        return replace(cls(**given), method=method, verify=verify, expand=expand)

    def settings(self) -> dict[str, Any]:
        """The fields that bear on this recipe's method."""
        return {
            name: value
            for name, value in vars(self).items()
            if name not in _NEEDS or self.method in _NEEDS[name].methods
        }


class _Need(NamedTuple):
    """The methods that an option goes with. The first is taken if none is named."""

    methods: tuple[Method, ...]
    reason: str


_WORD_VECTORS = _Need(("bow",), "works on word vectors")
_IMAGE_VECTORS = _Need(_BY_VECTOR, "works on image vectors")
_FILTER = _Need(("fsf-gvp",), "sets the filter before GVP")
# By option, or by an option with one of its values.
_NEEDS = {
    "expand=average": _WORD_VECTORS,
    "expand=discriminative": _WORD_VECTORS,
    "augment=all": _WORD_VECTORS,
    "augment=spatial": _WORD_VECTORS,
    "expand=reciprocal": _IMAGE_VECTORS,
    "rescore": _IMAGE_VECTORS,
    "reciprocal_k": _IMAGE_VECTORS,
    "fsf_words": _FILTER,
    "fsf_threshold": _FILTER,
    "fsf_images": _FILTER,
    "phrase_length": _Need(("gvp", "fsf-gvp"), "is about visual phrases"),
}


def _method(given: dict[str, Any], default: Method) -> Method:
    named = {*given, *(f"{name}={value}" for name, value in given.items())}
    needs = {what: need for what, need in _NEEDS.items() if what in named}
    method: Method = given.get("method") or next(
        (need.methods[0] for need in needs.values()), default
    )
    for what, (methods, reason) in needs.items():
        if method not in methods:
            raise UsageError(
                f"{what} {reason}, so it goes with the method {' or '.join(methods)}, not {method}."
            )
    return method
