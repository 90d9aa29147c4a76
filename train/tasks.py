"""The tasks, by the kind of their datasets."""

from beam_jobs.dataset.manifest import Kind
from train.images.task import PhotoTask
from train.runs.task import Task
from train.tables.task import TableTask

TASKS: dict[Kind, Task] = {"images": PhotoTask(), "table": TableTask()}
