"""How a search is done: ranking, augmentation, verification and expansion, and how they combine."""

from dataclasses import dataclass, fields, replace
from typing import Any

from cbir.errors import UsageError
from cbir.options import LONGEST_PHRASE, converted, one_of, option

_VERIFIED = 200
_BY_VECTOR = ("vlad", "object-bank")
_FROM_VERIFIED = ("diffusion", "average", "discriminative")


@dataclass(frozen=True)
class Recipe:
    """The command's flags and the keywords of `Collection.search` follow from these fields."""

    method: str = option(
        "asmk",
        "How images are ranked; by default asmk, or the one that another option needs.",
        ("asmk", "bow", "gvp", "fsf-gvp", *_BY_VECTOR),
    )
    verify: int = option(
        0,
        f"How many of the best to check geometrically; {_VERIFIED} for asmk or an expansion.",
        (0, 10**9),
    )
    expand: str = option(
        "none",
        "How the first results bring in more; asmk diffuses by default.",
        (*_FROM_VERIFIED, "reciprocal", "none"),
    )
    augment: str = option(
        "none", "Which words an image gains from its neighbours.", ("none", "all", "spatial")
    )
    mirror: bool = option(False, "Also find mirror images; this doubles the time.")
    phrase_length: int = option(2, "Words in a visual phrase.", (1, LONGEST_PHRASE))
    fsf_words: float = option(0.3, "Share of the query's words that filter images.", (0.01, 1.0))
    fsf_threshold: int = option(1, "Occurrences of those that an image must have.", (0, 10**6))
    fsf_images: float = option(0.2, "Share of the remaining images scored by GVP.", (0.001, 1.0))
    rescore: int = option(
        200,
        "How many of the best PQ codes to score again uncompressed; 200, or 0 if compact.",
        (0, 10**9),
    )
    reciprocal_k: int = option(20, "Neighbours that must be mutual, in re-ranking.", (2, 200))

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
            if self.method in _NEEDS.get(name, ((self.method,), ""))[0]
        }


_WORD_VECTORS = ("bow",), "works on word vectors"
_IMAGE_VECTORS = _BY_VECTOR, "works on image vectors"
_FILTER = ("fsf-gvp",), "sets the filter before GVP"
# For an option, or an option with one value: the methods that it goes with, and why.
_NEEDS: dict[str, tuple[tuple[str, ...], str]] = {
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
    "phrase_length": (("gvp", "fsf-gvp"), "is about visual phrases"),
}


def _method(given: dict[str, Any], default: str) -> str:
    named = {*given, *(f"{name}={value}" for name, value in given.items())}
    needs = {what: need for what, need in _NEEDS.items() if what in named}
    method: str = given.get("method") or next((n[0][0] for n in needs.values()), default)
    for what, (methods, reason) in needs.items():
        if method not in methods:
            raise UsageError(
                f"{what} {reason}, so it goes with the method {' or '.join(methods)}, not {method}."
            )
    return method
