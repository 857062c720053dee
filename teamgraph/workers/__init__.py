"""Work in the background: submitted threads, routines, and the move to PostgreSQL."""

from teamgraph.workers.routines import Routine, Routines
from teamgraph.workers.store_copy import copy_store
from teamgraph.workers.worker import Worker

__all__ = ["Routine", "Routines", "Worker", "copy_store"]
