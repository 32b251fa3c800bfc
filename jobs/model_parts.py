"""The parts of the model: the vocabulary, which a compact collection does without, and VLAD's."""

from collections.abc import Callable
from typing import NamedTuple

from cbir.jobs import train_vectors, train_words
from cbir.jobs.pins import Pin
from cbir.jobs.sampling import Sample
from cbir.jobs.state import Build
from cbir.jobs.tasks import Task
from cbir.options import Options
from cbir.storage.outputs import Output


class Part(NamedTuple):
    """A part of the model."""

    pin: Pin
    first_task: Callable[[Build, Sample], Task]  # a lone one, which can run beside the other's
    learn: Callable[[Build, Sample], Output]


def model_parts(options: Options) -> list[Part]:
    vocabulary = Part(
        Pin("vocabulary", (options.extract, options.vocabulary)),
        train_words.top_level,
        train_words.learn_vocabulary,
    )
    vlad = Part(
        Pin("vlad", (options.extract, options.vlad)),
        train_vectors.centres,
        train_vectors.learn_vlad,
    )
    return [vlad] if options.vectors.only else [vocabulary, vlad]
