"""Log lines on standard error, as text in klog's layout or as JSON."""

import json
import logging
import time
from typing import Literal

DECISIONS = logging.INFO - 5
"""The level of one line per decision: -v 2 and above."""


def _verbosity(level: int) -> int:
    return 0 if level >= logging.INFO else 2 if level >= DECISIONS else 3


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        severity = "E" if record.levelno >= logging.ERROR else "W" if record.levelno >= logging.WARNING else "I"
        stamp = f"{time.strftime('%m%d %H:%M:%S', time.gmtime(record.created))}.{int(record.created % 1 * 1e6):06}"
        message = record.getMessage()
        if not message.isprintable():  # it quotes users' text, which must not forge a line or steer a terminal
            message = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in message)
        line = f"{severity}{stamp} {record.process:7} {record.filename}:{record.lineno}] {message}"
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "ts": round(record.created * 1000, 3),
            "level": "info" if record.levelno <= logging.INFO else record.levelname.lower(),
            "v": _verbosity(record.levelno),
            "caller": f"{record.filename}:{record.lineno}",
            "msg": record.getMessage(),
        }
        if record.exc_info:
            entry["err"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure_logging(style: Literal["text", "json"], verbosity: int) -> None:
    """Libraries stay at WARNING whatever the verbosity: their debug output can hold request headers."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if style == "json" else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("moorage").setLevel(logging.DEBUG if verbosity > 2 else DECISIONS if verbosity == 2 else "INFO")
