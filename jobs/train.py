"""The train stage: learn the model, which then stays pinned while the collection changes."""

from collections.abc import Callable
from functools import partial

from cbir.jobs import train_vectors
from cbir.jobs.sampling import Sample
from cbir.jobs.tasks import GROWTH, Build
from cbir.jobs.train_words import learn_vocabulary, top_level
from cbir.options import Options
from cbir.storage.outputs import Output


def model_settings(options: Options) -> dict[str, object]:
    """For each part of the model, the options whose change has it learned again."""
    settings: dict[str, object] = {"vlad": (options.extract, options.vlad)}
    if not options.vectors.only:
        settings["vocabulary"] = options.extract, options.vocabulary
    return settings


def train(build: Build) -> None:
    plan, settings = build.plan, model_settings(build.options)
    # A part that is about to be learned again has no age to speak of.
    if not any(build.is_pinned(role, settings[role]) for role in settings):
        plan.pins = {}
    if plan.pins and not plan.vocabulary_from and _outgrown(build):
        build.progress.say("The collection has outgrown its vocabulary, which is retrained.")
        plan.pins = {}
    sample = Sample(build)
    # Each part begins with a lone task. Those can run side by side.
    firsts = {"vocabulary": top_level, "vlad": train_vectors.centres}
    unlearned = [role for role in settings if not build.is_pinned(role, settings[role])]
    build.run("train centres", "tasks", [firsts[role](build, sample) for role in unlearned])

    def learn(role: str, how: Callable[[Build, Sample], Output]) -> Output:
        if plan.vocabulary_from:
            build.progress.say(f"The model borrowed from {plan.vocabulary_from} is learned anew.")
            plan.vocabulary_from = ""
        output = how(build, sample)
        if role == "vocabulary" and output.key != plan.pins.get(role, {}).get("key"):
            # Everything is encoded and linked afresh, so it may as well be one batch.
            plan.batches = [list(build.shards)]
        if not plan.pins.keys() & settings.keys() - {role}:  # the oldest part sets the model's age
            plan.trained_below, plan.trained_features = plan.next_id, build.report["features"]
        return output

    for role, how in (("vocabulary", learn_vocabulary), ("vlad", train_vectors.learn_vlad)):
        if role in settings:
            build.pinned(role, settings[role], partial(learn, role, how))
    build.keep(encoder=build.roles["vlad"])
    if build.options.vectors.adapt_centres:
        adapt = partial(train_vectors.adapt_centres, build, sample)
        build.pinned("encoder", build.roles["vlad"], adapt)
    if plan.vocabulary_from and len(build.indexed) >= GROWTH * _quantiser_images(build):
        plan.pins.pop("quantiser", None)
    quantise = partial(train_vectors.learn_quantiser, build)
    build.pinned("quantiser", (build.roles["vlad"], build.options.vlad), quantise)


def _quantiser_images(build: Build) -> int:
    """The size of the collection that the pinned quantiser was made for, or 0."""
    output = build.done.get(build.plan.pins.get("quantiser", {}).get("key", ""))
    return int(output.summary.get("images", 0)) if output else 0


def _outgrown(build: Build) -> bool:
    unseen = sum(
        count
        for shard in build.shards.values()
        for image, count in zip(*map(shard.features.summary.get, ("ids", "counts")), strict=True)
        if image >= build.plan.trained_below and image in build.indexed
    )
    seen = min(build.plan.trained_features, build.report["features"] - unseen)
    return bool(unseen) and unseen >= (GROWTH - 1) * seen
