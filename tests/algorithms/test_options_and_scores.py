from dataclasses import fields

import numpy as np
import pytest

from cbir import UsageError
from cbir.metrics import average_precision
from cbir.options import ExtractOptions, Options
from cbir.recipe import How, Recipe


def test_average_precision_of_the_worked_examples():
    assert average_precision("ajxb", {"a", "b"}, {"j"}) == pytest.approx(0.7917, abs=1e-4)
    assert average_precision("xa", {"a"}, set()) == 0.25


def test_options_may_be_nested_dotted_or_text():
    options = Options().updated({"Extract": {"Size": "800"}, "extract.upright": "yes"})
    assert (options.extract.size, options.extract.upright) == (800, True)
    assert Options().updated(options.flat()) == options


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"extract.featurs": 100}, "Did you mean 'extract.features'"),
        ({"size": 500}, "Did you mean 'extract.size'"),
        ({"extract.features": "2.000"}, "whole number from 50"),
        ({"extract.features": 100.5}, "whole number"),
        ({"extract.threshold": "nan"}, "a number"),
        ({"extract.upright": "maybe"}, "true or false"),
        ({"extract.detector": "sift"}, "opencv-sift"),
        ({"vlad.code_bytes": 24}, "must divide"),
    ],
)
def test_a_wrong_option_is_explained(settings, message):
    with pytest.raises(UsageError, match=message):
        Options().updated(settings)


@pytest.mark.parametrize("wrong", [{"features": -5}, {"detector": "typo"}, {"upright": 2}])
def test_options_cannot_be_made_with_a_wrong_value(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        ExtractOptions(**wrong)


def test_numbers_of_any_type_become_the_declared_one():
    options = ExtractOptions(size=np.int64(800), features="1e3", threshold=".01")
    assert repr(options) == repr(ExtractOptions(size=800, features=1000, threshold=0.01))


def test_editors_are_offered_every_field_of_a_recipe():
    assert list(How.__annotations__) == [field.name for field in fields(Recipe)]


def test_a_recipe_fills_in_its_defaults():
    def filled(**given):
        recipe = Recipe.of(**given)
        return recipe.method, recipe.verify, recipe.expand

    assert filled() == ("asmk", 200, "diffusion")
    assert filled(verify=0) == ("asmk", 0, "none")
    assert filled(method="vlad") == ("vlad", 0, "none")
    assert filled(method="vlad", expand="diffusion") == ("vlad", 200, "diffusion")
    with pytest.raises(UsageError, match="verify cannot be 0"):
        Recipe.of(verify=0, expand="diffusion")


@pytest.mark.parametrize(
    ("how", "method"),
    [
        ({"expand": "average"}, "bow"),
        ({"augment": "all"}, "bow"),
        ({"augment": "none"}, "asmk"),
        ({"phrase_length": 3}, "gvp"),
        ({"phrase_length": 3, "fsf_words": 0.5}, "fsf-gvp"),
        ({"expand": "reciprocal"}, "vlad"),
    ],
)
def test_with_no_method_named_the_one_that_an_option_needs_is_taken(how, method):
    assert Recipe.of(**how).method == method
