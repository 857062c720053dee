"""From a file's bytes to its text: Word, Excel, PowerPoint, PDF, HTML and plain text."""

from teamgraph.tools.documents.document import Document, Unreadable
from teamgraph.tools.documents.reading import can_read, read_document

__all__ = ["Document", "Unreadable", "can_read", "read_document"]
