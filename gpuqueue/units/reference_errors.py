"""How an item fails on the python device, where plain Python would not, or would say it otherwise."""


class RaisedError(Exception):
    """A failure whose message holds its kind, as that of the unit's own raise or assert does."""


class LimitError(RaisedError):
    """The item has met a limit that plain Python lacks, so the unit's own handlers never see it."""


class StepLimitError(Exception):
    """The item has reached max_steps."""
