"""The parts of the model: the vocabulary, which a compact collection does without, and VLAD's."""

from collections.abc import Callable
from typing import NamedTuple

from cbir.jobs.build.model import vectors, words
from cbir.jobs.build.model.sampling import Sample
from cbir.jobs.build.pins import Pin
from cbir.jobs.build.state import Build
from cbir.jobs.build.tasks import Task
from cbir.options import Options
from cbir.storage.workspace.outputs import Output


class Part(NamedTuple):
    """A part of the model."""

    pin: Pin
    first_task: Callable[[Build, Sample], Task]  # a lone one, which can run beside the other's
    learn: Callable[[Build, Sample], Output]


def model_parts(options: Options) -> list[Part]:
    vocabulary = Part(
        Pin("vocabulary", (options.extract, options.vocabulary)),
        words.top_level,
        words.learn_vocabulary,
    )
    vlad = Part(
        Pin("vlad", (options.extract, options.vlad)),
        vectors.centres,
        vectors.learn_vlad,
    )
    return [vlad] if options.vectors.only else [vocabulary, vlad]
