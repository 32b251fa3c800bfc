"""The train stage: learn the model, which then stays pinned while the collection changes."""

from cbir.jobs.build.model import vectors
from cbir.jobs.build.model.parts import Part, model_parts
from cbir.jobs.build.model.sampling import Sample
from cbir.jobs.build.pins import GROWTH, Pin
from cbir.jobs.build.state import Build
from cbir.storage.workspace.outputs import Output


def train(build: Build) -> None:
    parts, sample = model_parts(build.options), Sample(build)
    _unpin_if_stale(build, parts)
    missing = [part for part in parts if not build.pins.output(part.pin)]
    if missing:
        _learn(build, sample, missing, is_whole_model=missing == parts)
    for part in parts:
        setattr(build.roles, part.pin.name, build.pins.output(part.pin))
    build.roles.encoder = _encoder(build, sample)
    build.roles.quantiser = _quantiser(build)


def is_outgrown(seen: int, unseen: int) -> bool:
    """Whether a model is due to be learned again, by the features that it has and has not seen."""
    return unseen > 0 and seen + unseen >= GROWTH * seen


def _unpin_if_stale(build: Build, parts: list[Part]) -> None:
    if not any(build.pins.holds(part.pin) for part in parts):
        build.pins.clear()
    elif not build.plan.vocabulary_from and is_outgrown(*_seen_and_unseen(build)):
        build.progress.say("The collection has outgrown its vocabulary, which is retrained.")
        build.pins.clear()


def _seen_and_unseen(build: Build) -> tuple[int, int]:
    """The collection's features, by whether their images were there when the model was learned."""
    unseen = 0
    for contents in (shard.contents for shard in build.shards.values()):
        for image, count in zip(contents.ids, contents.counts, strict=True):
            if image >= build.plan.trained_below and image in build.indexed:
                unseen += count
    return min(build.plan.trained_features, build.report.features - unseen), unseen


def _learn(build: Build, sample: Sample, parts: list[Part], is_whole_model: bool) -> None:
    plan = build.plan
    # Otherwise the part that stays sets the model's age. A borrowed one has none.
    if is_whole_model or plan.vocabulary_from:
        plan.trained_below, plan.trained_features = plan.next_id, build.report.features
    if plan.vocabulary_from:
        build.progress.say(f"The model borrowed from {plan.vocabulary_from} is learned anew.")
        plan.vocabulary_from = ""
    build.run("train centres", "tasks", [part.first_task(build, sample) for part in parts])
    for part in parts:
        output = part.learn(build, sample)
        if part.pin.name == "vocabulary" and output.key != build.pins.key(part.pin):
            # Everything is encoded and linked afresh, so it may as well be one batch.
            plan.batches = [list(build.shards)]
        build.pins.set(part.pin, output)


def _encoder(build: Build, sample: Sample) -> Output:
    if not build.options.vectors.adapt_centres:
        return build.roles.vlad
    pin = Pin("encoder", build.roles.vlad)
    return build.pins.output(pin) or build.pins.set(pin, vectors.adapt_centres(build, sample))


def _quantiser(build: Build) -> Output:
    """A borrowed model is never outgrown, but its kind of FAISS index must follow our size."""
    pin = Pin("quantiser", (build.roles.encoder, build.options.vlad))
    pinned = build.pins.output(pin)
    if pinned and build.plan.vocabulary_from:
        made_for = pinned.summary_as(vectors.Quantiser).images
        pinned = pinned if len(build.indexed) < GROWTH * made_for else None
    return pinned or build.pins.set(pin, vectors.learn_quantiser(build))
