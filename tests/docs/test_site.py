"""The built manual, as a browser shows it from disk. The `page` fixture allows no network."""

import pytest
from helpers import PROJECT, clipped, run_python

pytestmark = pytest.mark.slow

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
SPLIT_NAMES = """cells => cells.flatMap(cell => {
    const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), split = [];
    while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/[!-~]+/g)) {
        const range = new Range();
        range.setStart(walker.currentNode, word.index);
        range.setEnd(walker.currentNode, word.index + word[0].length);
        const lines = new Set([...range.getClientRects()].map(line => line.top));
        if (lines.size > 1) split.push(word[0]);
    }
    return split;
})"""
SIGNS_ARE_RIGHT = """() => [...document.querySelectorAll(".md-typeset__scrollwrap")].every(box =>
    box.previousElementSibling.matches(".scroll-sign:not([hidden])")
    == box.querySelector("table").getBoundingClientRect().right
    > box.getBoundingClientRect().right + 1)"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("我的 site")
    built = run_python("-m", "mkdocs", "build", "--site-dir", folder)
    assert built.returncode == 0, built.stderr
    return folder


def test_every_link_leads_somewhere_and_every_table_can_be_read(page, site):
    files, errors = {file.as_uri() for file in site.rglob("*.*")}, []
    page.on("pageerror", lambda error: errors.append(error))
    for source in sorted(PROJECT.glob("docs/*.md")):
        page.set_viewport_size(DESKTOP)
        page.goto((site / f"{source.stem}.html").as_uri())
        links = page.locator("a[href]").evaluate_all("all => all.map(link => link.href)")
        assert {link.partition("#")[0] for link in links if link.startswith("file:")} <= files
        assert clipped(page, ".md-typeset__scrollwrap") == [], source
        for size in (DESKTOP, PHONE):
            page.set_viewport_size(size)
            page.wait_for_function(SIGNS_ARE_RIGHT)
            assert page.locator("th, td").evaluate_all(SPLIT_NAMES) == [], source
            assert clipped(page, "html, .md-typeset__table table") == [], source
    assert errors == []


def test_a_wide_table_fades_on_the_side_where_it_goes_on(page, site):
    page.set_viewport_size(PHONE)
    page.goto((site / "results.html").as_uri())
    box = page.locator(".more-right:not(.more-left)").first.element_handle()
    box.evaluate("box => box.scrollLeft = box.scrollWidth")
    page.wait_for_function("box => box.matches('.more-left:not(.more-right)')", arg=box)
    assert "linear-gradient" in box.evaluate("box => getComputedStyle(box).maskImage")


@pytest.mark.parametrize(
    ("query", "found"),
    [("ballot", "scores.html"), ("vba_layers", "transformer.html"), ("数据集", "index.zh.html")],
)
def test_search_leads_to_the_page(page, site, query, found):
    page.goto((site / "index.html").as_uri())
    page.get_by_role("textbox", name="Search").press_sequentially(query)
    page.locator(f".md-search-result__link[href*='/{found}']").first.click()
    page.wait_for_url(f"**/{found}*")


def test_on_a_phone_the_magnifier_searches_and_the_page_scrolls_again(page, site):
    page.set_viewport_size(PHONE)
    page.goto((site / "index.html").as_uri())
    page.locator(".md-header__button[for=__search]").click()
    page.get_by_role("textbox", name="Search").press_sequentially("ballot")
    page.locator(".md-search-result__link").first.wait_for()
    page.locator(".md-search__icon[for=__search]").click()
    page.locator("body:not([data-md-scrolllock])").wait_for()
    page.mouse.move(200, 400)
    page.mouse.wheel(0, 300)
    page.wait_for_function("scrollY > 0")
