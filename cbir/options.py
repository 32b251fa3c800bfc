"""Every option of a build, declared once. TOML keys, `--set` and cache keys follow from these."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, fields, replace
from operator import attrgetter
from typing import Annotated, Any, Literal

from cbir.errors import UsageError
from cbir.option_fields import Between, Checked, converted, one_of, option

STAGES = ("scan", "extract", "train", "encode", "index", "graph", "augment", "group")
LEVELS = ("verified", "fine", "coarse")
LONGEST_PHRASE = 6


@dataclass(frozen=True)
class ExtractOptions(Checked):
    detector: Literal["hessian-affine", "opencv-sift"] = option(
        "hessian-affine", "Our extractor, or OpenCV's SIFT as a slower reference."
    )
    size: Annotated[int, Between(128, 8192)] = option(
        1024, "Working size: an image is reduced to at most this many pixels squared."
    )
    features: Annotated[int, Between(50, 50_000)] = option(
        4000, "The most features kept from one image."
    )
    threshold: Annotated[float, Between(1e-7, 0.1)] = option(
        1e-4, "The least determinant of the Hessian, for grey levels from 0 to 1."
    )
    upright: bool = option(
        False, "Assume that nothing is turned: more accurate if so, but blind to turned images."
    )


@dataclass(frozen=True)
class VocabularyOptions(Checked):
    words: Annotated[int, Between(0, 2**22)] = option(
        0, "Leaves of the tree; 0 follows the collection's size."
    )
    descriptor: Literal["rootsift", "sift"] = option(
        "rootsift", "What the words are made of. Plain SIFT is less accurate."
    )
    levels: Annotated[int, Between(0, 8)] = option(
        0, "Levels of the tree; 0 follows the number of words."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.levels == 1:
            raise UsageError("vocabulary.levels must be 0, or from 2 to 8")


@dataclass(frozen=True)
class EncodeOptions(Checked):
    paths: Annotated[int, Between(1, 16)] = option(
        2, "Nodes kept at each level when descending the tree."
    )


@dataclass(frozen=True)
class VladOptions(Checked):
    kind: Literal["vlad", "fisher"] = option("vlad", "How descriptors are aggregated.")
    centres: Annotated[int, Between(2, 256)] = option(
        64, "Centres of the codebook, or Gaussians of the mixture."
    )
    rotation: Literal["none", "global", "local"] = option(
        "local", "PCA of the descriptors for VLAD: one for all (CR), or one for each centre (LCS)."
    )
    descriptor_dimensions: Annotated[int, Between(8, 128)] = option(
        128, "Kept after that PCA; 64 makes CR into CRD."
    )
    residual_norm: bool = option(True, "Give each VLAD residual unit length before summing (RN).")
    power: Annotated[float, Between(0.05, 1.0)] = option(
        0.5, "Exponent of the power law; 1 turns it off."
    )
    intra: bool = option(False, "Give each centre's block unit length (intra-normalisation).")
    dimensions: Annotated[int, Between(16, 1024)] = option(
        128, "Length of a vector after the final PCA."
    )
    whitening: Annotated[float, Between(0.0, 1.0)] = option(
        0.5, "Of the final PCA: from 0, none, to 1, full."
    )
    final_power: Annotated[float, Between(0.05, 1.0)] = option(
        1.0, "Exponent of a power law after the final PCA."
    )
    code_bytes: Annotated[int, Between(4, 128)] = option(
        16, "Bytes of an image's PQ code; must divide `dimensions`."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind == "vlad" and self.rotation == "none" and self.descriptor_dimensions < 128:
            raise UsageError("vlad.descriptor_dimensions under 128 needs a vlad.rotation")
        if self.dimensions % self.code_bytes:
            raise UsageError(
                f"vlad.code_bytes ({self.code_bytes}) must divide vlad.dimensions "
                f"({self.dimensions})"
            )


@dataclass(frozen=True)
class VectorOptions(Checked):
    only: bool = option(
        False, "Build the vectors alone: no words, graph or verification, and a tiny index."
    )
    adapt_centres: bool = option(
        False, "Move VLAD's centres to this collection's descriptors; for use with --vocabulary."
    )


@dataclass(frozen=True)
class IndexOptions(Checked):
    segment_features: Annotated[int, Between(10_000, 1_000_000_000)] = option(
        30_000_000,
        "The most features in a segment, which bounds a task's memory: about 60 bytes each.",
    )


@dataclass(frozen=True)
class PhraseOptions(Checked):
    columns: Annotated[int, Between(1, 16)] = option(
        6, "Cells across an image, in the grid of visual phrases."
    )
    rows: Annotated[int, Between(1, 16)] = option(7, "Cells down it.")
    repeats: Annotated[int, Between(1, 50_000)] = option(
        2, "The most features of one word that count in an image."
    )


@dataclass(frozen=True)
class GraphOptions(Checked):
    candidates: Annotated[int, Between(1, 1000)] = option(
        50, "The most images that each image is verified against."
    )
    postings: Annotated[int, Between(1000, 1_000_000_000)] = option(
        2_000_000,
        "The most postings that an image reads to find its candidates, rarest words first.",
    )


@dataclass(frozen=True)
class GroupOptions(Checked):
    similarity: Annotated[float, Between(0.0, 1.0)] = option(
        0.0018, "ASMK* similarity that joins a coarse group."
    )
    survivors: Annotated[int, Between(4, 10_000)] = option(
        20, "Matches of one area ratio that join a fine group."
    )
    inliers: Annotated[int, Between(10, 10_000)] = option(
        15,
        "Inliers with which a lone edge adds an image to a group. Joining two takes twice as many.",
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
