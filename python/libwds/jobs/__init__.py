"""Jobs, which write shards: new fields for a dataset, or all of it anew.

A job is a set of tasks, each of which is atomic, so running it again does only what is missing. The tasks run in this
process, are shared among the ranks of torchrun, mpirun or srun, or run on a Ray cluster. The bytes are the same.
"""

from ._jobs import JobReport, add_fields, reshard
from ._ray import Ray

__all__ = ["JobReport", "Ray", "add_fields", "reshard"]
