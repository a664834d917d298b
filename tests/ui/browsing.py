"""What a visitor does on the page."""

import base64
import io

from PIL import Image
from playwright.sync_api import expect

expect.set_options(timeout=60_000)

PHONE = {"width": 390, "height": 700}


def open_tab(page, address, kind="captioner"):
    page.goto(address)
    if kind != "captioner":
        page.get_by_role("tab").nth(1 if kind == "storyteller" else -1).click()
    expect(page.locator(f"#{kind} button.primary")).to_be_visible()
    return page


def upload(page, files):
    page.get_by_role("tabpanel").locator("input[type=file]").set_input_files(files)


def drop(page, *paths, on=".zone"):
    """As from a file manager."""
    expect(target := page.get_by_role("tabpanel").locator(on).first).to_be_visible()
    box, tools = target.bounding_box(), page.context.new_cdp_session(page)
    place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    data = {"items": [], "files": [*map(str, paths)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        tools.send("Input.dispatchDragEvent", {"type": kind, "data": data, **place})


def press(page):
    """The open tab's main button."""
    page.get_by_role("tabpanel").locator("button.primary").click()


def thumbnails(page):
    return page.get_by_role("tabpanel").locator(".picker li img")


def names_shown(page):
    return [each.get_attribute("alt") for each in thumbnails(page).all()]


def shows(image, photo):
    """Whether an element has the colour of a plain photo."""
    shown = Image.open(io.BytesIO(base64.b64decode(image.get_attribute("src").split(",")[1])))
    colours = shown.getpixel((9, 9)), Image.open(photo).getpixel((9, 9))
    return all(abs(one - other) < 4 for one, other in zip(*colours, strict=True))
