from onlinesvc.analysis import charts
from onlinesvc.analysis.charts import Bars, Facts, Grid, Section
from tests.browser import browser, errors

NAMES = ["</script><b>x", '<a href="#">&amp;</a>', "%{y} $x$", "2024"]


def test_a_page_draws_offline_and_shows_names_as_text(tmp_path):
    parts = [
        NAMES[0],
        Facts({NAMES[0]: NAMES[1]}),
        Grid(NAMES, [NAMES]),
        charts.weights_over_time([1, 2], [[0.25] * 4] * 2, NAMES),
        Bars(NAMES[0], NAMES, [1, 2, 3, 4], NAMES),
    ]
    path = tmp_path / "page.html"
    path.write_text(charts.page(NAMES[0], [Section(NAMES[1], parts)]), encoding="utf-8")
    with browser() as driver:
        driver.get(path.as_uri())

        def texts(selector):
            found = driver.find_elements("css selector", selector)
            return [element.get_attribute("textContent") for element in found]

        assert driver.title == NAMES[0]
        assert texts("td") == texts(".legend button") == NAMES
        assert texts(".bars dt") == texts(".bars dd") == NAMES
        assert texts("main b, main a") == []
        assert driver.execute_script("return performance.getEntriesByType('resource')") == []
        assert errors(driver) == []
