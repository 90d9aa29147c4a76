import re
from pathlib import Path

import pytest
from absl import flags
from absl.testing import flagsaver

import train.main  # Defines the flags.
from tests.docs import ROOT
from train import fitting
from train.images.settings import PhotoSettings
from train.runs import ingest, options
from train.tables.settings import TableSettings

CONFIGS = Path(train.main.__file__).with_name("configs")


@pytest.fixture
def asked_for(home, prices, tmp_path, monkeypatch):
    """The dataset and the settings that train.main would train with, given some flags."""
    (tmp_path / "yoga_pose").symlink_to(home / "data" / "yoga_pose")
    (tmp_path / "housing").symlink_to(Path(prices.data_dir, prices.name))
    runs = []
    monkeypatch.setattr(fitting, "run", lambda _, *arguments: runs.append(arguments[:2]))

    def ask(*arguments):
        with flagsaver.flagsaver():
            flags.FLAGS(
                ["train", f"--model_dir={tmp_path}/m", f"--data_dir={tmp_path}", *arguments]
            )
            train.main.main([])
        return runs.pop()

    return ask


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.cfg")), ids=lambda path: path.stem)
def test_each_line_of_a_flagfile_reaches_the_run_and_has_an_effect(asked_for, path):
    dataset, settings = asked_for(f"--flagfile={path}")
    lines = [line[2:] for line in path.read_text().splitlines() if line.startswith("--")]
    stated = {name: text for name, _, text in (line.partition("=") for line in lines)}
    # A photo recipe that named its dataset would let other photos replace that one unasked.
    assert stated.pop("dataset", None) == ("housing" if dataset.kind == "table" else None)
    for name, text in stated.items():
        own = name if hasattr(settings, name) else name.removeprefix("no")
        value = getattr(settings, own)
        assert value == (type(value)(text) if text else own == name), name
        assert own not in settings.unused()


def test_the_yoga_flagfile_spells_out_what_a_run_without_one_does(asked_for):
    assert asked_for(f"--flagfile={CONFIGS}/yoga.cfg") == asked_for()


@pytest.mark.parametrize(
    ("page", "section", "fewest"), [("photos", "Flags", 12), ("tables", "Ingest", 16)]
)
def test_train_main_takes_every_flag_in_the_tables_of_ingest(page, section, fewest):
    text = (ROOT / "docs" / f"{page}.md").read_text().partition(f"\n## {section}\n")[2]
    cells = re.findall(r"^\| (.*?) \|", text.partition("\n## ")[0], re.MULTILINE)
    names = set(re.findall(r"`--(\w+)", " ".join(cells)))
    assert len(names) >= fewest and names <= set(flags.FLAGS)


@pytest.mark.parametrize("owner", fitting.INGEST_OPTIONS, ids=lambda owner: owner.__name__)
def test_every_flag_of_ingest_reaches_the_job(asked_for, owner, monkeypatch):
    special = {"encoding": "cp949", "delimiter": ";", "max_side": 99, "labels": "/labels.txt"}
    wanted = {
        name: special.get(name) or (field.metadata["choices"] or ["x"])[-1]
        for name, field in options.fields_of(owner).items()
    }
    requests = []
    monkeypatch.setattr(ingest, "ingest", lambda request, _: requests.append(request) or "mine")
    given = [f"--{name}={value}" for name, value in wanted.items()]
    with pytest.raises(train.UserError, match="no dataset"):  # The job did not run.
        asked_for("--input=/data", "--name=mine", "--direct_num_workers=3", *given)
    (request,) = requests
    assert request.options == owner(**options.checked(wanted, [owner]))
    assert (request.name, request.threads) == ("mine", 3)


def test_settings_that_the_model_does_not_read_are_unused():
    assert not TableSettings().unused()
    assert TableSettings(model="mlp", optimizer="adam").unused() == {
        "members",
        "bins",
        "weight_decay",
    }
    assert {"hidden", "dropout"} <= TableSettings(model="linear").unused()
    assert PhotoSettings().unused() == {"flip"} and not PhotoSettings(augment=True).unused()
