"""The program that `process.py` starts. It reads files until its input ends."""

import faulthandler
import json
import pickle
import sys

from teamgraph.tools.documents.document import (
    MAX_CHARACTERS,
    MAX_MEMORY,
    MAX_SECONDS,
    Document,
    Refusal,
)


def main() -> None:
    _limit_memory()
    replies, sys.stdout = sys.stdout, sys.stderr  # a library may print
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        reader, data, url = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(MAX_SECONDS, exit=True)  # also inside native code
        try:
            document = _read(reader, data, url)
            reply = json.dumps({"parts": document.parts, "left_out": document.left_out})
        except Refusal as refusal:
            reply = json.dumps({"refusal": str(refusal)})
        except MemoryError:
            sys.exit(3)
        faulthandler.cancel_dump_traceback_later()
        print(reply, file=replies, flush=True)


def _limit_memory() -> None:
    if sys.platform == "linux":
        import resource

        given, most = resource.getrlimit(resource.RLIMIT_DATA)
        if given == resource.RLIM_INFINITY or given > MAX_MEMORY:
            resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, most))


def _read(reader: str, data: bytes, url: str) -> Document:
    if reader == "html":
        from teamgraph.tools.documents.html import read_html

        document = read_html(data.decode(), url)
    elif reader == "pdf":
        from teamgraph.tools.documents.pdf import read_pdf

        document = read_pdf(data)
    else:
        from teamgraph.tools.documents.office import read_office

        document = read_office(data)
    if sum(len(part.text) for part in document.parts) > MAX_CHARACTERS:
        raise Refusal(f"it has more than the limit of {MAX_CHARACTERS:,} characters")
    return document


if __name__ == "__main__":
    main()
