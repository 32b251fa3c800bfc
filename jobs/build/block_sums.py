"""Giving block checksums to the shards of a workspace that version 0.1 built.

Without them a file can be checked only whole, so a search of a bucket would fetch a whole shard
for each image that it verifies.
"""

import io
from dataclasses import dataclass, replace

from cbir.jobs.build.state import Build
from cbir.storage.workspace.contents.shards import Shard
from cbir.storage.workspace.integrity import BLOCK, block_sums
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import ARRAYS, Store


def with_block_sums(build: Build, shards: list[Shard]) -> list[Shard]:
    outputs = [output for shard in shards for output in shard.outputs.values()]
    tasks = [AddBlockSums(output) for output in outputs if _lacks_sums(output)]
    for task in tasks:
        del build.done[task.key]
    build.run("add checksums", "files", tasks)
    return [
        Shard(**{role: build.done[output.key] for role, output in shard.outputs.items()})
        for shard in shards
    ]


def _lacks_sums(output: Output) -> bool:
    size, _ = output.files.get(ARRAYS, (0, ""))
    return size > BLOCK and not output.blocks


@dataclass(frozen=True)
class AddBlockSums:
    """It leaves the output's files as they are, and replaces only its marker."""

    output: Output
    weight = 1

    @property
    def key(self) -> str:
        return self.output.key

    def produce(self, store: Store) -> Output:
        sums = block_sums(io.BytesIO(store.contents(self.output, ARRAYS)))
        return store.mark(replace(self.output, blocks={ARRAYS: sums}))
