import dataclasses
from pathlib import Path

import pytest
from absl import flags
from absl.testing import flagsaver

import train.main  # Defines the flags.
from beam_jobs.common.settings import given
from train.images.settings import PhotoSettings
from train.tables.settings import TableSettings
from train.tasks import TASKS

CONFIGS = Path(train.main.__file__).with_name("configs")


def settings(name):
    kind = "table" if name.startswith("housing") else "images"
    with flagsaver.flagsaver():
        flags.FLAGS(["train", "--model_dir=m", f"--flagfile={CONFIGS / name}.cfg"])
        found = TASKS[kind].settings(**given(*train.fitting.SETTINGS))
    return found, type(found)()


@pytest.mark.parametrize("name", ["yoga", "housing"])
def test_the_plain_flagfiles_are_the_defaults(name):
    found, defaults = settings(name)
    assert found == defaults


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("yoga_best", {"augment": True, "flip": True}),
        ("yoga_multi_gpu", {"augment": True, "tuned_blocks": -1}),
        ("yoga_efficientnet", {"dropout": 0.5}),
    ],
)
def test_the_other_flagfiles_parse(name, expected):
    found, defaults = settings(name)
    assert found != defaults
    assert expected.items() <= dataclasses.asdict(found).items()


def test_settings_that_the_model_does_not_read_are_unused():
    assert not TableSettings().unused()
    assert TableSettings(model="mlp", optimizer="adam").unused() == {
        "members",
        "bins",
        "weight_decay",
    }
    assert {"hidden", "dropout"} <= TableSettings(model="linear").unused()
    assert PhotoSettings().unused() == {"flip"} and not PhotoSettings(augment=True).unused()
