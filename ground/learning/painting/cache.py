"""A cache whose keys need not determine how a value is computed, unlike those of `functools.lru_cache`."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class LruCache(Generic[Key, Value]):
    def __init__(self, max_entry_count: int) -> None:
        self._max_entry_count = max_entry_count
        self._values: dict[Key, Value] = {}  # the least recently used is first

    def get_or_compute(self, key: Key, compute_value: Callable[[], Value]) -> Value:
        value = self._values.pop(key) if key in self._values else compute_value()
        self._values[key] = value
        if len(self._values) > self._max_entry_count:
            del self._values[next(iter(self._values))]
        return value
