"""A heap of queue entries that are removed by going stale."""

import heapq
from typing import Any

from moorage.engine.entry import Entry


class EntryHeap:
    def __init__(self) -> None:
        self._items: list[tuple[Any, int, int, Entry]] = []
        self._compact_at = 64

    def push(self, key: Any, entry: Entry) -> None:
        if len(self._items) > self._compact_at:  # a standby pushes for days and never pops
            self._items = [item for item in self._items if item[2] == item[3].ticket]
            heapq.heapify(self._items)
            self._compact_at = 64 + 2 * len(self._items)
        heapq.heappush(self._items, (key, entry.order, entry.ticket, entry))

    def peek(self) -> Entry | None:
        items = self._items
        while items and items[0][2] != items[0][3].ticket:
            heapq.heappop(items)
        return items[0][3] if items else None
