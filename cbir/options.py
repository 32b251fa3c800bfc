"""Every option of a build, declared once. TOML keys, `--set` and cache keys follow from these."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields, replace
from difflib import get_close_matches
from operator import attrgetter
from typing import Any

from cbir.errors import UsageError


def option(default: Any, doc: str, allowed: tuple[Any, ...] = ()) -> Any:
    """`allowed` holds the choices of a text option, or the least and greatest of a number."""
    return field(default=default, metadata={"doc": doc, "allowed": allowed})


STAGES = ("scan", "extract", "train", "encode", "index", "graph", "augment", "group")
LEVELS = ("verified", "fine", "coarse")
LONGEST_PHRASE = 6


@dataclass(frozen=True)
class ExtractOptions:
    detector: str = option(
        "hessian-affine",
        "Our extractor, or OpenCV's SIFT as a slower reference.",
        ("hessian-affine", "opencv-sift"),
    )
    size: int = option(
        1024, "Working size: an image is reduced to at most this many pixels squared.", (128, 8192)
    )
    features: int = option(4000, "The most features kept from one image.", (50, 50_000))
    threshold: float = option(
        1e-4, "The least determinant of the Hessian, for grey levels from 0 to 1.", (1e-7, 0.1)
    )
    upright: bool = option(
        False, "Assume that nothing is turned: more accurate if so, but blind to turned images."
    )


@dataclass(frozen=True)
class VocabularyOptions:
    words: int = option(0, "Leaves of the tree; 0 follows the collection's size.", (0, 2**22))
    descriptor: str = option(
        "rootsift", "What the words are made of. Plain SIFT is less accurate.", ("rootsift", "sift")
    )
    levels: int = option(0, "Levels of the tree; 0 follows the number of words.", (0, 8))

    def __post_init__(self) -> None:
        if self.levels == 1:
            raise UsageError("vocabulary.levels must be 0, or from 2 to 8")


@dataclass(frozen=True)
class EncodeOptions:
    paths: int = option(2, "Nodes kept at each level when descending the tree.", (1, 16))


@dataclass(frozen=True)
class VladOptions:
    kind: str = option("vlad", "How descriptors are aggregated.", ("vlad", "fisher"))
    centres: int = option(64, "Centres of the codebook, or Gaussians of the mixture.", (2, 256))
    rotation: str = option(
        "local",
        "PCA of the descriptors for VLAD: one for all (CR), or one for each centre (LCS).",
        ("none", "global", "local"),
    )
    descriptor_dimensions: int = option(128, "Kept after that PCA; 64 makes CR into CRD.", (8, 128))
    residual_norm: bool = option(True, "Give each VLAD residual unit length before summing (RN).")
    power: float = option(0.5, "Exponent of the power law; 1 turns it off.", (0.05, 1.0))
    intra: bool = option(False, "Give each centre's block unit length (intra-normalisation).")
    dimensions: int = option(128, "Length of a vector after the final PCA.", (16, 1024))
    whitening: float = option(0.5, "Of the final PCA: from 0, none, to 1, full.", (0.0, 1.0))
    final_power: float = option(1.0, "Exponent of a power law after the final PCA.", (0.05, 1.0))
    code_bytes: int = option(16, "Bytes of an image's PQ code; must divide `dimensions`.", (4, 128))

    def __post_init__(self) -> None:
        if self.kind == "vlad" and self.rotation == "none" and self.descriptor_dimensions < 128:
            raise UsageError("vlad.descriptor_dimensions under 128 needs a vlad.rotation")
        if self.dimensions % self.code_bytes:
            raise UsageError(
                f"vlad.code_bytes ({self.code_bytes}) must divide vlad.dimensions "
                f"({self.dimensions})"
            )


@dataclass(frozen=True)
class VectorOptions:
    only: bool = option(
        False, "Build the vectors alone: no words, graph or verification, and a tiny index."
    )
    adapt_centres: bool = option(
        False, "Move VLAD's centres to this collection's descriptors; for use with --vocabulary."
    )


@dataclass(frozen=True)
class IndexOptions:
    segment_features: int = option(
        30_000_000,
        "The most features in a segment, which bounds a task's memory: about 60 bytes each.",
        (10_000, 1_000_000_000),
    )


@dataclass(frozen=True)
class PhraseOptions:
    columns: int = option(6, "Cells across an image, in the grid of visual phrases.", (1, 16))
    rows: int = option(7, "Cells down it.", (1, 16))
    repeats: int = option(2, "The most features of one word that count in an image.", (1, 50_000))


@dataclass(frozen=True)
class GraphOptions:
    candidates: int = option(50, "The most images that each image is verified against.", (1, 1000))
    postings: int = option(
        2_000_000,
        "The most postings that an image reads to find its candidates, rarest words first.",
        (1000, 1_000_000_000),
    )


@dataclass(frozen=True)
class GroupOptions:
    similarity: float = option(0.0018, "ASMK* similarity that joins a coarse group.", (0.0, 1.0))
    survivors: int = option(20, "Matches of one area ratio that join a fine group.", (4, 10_000))
    inliers: int = option(
        15,
        "Inliers with which a lone edge adds an image to a group. Joining two takes twice as many.",
        (10, 10_000),
    )


@dataclass(frozen=True)
class Options:
    extract: ExtractOptions = ExtractOptions()
    vocabulary: VocabularyOptions = VocabularyOptions()
    encode: EncodeOptions = EncodeOptions()
    vlad: VladOptions = VladOptions()
    vectors: VectorOptions = VectorOptions()
    index: IndexOptions = IndexOptions()
    phrases: PhraseOptions = PhraseOptions()
    graph: GraphOptions = GraphOptions()
    groups: GroupOptions = GroupOptions()

    def __post_init__(self) -> None:
        if self.vectors.adapt_centres and self.vlad.kind != "vlad":
            raise UsageError("vectors.adapt_centres works on VLAD, not on Fisher vectors")

    def flat(self) -> dict[str, Any]:
        """Every value under its full name, such as `extract.size`."""
        return {name: attrgetter(name)(self) for name in DECLARED}

    def updated(self, settings: Mapping[str, Any]) -> "Options":
        """These options with `settings`, which may be nested or dotted, typed or text."""
        changes: dict[str, dict[str, Any]] = {}
        for name, value in checked(settings).items():
            section, key = name.split(".")
            changes.setdefault(section, {})[key] = value
        return replace(self, **{s: replace(getattr(self, s), **c) for s, c in changes.items()})


DECLARED: dict[str, Field[Any]] = {
    f"{section.name}.{declared.name}": declared
    for section in fields(Options)
    for declared in fields(getattr(Options, section.name))
}


def _variant(**chosen: Any) -> dict[str, Any]:
    """Plain VLAD with a power law, but for what is `chosen`."""
    plain = {"kind": "vlad", "rotation": "none", "descriptor_dimensions": 128, "power": 0.5}
    plain |= {"residual_norm": False, "intra": False, "whitening": 0.0, "final_power": 1.0}
    return {f"vlad.{name}": value for name, value in (plain | chosen).items()}


PRESETS: dict[str, dict[str, Any]] = {
    "default": Options().flat(),
    "upright": {"extract.upright": True},
    "compact": {"vectors.only": True},
    "vlad-plain": _variant(power=1.0),
    "vlad-power": _variant(),
    "vlad-crd": _variant(rotation="global", descriptor_dimensions=64),
    "vlad-cr": _variant(rotation="global"),
    "vlad-lcs-crd": _variant(rotation="local", descriptor_dimensions=64),
    "vlad-lcs-cr": _variant(rotation="local"),
    "vlad-lcs-rn": _variant(rotation="local", residual_norm=True),
    "vlad-intra": _variant(power=1.0, intra=True),
    "fisher": _variant(kind="fisher", descriptor_dimensions=64),
}

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True}
_TRUTHS |= {"false": False, "no": False, "off": False, "0": False}


def checked(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`settings` under their full names, each converted to its option's type and within range."""
    values: dict[str, Any] = {}
    for key, value in settings.items():
        name = prefix + key.strip().lower().replace("-", "_")
        if isinstance(value, Mapping):
            values |= checked(value, name + ".")
        else:
            values[name] = converted(name, value, DECLARED[one_of(name, DECLARED, "option")])
    return values


def one_of(name: str, known: Iterable[str], kind: str) -> str:
    """`name` if it is known; otherwise an error that names the nearest."""
    names = list(known)
    if name in names:
        return name
    same_ending = [n for n in names if n.rpartition(".")[2] == name.rpartition(".")[2]]
    nearest = (same_ending or get_close_matches(name, names, 1, 0))[0]
    choices = f" The choices are {', '.join(names)}." if len(names) <= 12 else ""
    raise UsageError(f"Unknown {kind} {name!r}. Did you mean {nearest!r}?{choices}")


def converted(name: str, value: Any, declared: Field[Any]) -> Any:
    """`value` as the type that an option declares, if it is allowed."""
    text, allowed = str(value).strip().lower(), declared.metadata["allowed"]
    if declared.type is str:
        return one_of(text, allowed, name)
    if declared.type is bool:
        if text in _TRUTHS:
            return _TRUTHS[text]
        raise UsageError(f"{name} must be true or false, not {value!r}")
    with suppress(ValueError):
        number = float(text)
        if allowed[0] <= number <= allowed[1] and (declared.type is float or number.is_integer()):
            return number if declared.type is float else int(number)
    kind = "a number" if declared.type is float else "a whole number"
    raise UsageError(f"{name} must be {kind} from {allowed[0]} to {allowed[1]}, not {value!r}")
