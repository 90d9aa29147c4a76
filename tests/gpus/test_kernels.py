"""TensorFlow's registry lists the GPU kernels on a machine with no GPU too."""

import keras
import pytest
import tensorflow as tf

from tests.gpus import graphs
from tests.photo_models import tiny
from tests.table_models import tables
from train.engine import Part, create_strategy
from train.runs import datasets
from train.runs.run import _trainer
from train.runs.settings import RunOptions
from train.tables.settings import TableSettings
from train.tasks import TASKS

pytestmark = [
    pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="This build has no GPU kernels."),
    pytest.mark.usefixtures("as_on_gpus"),
]


@pytest.fixture(scope="module", autouse=True)
def xla_kernels():
    """They are registered when XLA first compiles."""
    tf.function(lambda x: x + 1, jit_compile=True)(tf.constant(1.0))


def check(dataset, settings, replicas):
    settings = settings.spread_over(replicas, dataset)
    with create_strategy(replicas).scope():
        training = TASKS[dataset.kind].training(dataset, settings, RunOptions())
        trainer = _trainer(training, settings, RunOptions())
    batches = training.batches(Part())
    step = graphs.traced_step(trainer, batches, settings.batch_size, training.steps_per_call)
    found = graphs.operations(step)

    products = [x for x in found if "MatMul" in x.node.op or "Conv" in x.node.op]
    assert trainer.uses_xla and products and all(x.compiled for x in products)
    assert bool(graphs.collectives(found)) == (replicas > 1)
    assert not any(x.compiled for x in graphs.collectives(found))
    # --noxla runs the same operations, and validation their forward half, on plain kernels.
    plain = [graphs.Operation(x.node, False) for x in found]
    assert not {str(x) for x in found + plain if not x.has_gpu_kernel()}


@pytest.mark.parametrize(
    ("backbone", "precision", "replicas", "changes"),
    [
        ("dinov2", "mixed_bfloat16", 2, {}),
        ("dinov2", "mixed_float16", 1, {"tuned_blocks": -1, "augment": True, "clip_norm": 1.0}),
        ("efficientnet", "mixed_bfloat16", 1, {"tuned_blocks": -1, "optimizer": "nadam"}),
        ("efficientnet", "mixed_float16", 2, {"tuned_blocks": -1, "optimizer": "sgd"}),
    ],
)
def test_photo_steps(home, backbone, precision, replicas, changes):
    changes = changes | {"backbone": str(home / backbone), "precision": precision}
    dataset = datasets.open_dataset(str(home / "data"), "yoga_pose")
    check(dataset, tiny.settings(home, batch_size=None, **changes), replicas)


@pytest.mark.parametrize(
    ("table", "replicas", "changes"),
    [
        ("prices", 1, {"precision": "mixed_bfloat16", "cross_validate": True}),
        ("bands", 2, {"precision": "mixed_float16", "dropout": 0.1}),
        ("bands", 1, {"model": "mlp", "precision": "float32", "class_weights": "balanced"}),
        ("prices", 1, {"model": "linear", "precision": "float32"}),
    ],
)
def test_table_steps(request, table, replicas, changes):
    check(request.getfixturevalue(table), TableSettings(**tables.SMALL | changes), replicas)


def test_a_missing_kernel_is_noticed():
    def lacking(layer, **options):
        function = tf.function(layer, **options).get_concrete_function(tf.zeros((1, 4, 4, 1)))
        outer = tf.function(lambda: function(tf.zeros((1, 4, 4, 1)))).get_concrete_function()
        return {x.node.op for x in graphs.operations(outer) if not x.has_gpu_kernel()}

    def warp(images):
        return keras.ops.image.affine_transform(images, tf.zeros((1, 8)))

    assert lacking(warp, jit_compile=True) == {"ImageProjectiveTransformV3"}
    assert not lacking(warp)
    assert lacking(lambda x: tf.sigmoid(tf.cast(x, tf.complex64))) == {"Sigmoid"}
