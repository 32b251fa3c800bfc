"""Finding copies of one picture, within a collection or between it and other images.

`finding` runs the steps: `candidates`, then `screening` on thumbnails, then `judging` on the
originals; `template_candidates` adds candidates among forms from one template.
`removal_advice` says what is safe to delete. Nothing is written or deleted.
"""

from cbir.jobs.duplicates.finding import duplicates
from cbir.jobs.duplicates.results import Copy, Duplicates, DuplicateSet

__all__ = ["Copy", "DuplicateSet", "Duplicates", "duplicates"]
