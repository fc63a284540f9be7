"""The pages that are open in browsers. They only read the model."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bokeh.document import Document

from gpuqueue.monitor.page import browser, panels
from gpuqueue.monitor.page.layout import Page
from gpuqueue.monitor.state.model import ClusterModel

REFRESH_MS = 1000
# The page is drawn on the scheduler's event loop. A large one refreshes less often, to leave that free.
LOOP_SHARE = 0.02
LONGEST_REST_S = 5.0


class LivePage:
    """Keeps one browser's page up to date. Its one input is `?job=KEY`, which chooses the job to show."""

    def __init__(self, document: Document, model: ClusterModel, clock: Callable[[], float]) -> None:
        self._document = document
        self._model = model
        self._clock = clock
        self._session: Any = document.session_context
        arguments = self._session.request.arguments if self._session else {}
        self._chosen_key = arguments.get("job", [b""])[0].decode(errors="replace")
        self._rest_until = 0.0
        self._has_seen_end = asyncio.Event()
        self._page = page = Page()
        page.show_cluster(model, clock(), self._chosen_key)
        page.root.stylesheets = [browser.navbar_in_flow()]
        page.notice.js_on_change("tags", browser.confirm_receipt(page.notice))
        page.notice.on_change("tags", self._take_receipt)
        document.add_root(page.root)
        document.js_on_event("document_ready", browser.patch_in_place(page.panels))
        document.js_on_event("connection_lost", browser.show_loss(page.notice, panels.lost_notice()))
        if hasattr(document, "config"):  # Bokeh 3.8 on. The next scheduler at this address is another cluster
            document.config.update(reconnect_session=False, notify_connection_status=False)
        self._refreshing = document.add_periodic_callback(self._refresh, REFRESH_MS)

    async def close(self, timeout_s: float) -> None:
        """Send the last state with a notice that the cluster has closed, and wait for it to arrive."""
        if self._session.session and self._session.session.connection_count:
            self._document.add_next_tick_callback(self._show_end)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_seen_end.wait(), timeout_s)

    def _refresh(self) -> None:
        if (now := self._clock()) >= self._rest_until:
            began_s = time.thread_time()
            self._page.show_cluster(self._model, now, self._chosen_key)
            self._rest_until = now + min((time.thread_time() - began_s) / LOOP_SHARE, LONGEST_REST_S)

    def _show_end(self) -> None:
        self._document.remove_periodic_callback(self._refreshing)
        self._page.show_cluster(self._model, self._clock(), self._chosen_key)
        self._page.notice.text = panels.closed_notice()
        self._page.notice.tags = ["closed"]

    def _take_receipt(self, attr: str, old: list[str], new: list[str]) -> None:
        if "seen" in new:
            self._has_seen_end.set()
