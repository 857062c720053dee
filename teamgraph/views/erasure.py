"""Erasing a user, for the terminal and the web app, which may have a store and no team."""

from teamgraph.runs.erasure import Erased
from teamgraph.runs.erasure import erase as erase_user

__all__ = ["Erased", "erase_user"]
