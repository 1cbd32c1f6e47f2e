"""A queue in which no owner waits for another's backlog."""

from __future__ import annotations

from collections import OrderedDict, deque
from typing import Generic, TypeVar

T = TypeVar("T")


class Turns(Generic[T]):
    """Each owner's items come in order, and the owners take turns."""

    def __init__(self) -> None:
        self._queues: OrderedDict[str, deque[T]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._queues)

    def add(self, owner: str, item: T) -> None:
        self._queues.setdefault(owner, deque()).append(item)

    def put_back(self, owner: str, item: T) -> None:
        self._queues.setdefault(owner, deque()).appendleft(item)
        self._queues.move_to_end(owner, last=False)

    def peek(self) -> T:
        return next(iter(self._queues.values()))[0]

    def pop(self) -> T:
        owner, queue = self._queues.popitem(last=False)
        item = queue.popleft()
        if queue:
            self._queues[owner] = queue
        return item
