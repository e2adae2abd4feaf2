"use strict";
// The two panes draw only the rows in view, so a kernel of any length opens at once.

const ROW_PX = 20, BAR_PX = 42, SPARE_ROWS = 8;
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const sum = stalls => stalls.reduce((total, [, share]) => total + share, 0);
const percent = share => `${(100 * share).toFixed(1)}%`;
const hex = address => address.toString(16).padStart(4, "0");

const source = data.source.map(([line, text]) => ({ line, text, own: [], reasons: new Map() }));
const sass = data.sass.map(([address, text, at, runs, stalls, unit, bank, live, marks]) => (
  { address, text, at, runs, stalls, unit, bank, live, marks, share: sum(stalls) }
));
sass.forEach(({ at, stalls }, index) => {
  if (at < 0) return;
  const { own, reasons } = source[at];
  own.push(index);
  for (const [reason, share] of stalls) reasons.set(reason, (reasons.get(reason) ?? 0) + share);
});
for (const row of source) {
  row.stalls = [...row.reasons];
  row.share = sum(row.stalls);
}
const hottest = indices => indices.reduce((a, b) => (sass[b].share > sass[a].share ? b : a));
let chosen = { line: -1, instruction: -1 };

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}
const cell = (className, text) => element("span", className, text);

function shareCell({ stalls, share }, largest) {
  const bars = stalls.map(([reason, part]) => {
    const bar = element("i", data.reasons[reason]);
    bar.style.width = `${(BAR_PX * part) / largest}px`;
    return bar;
  });
  return element("span", "share", cell("", share ? percent(share) : ""), ...bars);
}

function pane(id, rows, drawRow, choose, current) {
  const box = byId(id), list = box.querySelector(".rows");
  const largest = rows.reduce((most, row) => Math.max(most, row.share), 0);
  list.style.height = `${rows.length * ROW_PX}px`;
  function draw() {
    const first = Math.max(Math.floor(box.scrollTop / ROW_PX) - SPARE_ROWS, 0);
    const count = Math.ceil(box.offsetHeight / ROW_PX) + 2 * SPARE_ROWS;
    list.replaceChildren(...rows.slice(first, first + count).map((row, offset) => {
      const index = first + offset, made = drawRow(row, shareCell(row, largest));
      made.classList.toggle("chosen", index === current());
      made.style.top = `${index * ROW_PX}px`;
      made.addEventListener("click", () => choose(index));
      return made;
    }));
  }
  box.addEventListener("scroll", draw);
  new ResizeObserver(draw).observe(box);
  box.addEventListener("keydown", event => {
    const next = current() + { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!rows[next]) return;
    event.preventDefault();
    choose(next);
  });
  return function reveal() {
    const top = current() * ROW_PX;
    const inView = top >= box.scrollTop && top + 2 * ROW_PX <= box.scrollTop + box.clientHeight;
    if (top >= 0 && !inView) box.scrollTop = top - 10 * ROW_PX;
    draw();
  };
}

const revealSource = pane("source", source, ({ line, text }, share) => (
  line === null
    ? element("div", "row file", cell("mark", ""), cell("text", text))
    : element("div", "row", cell("n", line), share, cell("text", text))
), chooseLine, () => chosen.line);

const revealSass = pane("sass", sass, (row, share) => element(
  "div", row.at >= 0 && row.at === chosen.line ? "row related" : "row",
  cell("n", hex(row.address)), share, cell("n", row.runs), cell("unit", row.unit),
  cell("small", row.bank || ""), cell("small", row.live), cell("mark", row.marks),
  cell("text", row.text),
), chooseInstruction, () => chosen.instruction);

function show(line, instruction, name, { stalls, share }) {
  chosen = { line, instruction };
  const parts = [...stalls].sort((a, b) => b[1] - a[1]).filter(([, part]) => part >= share / 200)
    .map(([reason, part]) => `${data.reasons[reason].replaceAll("_", " ")} ${percent(part / share)}`);
  byId("detail").textContent =
    share ? `${name}: ${percent(share)} of warp time, spent on ${parts.join(", ")}` : `${name}: no warp time`;
  revealSource();
  revealSass();
}

function chooseLine(index) {
  const row = source[index], name = row.line === null ? row.text : `Line ${row.line}`;
  show(index, row.own.length ? hottest(row.own) : -1, name, row);
}

function chooseInstruction(index) {
  show(sass[index].at, index, `Instruction ${hex(sass[index].address)}`, sass[index]);
}

for (const link of document.querySelectorAll("[data-instruction]")) {
  link.addEventListener("click", () => {
    chooseInstruction(Number(link.dataset.instruction));
    byId("code").scrollIntoView();
  });
}

function zoom() {
  const factor = 2 ** byId("zoom").value, count = 8 * factor, ticks = byId("ticks");
  const box = byId("zoomed").parentElement, start = box.scrollLeft / box.scrollWidth;
  byId("zoomed").style.width = `${100 * factor}%`;
  ticks.replaceChildren(...Array.from({ length: count }, (_, tick) => (
    cell("", Math.round((tick * ticks.dataset.cycles) / count).toLocaleString("en"))
  )));
  box.scrollLeft = start * box.scrollWidth;
}
byId("zoom").addEventListener("input", zoom);
zoom();
chooseInstruction(hottest([...sass.keys()]));
