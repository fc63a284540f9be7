"""Calls of helpers that yield. A loop over one is its body, with the loop's in place of each yield."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import NoReturn

from gpuqueue.units.translate.builder import variables
from gpuqueue.units.translate.builder.builder import Builder, Frame, UnreachableError
from gpuqueue.units.translate.builder.values import Lazy, RefusalError, Value


@dataclass(frozen=True)
class Generator(Lazy):
    """A call that has not begun. Its elements come only in turn, so `count` and `at` refuse."""

    run: Callable[[], object] = field(kw_only=True)


def generator(name: str, run: Callable[[], object]) -> Generator:
    def refuse(*unused: object) -> NoReturn:
        raise misuse(name)

    return Generator(refuse, refuse, run=run)


def misuse(name: str) -> RefusalError:
    return RefusalError(
        f"{name} yields, so its call must follow yield from, or be what a loop or a comprehension runs over"
    )


@dataclass(frozen=True)
class Consumer:
    """A loop over a generator."""

    frame: Frame  # in which the loop stands
    assigned: Collection[str]  # the variables that it sets
    iteration: Callable[[Value], None]
    guards: int  # the try statements around it
    routine_depth: int


def loop_over(
    b: Builder, source: Generator, assigned: Collection[str], iteration: Callable[[Value], None]
) -> None:
    consumer = Consumer(b.frame, assigned, iteration, len(b.guards), b.routine_depth)
    depth = b.depth
    with b.inside(replace(b.frame, consumer=consumer)), suppress(UnreachableError):  # it may never end
        source.run()
    b.depth = depth


def consumer_of(frame: Frame) -> Consumer | None:
    """The loop that takes what `frame` yields. None where that goes to the result."""
    return next((caller.consumer for caller in reversed(frame.callers) if caller.consumer), None)


def hand_to(b: Builder, consumer: Consumer, value: Value) -> None:
    if len(b.guards) > consumer.guards or b.routine_depth > consumer.routine_depth:
        raise RefusalError(
            "a loop cannot run over a generator that yields within try, or calls itself; "
            "have it fill a list, and loop over that"
        )
    kept = b.keep_all(value)
    with b.inside(replace(consumer.frame, site=(*b.frame.site, b.node))):
        consumer.iteration(kept)


@contextmanager
def consumers_iteration(b: Builder, loop: Hashable) -> Iterator[None]:
    """Surrounds the body of a generator's loop, which also changes the variables of the loops over it."""
    site = b.frame.site
    consumer = consumer_of(b.frame) if b.frame.function.scope.yields else None
    with ExitStack() as iterations:
        while consumer:
            with b.inside(replace(consumer.frame, site=site)):
                iterations.enter_context(variables.iteration(b, loop, consumer.assigned))
            consumer = consumer_of(consumer.frame)
        yield
