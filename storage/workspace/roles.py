"""The outputs that a manifest names, by what each is for."""

from collections.abc import Mapping
from types import SimpleNamespace

from cbir.storage.workspace.outputs import Output

_LISTS = {"segments": "segment", "phrases": "phrases"}  # stored as "segment 0", "segment 1"…


class Roles(SimpleNamespace):
    """A build sets each in turn. A compact collection has only the first group."""

    vlad: Output  # the codebook and the PCA, as they were learned
    encoder: Output  # the same, with the centres adapted if that was asked for
    quantiser: Output  # an empty FAISS index, and the object bank
    faiss: Output
    directory: Output
    inventory: Output  # lists every output of the build

    vocabulary: Output
    idf: Output
    segments: list[Output]
    phrases: list[Output]  # for each segment
    adjacency: Output
    augmentation: Output
    groups: Output

    @classmethod
    def from_names(cls, named: Mapping[str, Output]) -> "Roles":
        single = {name: output for name, output in named.items() if " " not in name}
        lists = {
            role: [output for name, output in named.items() if name.startswith(f"{prefix} ")]
            for role, prefix in _LISTS.items()
        }
        return cls(**single, **lists)

    def by_name(self) -> dict[str, Output]:
        named = {role: output for role, output in vars(self).items() if role not in _LISTS}
        for role, prefix in _LISTS.items():
            named |= {f"{prefix} {n}": output for n, output in enumerate(getattr(self, role, ()))}
        return named
