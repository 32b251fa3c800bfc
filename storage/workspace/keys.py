"""Hashing all that decides an output's content, so that finished work is found again."""

import json
from dataclasses import Field, fields, is_dataclass
from typing import Any

import xxhash

from cbir.storage.workspace.outputs import Output

# A field of a dataclass is left out of a key while it has its default, so that adding one changes
# no key. These are the exceptions, since stored workspaces have them in their keys. Add to none.
_ALWAYS_KEYED = {
    "ExtractOptions": "detector size features threshold upright",
    "VocabularyOptions": "words descriptor levels",
    "EncodeOptions": "paths",
    "VladOptions": "kind centres rotation descriptor_dimensions residual_norm power intra "
    "dimensions whitening final_power code_bytes",
    "PhraseOptions": "columns rows repeats",
    "GraphOptions": "candidates postings",
    "GroupOptions": "similarity survivors inliers",
    "Report": "images features skipped other_files many_frames",
    "Shard": "features words vectors codes",
}
_LETTERS = 24  # of a digest


def digest(*parts: Any) -> str:
    """A hash of plain values, dataclasses and outputs.

    An output counts by its content, so one that is made again identically invalidates nothing.
    """
    text = json.dumps(parts, default=_plain, sort_keys=True)
    return xxhash.xxh3_128_hexdigest(text.encode())[:_LETTERS]


def has_default(record: Any, declared: Field[Any]) -> bool:
    return bool(getattr(record, declared.name) == declared.default)


def _plain(value: Any) -> Any:
    if isinstance(value, Output):
        return value.content
    if not is_dataclass(value):
        raise TypeError(f"{type(value).__name__} cannot be part of a key")
    always = _ALWAYS_KEYED.get(type(value).__name__, "").split()
    return {
        declared.name: getattr(value, declared.name)
        for declared in fields(value)
        if declared.name in always or not has_default(value, declared)
    }
