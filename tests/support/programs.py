"""Programs that some tests need, and that a fresh machine may lack."""

import os
import shutil

import pytest


def program(name, package):
    """Its path. Without it the test is left out and says so, except in CI, where it fails."""
    if found := shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"):
        return found
    reason = f"needs {name}: apt-get install {package}"
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
