// Keeps each name in a table whole, and says where a table has columns out of sight.
// manual.css has the styles.

const LONG_CELL = 40; // characters
// A browser would break a line inside `--config-dir`, `BLEU-4` or `23.2 ± 0.5`, and CSS cannot forbid only that.
const NAME = /([\d.]+ ± [\d.]+|[!-~]*[-/?|!([{][!-~]*)/;

function keepNamesWhole(table) {
  const walker = document.createTreeWalker(table, NodeFilter.SHOW_TEXT), texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  const whole = name => Object.assign(document.createElement("span"), {className: "whole", textContent: name});
  for (const text of texts.filter(text => NAME.test(text.data))) {
    text.replaceWith(...text.data.split(NAME).map((part, n) => n % 2 ? whole(part) : part));
  }
  for (const cell of table.querySelectorAll("td")) cell.classList.toggle("long", cell.textContent.length > LONG_CELL);
}

function markHiddenColumns(box) {
  const sign = Object.assign(document.createElement("div"), {className: "scroll-sign"});
  sign.textContent = /\p{Script=Han}/u.test(document.querySelector("h1").textContent)
    ? "← 左右滑动查看其余各列 →" : "← scroll for more columns →";
  box.before(sign);
  const update = () => {
    const shown = box.getBoundingClientRect(), all = box.querySelector("table").getBoundingClientRect();
    const left = box.classList.toggle("more-left", all.left < shown.left - 1);
    const right = box.classList.toggle("more-right", all.right > shown.right + 1);
    sign.hidden = !left && !right;
  };
  box.addEventListener("scroll", update, {passive: true});
  new ResizeObserver(update).observe(box);
}

// By then the theme has put each table in a box that scrolls.
addEventListener("load", () => {
  for (const box of document.querySelectorAll(".md-typeset__scrollwrap")) {
    keepNamesWhole(box.querySelector("table"));
    markHiddenColumns(box);
  }
});
