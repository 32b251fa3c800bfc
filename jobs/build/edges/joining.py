"""The graph's last step: all edges become one adjacency, and the overlays are found."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from cbir.graph.edges import Edges, adjacency, among, best_attempts, joined
from cbir.graph.overlay_finding import Images, InPlace, find_overlays
from cbir.graph.overlays import resting_edges
from cbir.jobs.build.edges.verifying import Look
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.storage.workspace.contents.array_records import read_record, write_record
from cbir.storage.workspace.contents.directory import Directory
from cbir.storage.workspace.contents.edge_table import read_edges
from cbir.storage.workspace.contents.overlay_arrays import overlay_arrays
from cbir.storage.workspace.outputs import Output
from cbir.storage.workspace.store import Store


class Graph(NamedTuple):
    edges: int  # but for the faint ones


class JoinEdges(Task):
    step = "graph/adjacency"
    first_looks: list[Output]
    second_looks: list[Output]
    removed: list[int]  # with the looks, this settles all that is read of the directory
    id_count: int
    directory: Output = unkeyed()

    def write(self, store: Store, folder: Path) -> Graph:
        directory, looks = Directory(store, self.directory), self.first_looks + self.second_looks
        shapes, features = np.ones((self.id_count, 2)), np.zeros(self.id_count)
        for shard in directory.readers():
            shapes[shard.ids] = shard.sizes / shard.sizes.max(axis=1, keepdims=True)
            features[shard.ids] = shard.counts
        images = Images(shapes, features, lambda image: directory.view(image).frames)

        records = [store.arrays(output) for output in looks]
        stamps = joined([read_record(arrays, Edges, "stamps.") for arrays in records])
        stamps = stamps.where(among(stamps, directory.alive))
        copies = np.concatenate([arrays["copies"] for arrays in records])
        copies = copies[directory.alive[copies].all(axis=1)]
        in_place = np.concatenate([arrays["in_place"] for arrays in records])
        edges = read_edges(store, looks)
        firsts = sum(output.summary_as(Look).edges for output in self.first_looks)
        alive = among(edges, directory.alive)
        edges, second_look = edges.where(alive), np.flatnonzero(alive) >= firsts

        overlays = find_overlays(edges, InPlace(stamps, copies, in_place[alive]), images)
        resting = resting_edges(edges, overlays)
        kept = best_attempts(edges, second_look, resting)
        linked = adjacency(edges.where(kept), self.id_count)
        write_record(folder, linked, **overlay_arrays(overlays, resting[kept]))
        return Graph(int(np.count_nonzero(~linked.faint)))
