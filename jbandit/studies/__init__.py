"""Many runs of several policies, on the host: planned, played, gathered and kept."""

from jbandit.studies.calls import run, sweep
from jbandit.studies.merging import merge

__all__ = ["merge", "run", "sweep"]
