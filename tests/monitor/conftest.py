import pytest

from tests.monitor.browser import start_chromium


@pytest.fixture(scope="session")
def browser():
    chromium = start_chromium()
    yield chromium
    chromium.quit()
