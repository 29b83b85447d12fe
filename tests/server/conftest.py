import pytest

from tests.browser import Tab, browser, errors, hurry


@pytest.fixture(scope="module")
def driver():
    with browser() as driver:
        hurry(driver)
        yield driver


@pytest.fixture
def tab(driver):
    driver.get("about:blank")
    errors(driver)
    return Tab(driver)
