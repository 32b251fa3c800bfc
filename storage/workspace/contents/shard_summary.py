"""What an extracted shard holds, as its marker says, so that planning need not open it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple


class Fault(StrEnum):
    """Why a file is skipped."""

    BAD = "bad"
    UNREAD = "unread"  # the one kind that the next build tries again
    NOT_AN_IMAGE = "other"


class Skip(NamedTuple):
    fault: Fault
    reason: str
    checksum: str = ""  # of the file, so that a copy of it is not tried again


@dataclass(frozen=True)
class Contents:
    ids: list[int]  # of its images, by row
    counts: list[int]  # of their features
    skipped: dict[int, Skip]  # by id
    many_frames: list[int]  # the images whose files have further frames
    erased: list[int] = field(default_factory=list)  # those whose thumbnails have been dropped

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Contents":
        checksums = dict(data["skipped_contents"])
        skipped = {
            image: Skip(Fault(fault), reason, checksums.get(image, ""))
            for image, fault, reason in data["skipped"]
        }
        return cls(
            data["ids"], data["counts"], skipped, data["many_frames"], data.get("erased", [])
        )

    def to_json(self) -> dict[str, Any]:
        skips = self.skipped.items()
        return vars(self) | {
            "skipped": [[image, skip.fault.value, skip.reason] for image, skip in skips],
            "skipped_contents": [[image, skip.checksum] for image, skip in skips if skip.checksum],
        }
