import pytest
import tensorflow as tf
from tensorflow.python.distribute import mirrored_strategy


@pytest.fixture
def as_on_gpus(monkeypatch):
    """Logical CPU devices pose as four GPUs, to our code and TensorFlow's. Gives their details.

    A process can have collectives over one number of devices only, so the tests use 1 or 2.
    """
    gpus = [tf.config.PhysicalDevice(f"/physical_device:GPU:{n}", "GPU") for n in range(4)]
    details = {"device_name": "NVIDIA L4", "compute_capability": (8, 9)}
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: gpus)
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *_: None)
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", lambda *_: None)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
    monkeypatch.setattr(mirrored_strategy, "_is_gpu_device", lambda _: True)
    one, mirrored = tf.distribute.OneDeviceStrategy, tf.distribute.MirroredStrategy

    def on_cpu(device):
        return device.replace("GPU", "CPU")

    monkeypatch.setattr(tf.distribute, "OneDeviceStrategy", lambda own: one(on_cpu(own)))
    monkeypatch.setattr(
        tf.distribute, "MirroredStrategy", lambda own: mirrored([*map(on_cpu, own)])
    )
    return details
