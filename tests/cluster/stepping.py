"""Runs a writer one file operation at a time, so that it can be killed or frozen before each in turn."""

import io
import os
import threading

OPERATIONS = ("mkdir", "rmdir", "rename", "replace", "link", "unlink", "listdir", "scandir", "open", "fsync")
TO_THE_END = 10**6


class Killed(BaseException):
    """Raised by every file operation of a killed writer, so that its handlers can tidy nothing."""


class Writer(threading.Thread):
    """It stands still between calls of `advance`. `check` runs after each operation, in the caller."""

    def __init__(self, work, check=lambda: None):
        super().__init__(daemon=True)
        self.error = None
        self.has_ended = False
        self._work, self._check, self._is_killed = work, check, False
        self._may_go, self._has_paused = threading.Semaphore(0), threading.Semaphore(0)
        self.start()
        self._has_paused.acquire()

    def run(self):
        try:
            self._work()
        except BaseException as error:
            self.error = error
        self.has_ended = True
        self._has_paused.release()

    def pause(self):
        if not self._is_killed:
            self._has_paused.release()
            self._may_go.acquire()
        if self._is_killed:
            raise Killed

    def advance(self, operations=TO_THE_END):
        for _ in range(operations):
            if self.has_ended:
                break
            self._may_go.release()
            self._has_paused.acquire()
            self._check()
        return self

    def kill(self):
        self._is_killed = True
        self.advance()


def watch_operations(monkeypatch):
    def pausing(operation):
        def call(*arguments, **options):
            if isinstance(writer := threading.current_thread(), Writer):
                writer.pause()
            return operation(*arguments, **options)

        return call

    for module, name in [(io, "open"), *((os, name) for name in OPERATIONS)]:
        monkeypatch.setattr(module, name, pausing(getattr(module, name)))
    monkeypatch.setattr(os, "fsync", pausing(lambda _: None))  # no power is cut here, and it is slow


def interleavings(start_first, start_second, chance):
    """Stops the first writer before each operation in turn, and yields once a second has done its work.

    The first is killed, or wakes somewhere within the second's work, or wakes after it.
    """
    operations = 0
    while True:
        for head_start in (None, chance.randrange(1, 12), chance.randrange(12, 50), TO_THE_END):
            first = start_first().advance(operations)
            if first.has_ended:
                assert operations > 10 and first.error is None
                return
            if head_start is None:
                first.kill()
            second = start_second().advance(head_start or 0)
            first.advance()
            assert second.advance().error is None, (operations, head_start)
            yield
        operations += 1
