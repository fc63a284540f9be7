"""An axis of seconds that grows with a running job."""

from __future__ import annotations

from collections import deque

from bokeh.models import Range1d

REMEMBERED_ENDS = 8


class TimeAxis:
    """Follows the job's end, unless the reader has zoomed in."""

    def __init__(self) -> None:
        self.range = Range1d(0, 1)
        self._job_key = ""
        # The browser's reset may cross a refresh on its way here, and so bring an earlier end.
        self._ends_s: deque[float] = deque(maxlen=REMEMBERED_ENDS)

    def show(self, job_key: str, end_s: float) -> None:
        is_zoomed = self.range.start != 0 or self.range.end not in self._ends_s
        if job_key != self._job_key or not is_zoomed:
            self.range.update(start=0, end=end_s)
        self.range.update(reset_start=0, reset_end=end_s)
        self._job_key = job_key
        self._ends_s.append(end_s)
