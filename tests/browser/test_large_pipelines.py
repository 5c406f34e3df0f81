"""A pyramid of 101 stages in Chromium, and the page that it is saved as."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("browser")


def scrolled(page):
    return page.locator(".ll-map > .ll-scroll").last.evaluate("pane => pane.scrollLeft")


def test_a_pyramid_is_scheduled_by_hand_and_its_report_opens_offline(lab, tmp_path):
    lab.python("from support.small_pipelines import pyramid")
    explorer, page = lab.show("pyramid(), [256, 256], history=History()"), lab.page
    stage, overview = lab.control("Stage"), explorer.locator(".ll-overview")
    explorer.evaluate("root => root.scrollIntoView()")
    expect(explorer.get_by_role("button", name="f_100: output")).to_be_in_viewport()
    lab.click(overview, position={"x": 2, "y": 10})
    assert scrolled(page) == 0
    lab.click(explorer.get_by_role("button", name="f_0: root"))
    lab.click(explorer.get_by_role("button", name="f_1: root"), modifiers=["Shift"])
    expect(explorer.locator(".ll-controls")).to_contain_text("Selected with it: f_1")
    lab.choose("Add a directive", "parallel")
    lab.enter("Call", "parallel(y)")
    lab.await_text("f_1.compute_root().parallel(y)")

    lab.enter("Find a stage", "f_90")
    expect(stage).to_have_attribute("data-shown", "f_90")
    expect(explorer.get_by_role("button", name="f_90: root")).to_be_in_viewport()
    lab.click(explorer.locator(".ll-definition summary"))
    lab.choose("Kind of x", "vector")
    lab.await_text("f_90.compute_root().vectorize")
    expect(
        explorer.locator(".ll-definition pre")
    ).to_be_visible()  # a fold that was opened stays so
    expect(explorer.locator(".ln-row:visible")).to_have_count(4)
    lab.press("Show the whole graph")
    expect(explorer.get_by_role("button", name="f_0: root")).to_be_in_viewport()
    expect(lab.tab("Compare").locator("ins:visible").first).to_be_in_viewport()

    order = lab.tab("Order")
    expect(order.locator("figcaption b").last).to_have_text("f_90")
    lab.choose("Cache", "cache of 8 lines")
    expect(order.locator("rect.ll-miss").first).to_be_visible()
    with page.expect_download() as figure:
        lab.press("Download this view as a figure")
    assert figure.value.suggested_filename == "f_100-order.svg"

    lab.press("Export")
    with page.expect_download() as report:
        lab.press("Report")
    report.value.save_as(tmp_path / "report.html")
    offline = page.context.browser.new_context(offline=True)
    saved, trouble = offline.new_page(), []
    saved.on("pageerror", lambda error: trouble.append(error))
    saved.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))
    saved.goto((tmp_path / "report.html").as_uri())
    saved.locator("#caches select").select_option("Time against the misses in L1")
    expect(saved.locator("#caches .trace:first-child .point")).to_have_count(3)
    saved.locator("#trials .trace:nth-child(2) .point").first.click(force=True, delay=100)
    expect(saved.locator("#trial-1 pre")).to_be_visible()
    saved.locator(".ll-overview").click(position={"x": 600, "y": 10})
    assert scrolled(saved) > 0 and not trouble
    offline.close()
