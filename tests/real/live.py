"""`make test-live`: `teamgraph check --live` for each provider whose key is set."""

import subprocess
import sys

from teamgraph.models.default import DEFAULT_MODELS, available_models


def check(model):
    words = ["check", "trip-crew", "--live", "--model", model]
    return subprocess.run([sys.executable, "-m", "teamgraph", *words], check=False).returncode


def main(models):
    if not models:
        sys.exit(f"Set TEAMGRAPH_MODEL, or one or more of {', '.join(DEFAULT_MODELS)}.")
    failed = [model for model in models if check(model)]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")
    print(f"Passed: {', '.join(models)}")


if __name__ == "__main__":
    main(sys.argv[1:] or available_models())
