"""Removing threads, for the terminal and the web app, which may have a store and no team."""

from teamgraph.runs.erasure import Erased
from teamgraph.runs.erasure import delete as delete_threads
from teamgraph.runs.erasure import erase as erase_user
from teamgraph.runs.erasure import prune as prune_threads

__all__ = ["Erased", "delete_threads", "erase_user", "prune_threads"]
