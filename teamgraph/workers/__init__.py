"""Work in the background: submitted threads, routines, webhooks and the move to PostgreSQL."""

from teamgraph.workers.routine import Routine
from teamgraph.workers.routines import Routines
from teamgraph.workers.store_copy import copy_store
from teamgraph.workers.webhook import Webhook
from teamgraph.workers.worker import Worker

__all__ = ["Routine", "Routines", "Webhook", "Worker", "copy_store"]
