"""The operations of a traced training step, and whether a GPU has a kernel for each."""

import dataclasses
import functools

import tensorflow as tf
from tensorflow.python.framework import kernels

from train.engine import feed


@dataclasses.dataclass(frozen=True)
class Operation:
    node: tf.compat.v1.NodeDef
    compiled: bool  # By XLA.

    def has_gpu_kernel(self):
        devices = ("XLA_GPU_JIT",) if self.compiled else ("GPU", "DEFAULT")
        return any(
            kernel.device_type in devices and all(map(self._meets, kernel.constraint))
            for kernel in _kernels(self.node.op)
        )

    def _meets(self, constraint):
        own = self.node.attr[constraint.name]
        types = own.list.type if own.HasField("list") else [own.type]
        return set(types) <= set(constraint.allowed_values.list.type)

    def __str__(self):
        types = [tf.as_dtype(x.type).name for _, x in sorted(self.node.attr.items()) if x.type]
        return f"{self.node.op}({', '.join(types)}){' in XLA' * self.compiled}"


@functools.cache
def _kernels(op):
    return list(kernels.get_registered_kernels_for_op(op).kernel)


def traced_step(trainer, batches, batch_size, steps_per_call=1):
    shares = feed.replica_shares(
        trainer.strategy, batches, rows=batch_size, steps_per_call=steps_per_call
    )
    step = trainer._prepare(lambda: next(iter(batches))[0])
    arguments = next(iter(shares))[0], tf.constant(0), tf.constant(1)
    return tf.function(step, autograph=False).get_concrete_function(*arguments)


def operations(function):
    """Those of the functions that it calls too."""
    graph = function.graph.as_graph_def()
    library = {own.signature.name: own for own in graph.library.function}

    def below(nodes, compiled):
        for node in nodes:
            called = [x.func.name for x in node.attr.values() if x.HasField("func")]
            for own in map(library.__getitem__, called):
                yield from below(own.node_def, compiled or own.attr["_XlaMustCompile"].b)
            if not called and node.op != "Placeholder":
                yield Operation(node, compiled)

    return list(below(graph.node, False))


def collectives(operations):
    return [own for own in operations if own.node.op.startswith(("Collective", "Nccl"))]
