"""Which devices train, and in what precision."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from beam_jobs.common.errors import UserError
from beam_jobs.common.threads import cores

_with_collectives: list[tf.distribute.Strategy] = []


def create_strategy(replicas: int | None = None) -> tf.distribute.Strategy:
    """Mirrors over every visible GPU, else the CPU, and over the machines in TF_CONFIG if set.

    `replicas` takes only that many GPUs or, with none, makes that many logical CPU devices.
    Call it before any other TensorFlow work, which fixes the devices.
    """
    if gpus := tf.config.get_visible_devices("GPU"):
        if replicas and replicas > len(gpus):
            raise UserError(f"--replicas={replicas}, but only {len(gpus)} GPUs are visible.")
        gpus = gpus[:replicas]
        with contextlib.suppress(RuntimeError):  # TensorFlow is at work, and keeps its settings.
            tf.config.set_visible_devices(gpus, "GPU")
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
        devices = [f"GPU:{index}" for index in range(len(gpus))]
    else:
        devices = [f"CPU:{index}" for index in range(replicas or 1)]
        cpu = tf.config.list_physical_devices("CPU")[0]
        if len(devices) > len(tf.config.get_logical_device_configuration(cpu) or [cpu]):
            logical = [tf.config.LogicalDeviceConfiguration() for _ in devices]
            try:
                tf.config.set_logical_device_configuration(cpu, logical)
            except RuntimeError as error:
                raise _needs_new_process(len(devices)) from error

    if os.environ.get("TF_CONFIG"):
        if not gpus and len(devices) > 1:
            raise UserError("With TF_CONFIG and no GPU a worker is one replica. Drop --replicas.")
        # Left to choose, TensorFlow takes its own ring even for GPUs.
        kinds = tf.distribute.experimental.CommunicationImplementation
        options = tf.distribute.experimental.CommunicationOptions(
            implementation=kinds.NCCL if gpus else kinds.RING
        )
        return _only_one(
            len(devices),
            lambda: tf.distribute.MultiWorkerMirroredStrategy(communication_options=options),
        )
    if len(devices) == 1:  # Mirrored, even one GPU would run collectives, and inside XLA.
        return tf.distribute.OneDeviceStrategy(devices[0])
    if gpus:
        return _only_one(len(devices), lambda: tf.distribute.MirroredStrategy(devices))
    # CPU devices share their memory, so a plain sum beats a collective ring.
    return tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice())


def _only_one(
    replicas: int, create: Callable[[], tf.distribute.Strategy]
) -> tf.distribute.Strategy:
    """Each strategy numbers its collectives from the start, so those of a second would clash."""
    if not _with_collectives:
        _with_collectives.append(create())
    if local_replicas(_with_collectives[0]) != replicas:
        raise _needs_new_process(replicas)
    return _with_collectives[0]


def _needs_new_process(replicas: int) -> UserError:
    return UserError(
        f"TensorFlow has fixed its devices, so {replicas} replicas need a new process."
    )


def local_replicas(strategy: tf.distribute.Strategy) -> int:
    # The default strategy has one replica, but lists no devices.
    return len(strategy.extended.worker_devices) if strategy.num_replicas_in_sync > 1 else 1


def worker_place(strategy: tf.distribute.Strategy) -> tuple[int, int]:
    """This process's index among the workers (the chief is 0), and their number."""
    workers = strategy.num_replicas_in_sync // local_replicas(strategy)
    if workers == 1:
        return 0, 1
    cluster = strategy.cluster_resolver
    after_chief = cluster.task_type == "worker" and "chief" in cluster.cluster_spec().jobs
    return cluster.task_id + after_chief, workers


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def describe(strategy: tf.distribute.Strategy) -> str:
    """Such as "4 GPUs (NVIDIA L4) on each of 2 machines"."""
    count, workers = local_replicas(strategy), worker_place(strategy)[1]
    if gpus := tf.config.get_visible_devices("GPU")[:count]:
        details = map(tf.config.experimental.get_device_details, gpus)
        names = sorted({detail.get("device_name", "unnamed") for detail in details})
        own = f"{count} GPU{'s' * (count > 1)} ({', '.join(names)})"
    else:
        own = "the CPU" if count == 1 else f"{count} logical CPU devices"
        own += f" ({cores()} core{'s' * (cores() > 1)})"
    return own if workers == 1 else f"{own} on each of {workers} machines"


def fastest_policy() -> str:
    """The Keras dtype policy in which these devices multiply large matrices fastest."""
    if gpus := tf.config.get_visible_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        oldest = min(detail.get("compute_capability", (0, 0)) for detail in details)
        if oldest >= (8, 0):
            return "mixed_bfloat16"
        return "mixed_float16" if oldest >= (7, 0) else "float32"
    # Without the instructions, or without oneDNN to use them, bfloat16 is emulated and slower.
    # On Linux, TensorFlow turns oneDNN on for such a CPU unless it is told not to.
    cpus = Path("/proc/cpuinfo")
    native = cpus.exists() and "avx512_bf16" in cpus.read_text()
    uses_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "").lower() not in ("0", "false")
    limit = os.environ.get("ONEDNN_MAX_CPU_ISA", "DEFAULT").upper()
    is_allowed = limit.endswith(("BF16", "FP16", "AMX", "ALL", "DEFAULT"))
    return "mixed_bfloat16" if native and uses_onednn and is_allowed else "float32"
