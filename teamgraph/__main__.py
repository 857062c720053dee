"""`python -m teamgraph` is the `teamgraph` command."""

from teamgraph.cli import main

main()
