"""The train stage: learn the model, which then stays pinned while the collection changes."""

from functools import partial

from cbir.jobs import train_vectors, train_words
from cbir.jobs.sampling import Sample
from cbir.jobs.tasks import Build, feature_count
from cbir.options import Options
from cbir.storage.outputs import Output

_GROWTH = 4  # the model is learned again once it has seen only one part in so many


def model_settings(options: Options) -> dict[str, object]:
    """For each part of the model, the options whose change has it learned again."""
    return {
        "vocabulary": (options.extract, options.vocabulary),
        "vlad": (options.extract, options.vlad),
    }


def train(build: Build) -> None:
    plan, settings = build.plan, model_settings(build.options)
    if plan.pins and not plan.vocabulary_from and _outgrown(build):
        build.progress.say("The collection has outgrown its vocabulary, which is retrained.")
        plan.pins = {}
    sample = Sample(build)

    def learn_words() -> Output:
        if plan.vocabulary_from:
            build.progress.say(
                f"The vocabulary of {plan.vocabulary_from} is replaced by a new one."
            )
        output = train_words.learn_vocabulary(build, sample)
        if output.key != plan.pins.get("vocabulary", {}).get("key"):
            # Everything is encoded and linked afresh, so it may as well be one batch.
            plan.batches = [list(build.shards)]
        plan.trained_below, plan.vocabulary_from = plan.next_id, ""
        plan.trained_features = feature_count(*build.shards.values())
        return output

    build.pinned("vocabulary", settings["vocabulary"], learn_words)
    build.pinned("vlad", settings["vlad"], partial(train_vectors.learn_vlad, build, sample))
    build.pinned(
        "quantiser", quantiser_settings(build), partial(train_vectors.learn_quantiser, build)
    )


def quantiser_settings(build: Build) -> object:
    return build.roles["vlad"], build.options.vlad


def _outgrown(build: Build) -> bool:
    unseen = sum(
        count
        for shard in build.shards.values()
        for image, count in zip(*map(shard.features.summary.get, ("ids", "counts")), strict=True)
        if image >= build.plan.trained_below and image in build.indexed
    )
    seen = min(build.plan.trained_features, build.report["features"] - unseen)
    return bool(unseen) and unseen >= (_GROWTH - 1) * seen
