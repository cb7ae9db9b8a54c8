"""One self-contained HTML page about what was found in recordings."""

from jaxfd.report._digest import Digest
from jaxfd.report._page import Table, html, write

__all__ = ["Digest", "Table", "html", "write"]
