"""How a search is done: which method ranks, how many are verified, and what expands the result."""

from dataclasses import dataclass

from cbir.errors import UsageError
from cbir.options import one_of

METHODS = ("asmk", "vlad")
EXPANSIONS = ("diffusion", "none")
VERIFIED = 200


@dataclass(frozen=True)
class Recipe:
    method: str
    verify: int
    expand: str

    @classmethod
    def of(
        cls, method: str | None = None, verify: int | None = None, expand: str | None = None
    ) -> "Recipe":
        """Fill in the defaults: `asmk` verifies and diffuses, and the other methods are bare."""
        method = one_of(method or "asmk", METHODS, "method")
        if expand is None:
            expand = "diffusion" if method == "asmk" and verify != 0 else "none"
        one_of(expand, EXPANSIONS, "expansion")
        if verify is None:
            verify = VERIFIED if method == "asmk" or expand != "none" else 0
        if verify < 0:
            raise UsageError(f"verify must be 0 or more, not {verify}.")
        if expand != "none" and not verify:
            raise UsageError(f"{expand} starts from verified results, so verify cannot be 0.")
        return cls(method, verify, expand)
