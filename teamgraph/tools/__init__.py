"""Ready-made tools, MCP servers as tools, and resources that a thread's members share."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
