"""Training, scoring, prediction and export. The commands call `fit` and `load`."""

from beam_jobs.common.errors import UserError
from train.fitting import fit
from train.model import Model, load

__all__ = ["Model", "UserError", "fit", "load"]
