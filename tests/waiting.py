import time


def wait_until(condition, timeout_s, poll_s):
    """The first true value of `condition`."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "the condition never held"
        time.sleep(poll_s)
    return value
