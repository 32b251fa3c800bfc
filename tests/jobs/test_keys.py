"""Keys and pins: what makes a build reuse an output, and what makes it compute one again."""

from dataclasses import make_dataclass

import pytest

from cbir.jobs.build.pins import Pin, Pins
from cbir.jobs.build.stages.train import is_outgrown
from cbir.jobs.build.tasks import Task, unkeyed
from cbir.options import ExtractOptions, Options
from cbir.storage.workspace.keys import digest
from cbir.storage.workspace.outputs import Output


def test_a_new_option_changes_a_key_only_when_it_is_set():
    later = make_dataclass(
        "ExtractOptions", [("tiles", int, 0)], bases=(ExtractOptions,), frozen=True
    )
    object.__setattr__(tiled := later(), "tiles", 4)
    assert digest(later()) == digest(ExtractOptions()) != digest(tiled)


def test_a_task_is_keyed_by_its_fields_but_for_unkeyed_and_default_ones():
    class Today(Task):
        step = "stage/step"
        size: int
        root: str = unkeyed()

        def write(self, store, folder): ...

    class Later(Today):
        depth: int = 1

    assert Today(5, "here").key == Today(5, "there").key == Later(5, "here").key
    assert len({Today(5, "").key, Today(6, "").key, Later(5, "", depth=2).key}) == 3


def test_a_pin_serves_until_its_settings_change_or_its_files_are_lost():
    model, saves = Output("train/vlad-1", "folder", {}), []
    done = {model.key: model}
    pins = Pins({}, done, lambda: saves.append("saved"))
    pin, changed = Pin("vlad", {"centres": 64}), Pin("vlad", {"centres": 32})
    assert pins.output(pin) is None
    pins.set(pin, model)
    assert (pins.output(pin), pins.output(changed), saves) == (model, None, ["saved"])
    done.clear()
    assert (pins.holds(pin), pins.output(pin)) == (True, None)


@pytest.mark.parametrize(
    ("seen", "unseen", "outgrown"),
    [(100, 0, False), (100, 299, False), (100, 300, True), (0, 1, True), (0, 0, False)],
)
def test_a_model_is_outgrown_at_four_times_what_it_saw(seen, unseen, outgrown):
    assert is_outgrown(seen, unseen) == outgrown


def test_defaults_stay_since_a_default_may_be_left_out_of_keys():
    """If one must change, raise its stage's version too. A new option is added here."""
    assert digest(Options().flat()) == "1764cc2080077d1216d10dc1"
