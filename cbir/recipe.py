"""How a search is done: ranking, augmentation, verification and expansion, and how they combine."""

from dataclasses import dataclass, fields, replace
from typing import Any

from cbir.errors import UsageError
from cbir.options import LONGEST_PHRASE, converted, one_of, option

_VERIFIED = 200
_FROM_VERIFIED = ("diffusion", "average", "discriminative")


@dataclass(frozen=True)
class Recipe:
    """The command's flags and the keywords of `Collection.search` follow from these fields."""

    method: str = option(
        "asmk",
        "How images are ranked; by default asmk, or the one that another option needs.",
        ("asmk", "bow", "gvp", "fsf-gvp", "vlad"),
    )
    verify: int = option(
        0,
        f"How many of the best to check geometrically; {_VERIFIED} for asmk or an expansion.",
        (0, 10**9),
    )
    expand: str = option(
        "none",
        "How the first results bring in more; asmk diffuses by default.",
        (*_FROM_VERIFIED, "none"),
    )
    augment: str = option(
        "none", "Which words an image gains from its neighbours.", ("none", "all", "spatial")
    )
    phrase_length: int = option(2, "Words in a visual phrase.", (1, LONGEST_PHRASE))
    fsf_words: float = option(0.3, "Share of the query's words that filter images.", (0.01, 1.0))
    fsf_threshold: int = option(1, "Occurrences of those that an image must have.", (0, 10**6))
    fsf_images: float = option(0.2, "Share of the remaining images scored by GVP.", (0.001, 1.0))

    @classmethod
    def of(cls, **how: Any) -> "Recipe":
        """Check what is given, where None is not given, and fill in the rest."""
        declared = {field.name: field for field in fields(cls)}
        given = {
            name: converted(name, value, declared[one_of(name, declared, "search option")])
            for name, value in how.items()
            if value is not None
        }
        method = _method(given)
        verify = given.get("verify")
        expand = given.get("expand", "diffusion" if method == "asmk" and verify != 0 else "none")
        if verify is None:
            verify = _VERIFIED if method == "asmk" or expand in _FROM_VERIFIED else 0
        if expand in _FROM_VERIFIED and not verify:
            raise UsageError(
                f"expand={expand} starts from verified results, so verify cannot be 0."
            )
        return replace(cls(**given), method=method, verify=verify, expand=expand)

    def settings(self) -> dict[str, Any]:
        """The fields that bear on this recipe's method."""
        return {
            name: value
            for name, value in vars(self).items()
            if self.method in _NEEDS.get(name, ((self.method,), ""))[0]
        }


_WORD_VECTORS = ("bow",), "works on word vectors"
_FILTER = ("fsf-gvp",), "sets the filter before GVP"
# For an option, or an option with one value: the methods that it goes with, and why.
_NEEDS: dict[str, tuple[tuple[str, ...], str]] = {
    "expand=average": _WORD_VECTORS,
    "expand=discriminative": _WORD_VECTORS,
    "augment=all": _WORD_VECTORS,
    "augment=spatial": _WORD_VECTORS,
    "fsf_words": _FILTER,
    "fsf_threshold": _FILTER,
    "fsf_images": _FILTER,
    "phrase_length": (("gvp", "fsf-gvp"), "is about visual phrases"),
}


def _method(given: dict[str, Any]) -> str:
    named = {*given, *(f"{name}={value}" for name, value in given.items())}
    needs = {what: need for what, need in _NEEDS.items() if what in named}
    method: str = given.get("method") or next((n[0][0] for n in needs.values()), "asmk")
    for what, (methods, reason) in needs.items():
        if method not in methods:
            raise UsageError(
                f"{what} {reason}, so it goes with the method {' or '.join(methods)}, not {method}."
            )
    return method
