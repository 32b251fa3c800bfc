"""The graph stage: every image retrieves candidates, and is verified against them.

A batch's images look in all batches up to their own. Edges are undirected, so earlier images
gain their edges to later ones with nothing rewritten.

An image that turns out to carry a mark looks a second time, without the mark's features. They
would fill its candidates with strangers, and hide the fits of what lies beneath.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import NamedTuple

from cbir.jobs.build.edges.joining import JoinEdges
from cbir.jobs.build.edges.retrieving import FindCandidates, InvertQueries
from cbir.jobs.build.edges.verifying import Look, VerifyCandidates
from cbir.jobs.build.stages.index import Inverted
from cbir.jobs.build.state import Build
from cbir.jobs.chunking import runs
from cbir.storage.workspace.contents.shards import Shard, image_count
from cbir.storage.workspace.keys import digest
from cbir.storage.workspace.outputs import Output

_SHARDS_A_BLOCK = 8  # of queries, in one retrieval task
_LEAST_TASKS = 48  # that verify a batch, where it has so many shards


class _Block(NamedTuple):
    """Images that look for their candidates together."""

    parts: list[Sequence[Shard]]  # their shards, as the tasks that verify them
    segments: list[Output]  # where they look
    scope: str  # the digest of those
    first_looks: list[Output]  # for a second look, each part's first; otherwise empty

    @property
    def shards(self) -> list[Shard]:
        return [shard for part in self.parts for shard in part]


def graph(build: Build) -> None:
    blocks = _blocks(build)
    first_looks = _look(build, blocks, "graph")
    again = [_marked_parts(block, own) for block, own in zip(blocks, first_looks, strict=True)]
    second_looks = _look(build, [block for block in again if block.parts], "unmarked")
    first, second = list(chain(*first_looks)), list(chain(*second_looks))
    build.edges = first + second
    build.keep(*build.edges)
    joining = JoinEdges(first, second, build.removed_ids, build.plan.next_id, build.roles.directory)
    build.roles.adjacency = build.run_one("graph link", joining)


def _blocks(build: Build) -> list[_Block]:
    blocks = []
    segments: list[Output] = []
    for batch, own in zip(build.plan.batches, build.segments, strict=True):
        segments = [*segments, *own]
        scope, together = digest(segments), _shards_a_task(len(batch))
        for shards in runs([build.shards[n].with_words_only() for n in batch], _SHARDS_A_BLOCK):
            blocks.append(_Block(runs(shards, together), segments, scope, []))
    return blocks


def _shards_a_task(shards: int) -> int:
    """A task spends a while opening shards, so in a large batch it verifies several."""
    together = 1
    while together < _SHARDS_A_BLOCK and shards >= 2 * together * _LEAST_TASKS:
        together *= 2  # so that a block divides evenly
    return together


def _marked_parts(block: _Block, looks: list[Output]) -> _Block:
    marked = [number for number, look in enumerate(looks) if look.summary_as(Look).marked]
    return block._replace(
        parts=[block.parts[number] for number in marked],
        first_looks=[looks[number] for number in marked],
    )


def _look(build: Build, blocks: list[_Block], label: str) -> list[list[Output]]:
    """Retrieve and verify, where that is not done yet. Gives each block's outputs, by part."""
    verifying = [_verifying(build, block) for block in blocks]
    undone = [n for n, tasks in enumerate(verifying) if any(t.key not in build.done for t in tasks)]
    candidates = _retrieve(build, [blocks[number] for number in undone], label)
    ready = [
        replace(task, candidates=found)
        for number, found in zip(undone, candidates, strict=True)
        for task in verifying[number]
    ]
    build.run(f"{label} verify", "images", ready)
    return [[build.done[task.key] for task in tasks] for tasks in verifying]


def _verifying(build: Build, block: _Block) -> list[VerifyCandidates]:
    """The tasks without their candidates, which are found only if some task is not done."""
    options, roles = build.options.graph, build.roles
    return [
        VerifyCandidates(part, first_look, block.scope, options, roles.vocabulary, roles.directory)
        for part, first_look in zip_longest(block.parts, block.first_looks)
    ]


def _retrieve(build: Build, blocks: list[_Block], label: str) -> list[list[Output]]:
    """Each block's candidates, by segment."""
    options, roles = build.options.graph, build.roles
    inverting = [
        InvertQueries(
            shards=[shard.bare() for shard in block.shards],
            first_looks=block.first_looks,
            idf=roles.idf,
            searched_images=sum(segment.summary_as(Inverted).images for segment in block.segments),
            postings=options.postings,
            images=image_count(*block.shards),
        )
        for block in blocks
    ]
    inverted = build.run(f"{label} prepare", "images", inverting)
    finding = [
        [
            FindCandidates(
                segment=segment,
                queries=queries,
                idf=roles.idf,
                count=options.candidates,
                by_family=not block.first_looks,
                directory=roles.directory,
                images=image_count(*block.shards),
            )
            for segment in block.segments
        ]
        for block, queries in zip(blocks, inverted, strict=True)
    ]
    # Segment by segment, so that a worker with a small cache fetches each one once.
    in_order = [task for tasks in zip_longest(*finding) for task in tasks if task]
    build.run(f"{label} retrieve", "queries", in_order)
    return [[build.done[task.key] for task in tasks] for tasks in finding]
