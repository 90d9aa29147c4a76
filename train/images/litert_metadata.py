"""Puts a classifier's labels and TFLite metadata into its LiteRT file, as MediaPipe reads them.

The libraries that write metadata come only with MediaPipe itself. So the few tables needed are
built here, with their fields in the order of TFLite's metadata_schema.fbs.
"""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_IDENTIFIER = b"M001"
_TENSOR_AXIS_LABELS = 2
_FEATURE, _IMAGE = 1, 2  # The kinds of ContentProperties.
_RGB = 1


def add_metadata(path: Path, labels: Mapping[str, Sequence[str]]) -> None:
    """`labels` names the columns of each output. The file's outputs are put in its order."""
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils

    model: Any = flatbuffer_utils.read_model_from_bytearray(path.read_bytes())
    (signature,) = model.signatureDefs
    tensors = {output.name.decode(): output.tensorIndex for output in signature.outputs}
    model.subgraphs[signature.subgraphIndex].outputs = [tensors[name] for name in labels]
    entry = schema.MetadataT(name="TFLITE_METADATA", buffer=len(model.buffers))
    model.metadata = [*(model.metadata or ()), entry]
    model.buffers.append(schema.BufferT(data=_metadata(list(labels))))
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    # Label files are a zip archive at the file's end, which LiteRT itself passes over.
    with zipfile.ZipFile(path, "a") as archive:
        for name, lines in labels.items():
            text = "".join(f"{' '.join(line.splitlines())}\n" for line in lines)
            archive.writestr(zipfile.ZipInfo(f"{name}.txt"), text)


def _metadata(outputs: Sequence[str]) -> bytes:
    import flatbuffers

    builder = flatbuffers.Builder()

    def place(value: Any) -> int:
        """Writes text, a list as a vector, or a dict from field numbers to values as a table.

        A number in a table is an enum, of one byte.
        """
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, list):
            items = [place(item) for item in value]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        places = {field: place(own) for field, own in value.items() if not isinstance(own, int)}
        builder.StartObject(max(value, default=0) + 1)
        for field, own in value.items():
            if field in places:
                builder.PrependUOffsetTRelativeSlot(field, places[field], 0)
            else:
                builder.PrependInt8Slot(field, own, 0)
        return builder.EndObject()

    # TensorMetadata has a name (0), content (3) and associated files (6).
    pixels = {0: "pixels", 3: {0: _IMAGE, 1: {0: _RGB}}}
    heads = [
        {0: name, 3: {0: _FEATURE, 1: {}}, 6: [{0: f"{name}.txt", 2: _TENSOR_AXIS_LABELS}]}
        for name in outputs
    ]
    # ModelMetadata has a name (0), subgraphs (3) and the oldest parser that reads it (7).
    root = {0: "Photo classifier", 3: [{2: [pixels], 3: heads}], 7: "1.0.0"}
    builder.Finish(place(root), _IDENTIFIER)
    return bytes(builder.Output())
