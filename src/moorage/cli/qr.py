"""Drawing a QR code in a terminal."""

from moorage.cli.terminal import Terminal

_BORDER = 3
_CELLS = {"00": "█", "01": "▀", "10": "▄", "11": " "}  # By upper and lower module; 1 is dark.


def show_qr(terminal: Terminal, modules: list[str]) -> None:
    """Two rows to a line. The light modules are the ink, so it also scans with no colours."""
    edge = ["0" * len(modules)] * _BORDER
    rows = ["0" * _BORDER + row + "0" * _BORDER for row in (*edge, *modules, *edge, edge[0])]
    for upper, lower in zip(rows[::2], rows[1::2], strict=False):
        cells = "".join(_CELLS[a + b] for a, b in zip(upper, lower, strict=True))
        terminal.line(cells, fg="bright_white", bg="black")
