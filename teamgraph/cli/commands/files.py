"""`files`: list and save a thread's files."""

import click

from teamgraph.cli import options as shared
from teamgraph.cli.options import Options, command
from teamgraph.cli.output import note, print_json, print_result, print_table
from teamgraph.cli.saved_files import save_files
from teamgraph.cli.stores import find_thread, scope
from teamgraph.errors import InvalidInput, suggest
from teamgraph.state.stored_files import StoredFile, size_in_words

_ID_CHARACTERS = 8


@command(
    *shared.FIND_OPTIONS,
    shared.JSON,
    examples="""
        files ticket-4
        files ticket-4 chart.png --save .
    """,
)
@click.argument("thread")
@click.argument("names", nargs=-1)
@click.option("--save", metavar="FOLDER", help="Write them there. No file is replaced.")
def files(options: Options, thread: str, names: tuple[str, ...], save: str | None) -> None:
    """List or save the files that were attached to a thread, or that its tools made.

    NAMES chooses some, by name or by id. Of several files with one name, it takes the latest.
    """
    chosen = find_thread(scope(options)[0], thread).files
    if names:
        chosen = [_file_named(name, chosen) for name in names]
    if save is not None:
        paths = [*map(str, save_files(chosen, save))]
        print_result("\n".join(paths), paths, as_json=options.json)
    elif options.json:
        print_json([file.to_dict() for file in chosen])
    elif chosen:
        print_table(["ID", "SIZE", "KIND", "NAME"], map(_row, chosen))
    else:
        note("The thread has no files.")


def _file_named(name: str, files: list[StoredFile]) -> StoredFile:
    for file in reversed(files):
        if name in (file.name, file.id, file.id[:_ID_CHARACTERS]):
            return file
    known = [file.name for file in files]
    raise InvalidInput(f"The thread has no file {name!r}. {suggest(name, known)}")


def _row(file: StoredFile) -> list[str]:
    size = "a URL" if file.url and not file.size else size_in_words(file.size)
    return [file.id[:_ID_CHARACTERS], size, file.media_type, file.name]
