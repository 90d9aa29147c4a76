import os
import shutil
import subprocess
import sys
import time

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.photo_models import tiny
from train.images import int8
from train.images.frozen import Frozen, untuned_copy
from train.images.inputs import Decoded
from train.images.kept_outputs import KeptOutputs
from train.images.model import build_parts
from train.images.splits import open_splits
from train.images.training import PhotoTraining
from train.images.transformer import Block, TokenDropout, folded
from train.runs.datasets import open_dataset
from train.runs.settings import RunOptions


def random_block(random, last, width=64):
    sides = dict.fromkeys(("query", "key", "value", "mix"), (width, width))
    sides |= {"up": (width, 2 * width), "down": (2 * width, width)}
    values = {name: random.normal(size=shape) / shape[0] ** 0.5 for name, shape in sides.items()}
    values |= {f"{n}_bias": random.normal(0, 0.3, sides[n][1]) for n in sides if n != "key"}
    for name in ("attention_gain", "mlp_gain", "mix_scale", "down_scale"):
        values[name] = random.uniform(0.5, 1.5, width)
    values |= {name: random.normal(0, 0.3, width) for name in ("attention_shift", "mlp_shift")}
    return Block.holding(values, heads=4, last=last)


@pytest.mark.parametrize("last", [False, True])
def test_folded_and_int8_blocks_give_what_the_keras_ones_give(last):
    random = np.random.default_rng(0)
    blocks = [random_block(random, False), random_block(random, last)]
    tokens = random.normal(size=(5, 10, 64)).astype("float32")
    expected = np.asarray(blocks[1](blocks[0](tokens)))
    weights = folded({name: value.numpy() for name, value in blocks[1].own.items()})
    again = Block.holding(weights, heads=4, last=last)(blocks[0](tokens))
    np.testing.assert_allclose(again, expected, atol=1e-4)

    (quick,) = int8.quantized(blocks)
    found = np.asarray(quick(tokens))
    assert 0 < np.linalg.norm(found - expected) < 0.04 * np.linalg.norm(expected)
    np.testing.assert_array_equal(quick(tokens[3:4]), found[3:4])


def test_one_token_with_a_huge_activation_costs_the_others_no_digits():
    random = np.random.default_rng(0)
    block, tokens = random_block(random, False), random.normal(size=(1, 10, 64)).astype("float32")
    tokens[0, :, 0] = [1000] + [-10] * 9
    up = block.own["up"].numpy()
    up[:, 0] = [200] + [0] * 63
    block.own["up"].assign(up)
    expected, found = (np.asarray(own(tokens))[0, 1:] for own in (block, *int8.quantized([block])))
    assert np.linalg.norm(found - expected) < 0.04 * np.linalg.norm(expected)


def test_onnx_runtime_is_told_to_report_nothing_before_it_loads():
    program = """import os, sys
sys.addaudithook(lambda event, said: event == "import" and said[0] == "onnxruntime"
                 and (print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True), os._exit(0)))
import train.runs.onnx_runtime"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"1\n"


def test_odd_patches_are_kept_more_often_and_backdrop_still_at_times():
    tokens = np.random.default_rng(0).normal([5, 0, 0], [0, 0.1, 0], (400, 21, 3)).astype("float32")
    tokens[:, 1:5, 1] = 5
    tokens[..., 2] = np.arange(21) / 1000
    kept = np.rint(1000 * np.asarray(TokenDropout(0.3)(tokens, training=True))[..., 2]).astype(int)
    shares = np.bincount(kept.ravel()) / 400
    assert shares[0] == 1 and shares[1:5].min() > 0.45 and 0.1 < shares[5:].mean() < 0.3


def test_a_key_changes_with_all_that_decides_the_outputs(home):
    def key(photo=b"a", int8=False, nudged=False, **changes):
        parts = build_parts(tiny.settings(home, **changes), 3)
        untuned = untuned_copy(parts.tuned)
        if nudged:
            untuned.weights[-1].assign_add(keras.ops.ones_like(untuned.weights[-1]))
        frozen = Frozen(parts.trunk, untuned)
        return (frozen.in_int8(photos) if int8 else frozen).key(photo)

    train = open_splits(open_dataset(str(home / "data"), "yoga_pose"))["train"]
    photos = Decoded(train, tiny.settings(home).image_size).in_order()
    assert (plain := key()) == key(token_share=0.9, dropout=0.5)
    others = [key(b"b"), key(int8=True), key(nudged=True), key(image_size=35), key(tuned_blocks=1)]
    assert len({plain, *others, key(precision="mixed_bfloat16")}) == 7


def test_a_later_run_computes_only_new_and_damaged_photos(home, tmp_path, monkeypatch):
    def written():
        return {path: path.stat().st_size for path in (tmp_path / "cache").iterdir()}

    monkeypatch.setenv("YOGA_POSE_CACHE", str(tmp_path / "cache"))
    first = tiny.weights(tiny.train(home, tmp_path / "first"))
    sizes, computed, put = written(), [], KeptOutputs.put
    monkeypatch.setattr(KeptOutputs, "put", lambda *own: (computed.append(own[1]), put(*own)))
    cut, zeroed, swapped, other = list(sizes)[:4]
    cut.write_bytes(cut.read_bytes()[:-1])
    zeroed.write_bytes(bytes(sizes[zeroed]))
    shutil.copy(other, swapped)
    again = tiny.weights(tiny.train(home, tmp_path / "again"))
    np.testing.assert_allclose(again, first, atol=1e-6)
    assert set(computed) == {cut.stem, zeroed.stem, swapped.stem} and written() == sizes


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 400), st.lists(st.integers(0, 30))), max_size=5))
def test_the_folder_keeps_to_its_size_and_deletes_nothing_else(tmp_path_factory, runs):
    folder = tmp_path_factory.mktemp("kept")
    (folder / "mine.outputs").write_bytes(b"mine")
    for limit, photos in runs:
        kept = KeptOutputs(folder, limit)
        for key, content in ((f"{n:064x}", bytes([n]) * (n + 1)) for n in photos):
            if (found := kept.get(key)) is None:
                kept.put(key, content)
            assert found in (None, content)
        assert not limit or sum(path.stat().st_size for path in folder.iterdir()) <= limit + 4
    assert (folder / "mine.outputs").read_bytes() == b"mine"


def test_a_dataset_too_large_to_keep_still_finds_its_first_photos(tmp_path):
    keys, found = [f"{number:064x}" for number in range(10)], []
    for _ in range(2):
        kept = KeptOutputs(tmp_path, 4 * 14)
        found = [key for key in keys if kept.get(key) or kept.put(key, bytes(10))]
    assert found == keys[:4]


def test_a_folder_that_cannot_be_made_stops_nothing(tmp_path):
    (tmp_path / "file").touch()
    kept = KeptOutputs(tmp_path / "file" / "cache", 1e9)
    kept.put("0" * 64, b"outputs")
    assert kept.get("0" * 64) is None


def test_a_run_does_without_int8_where_it_changes_the_outputs(home, trained, tmp_path, monkeypatch):
    assert trained.trained().findings["int8_holds"]
    monkeypatch.setattr(
        int8, "_rotated", lambda weights, _: {k: 30 * v for k, v in weights.items()}
    )
    findings = tiny.train(home, tmp_path).trained().findings
    assert not findings["int8_holds"] and "int8" in findings["unused_settings"]


def test_a_run_that_fails_does_not_wait_for_its_held_out_photos(home, monkeypatch):
    settings, data = tiny.settings(home), open_dataset(str(home / "data"), "yoga_pose")
    training = PhotoTraining(data, settings.suited_to(data), RunOptions(cache_gb=0))
    computed = []
    monkeypatch.setattr(KeptOutputs, "put", lambda *_: (computed.append(1), time.sleep(0.2)))
    with pytest.raises(KeyboardInterrupt), training.inspecting():
        raise KeyboardInterrupt
    assert len(computed) < data.count("validation")
