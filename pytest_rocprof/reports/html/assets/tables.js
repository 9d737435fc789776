// Sorting, filtering, opening and linking the rows of the tables.

function sortBy(heading) {
  const table = heading.closest("table");
  const column = heading.cellIndex;
  const numeric = heading.classList.contains("number");
  const previous = heading.getAttribute("aria-sort");
  const descending = previous ? previous === "ascending" : numeric;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const keyed = [...table.tBodies].map((body) => {
    const cell = body.rows[0].cells[column];
    // The page lists verdicts worst first, so that order is theirs.
    const key = cell.querySelector(".badge") ? body.dataset.index : numeric ? cell.dataset.key : cell.textContent;
    return { body, key };
  });
  const order = numeric ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
  const known = keyed.filter(({ key }) => key !== undefined);
  known.sort((a, b) => order(a.key, b.key) * (descending ? -1 : 1));
  table.append(...[...known, ...keyed.filter(({ key }) => key === undefined)].map(({ body }) => body));
}

let searchable;
async function searchText(body) {
  const { about, rows } = await panelOf(body);
  const inner = rows.map((row) => row.panel.about || row.line[0]);
  return [body.rows[0].cells[0].textContent, about, ...inner].join("\n").toLowerCase();
}

async function applyFilter() {
  const bodies = [...document.querySelectorAll("#tests > tbody")];
  const filter = document.getElementById("filter");
  if (filter.value) searchable ??= Promise.all(bodies.map(async (body) => (body.searched = await searchText(body))));
  await searchable;
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const tones = [...document.querySelectorAll('.chip[aria-pressed="true"]')].map((chip) => chip.dataset.tone);
  for (const body of bodies) {
    const wanted = !tones.length || tones.includes(body.dataset.tone);
    body.hidden = !(wanted && words.every((word) => body.searched.includes(word)));
  }
  const shown = bodies.filter((body) => !body.hidden).length;
  document.getElementById("shown").textContent = shown < bodies.length ? `${shown} of ${bodies.length} rows match.` : "";
}

function factsTable([header, ...body]) {
  const compared = header[1] === "before";
  return element("table", { class: "facts" },
    element("tr", {}, header.map((text) => element("th", { scope: "col" }, text))),
    body.map(([name, ...cells]) => element("tr", { class: compared && cells[0] !== cells[1] ? "differs" : "" },
      element("th", { scope: "row" }, name), cells.map((text) => element("td", {}, text)))));
}

function panelRow(panel, columns) {
  const figures = Object.keys(charts).filter((name) => panel[name]).map((name) => charts[name](panel[name]));
  const shelf = [...figures, ...(panel.tables ?? []).map(factsTable)];
  const parts = [
    panel.about && element("code", { class: "about" }, panel.about),
    panel.remarks?.length && element("ul", {}, panel.remarks.map((text) => element("li", {}, text))),
    shelf.length && element("div", { class: "shelf" }, shelf),
    ...(panel.commands ?? []).map(([purpose, command]) =>
      element("p", { class: "command" }, element("span", {}, purpose), element("code", {}, command))),
  ].filter(Boolean);
  return parts.length ? element("tr", { class: "panel" }, element("td", { colspan: columns }, parts)) : null;
}

// The fields are those of page.Line, and the markup that of the `row` macro.
function innerRow({ line: [name, note, cells, badge, graphic], panel }) {
  const small = (text) => text && element("small", {}, text);
  const style = graphic && Object.entries(graphic[1]).map(([key, position]) => `--${key}:${position}%`).join(";");
  const row = element("tr", { class: "inner" },
    element("th", { scope: "row", class: "name" },
      element("button", { type: "button", class: "toggle", "aria-expanded": "false" }, name), small(note)),
    badge && element("td", {}, element("span", { class: `badge ${badge[0]}` },
      element("span", { "aria-hidden": "true" }, badge[1]), ` ${badge[2]}`)),
    cells.map(([text, second]) => element("td", { class: "number" }, text, small(second))),
    element("td", { class: "graphic" },
      graphic && element("div", { class: graphic[0], style }, element("i", {}), element("b", {}))));
  row.panel = panel;
  return row;
}

async function setOpen(row, open) {
  const toggle = row.querySelector(".toggle");
  const test = await panelOf(row.parentNode);
  if (toggle.getAttribute("aria-expanded") === String(open)) return;
  toggle.setAttribute("aria-expanded", open);
  if (row.panel) {
    if (open) row.after(panelRow(row.panel, row.cells.length) ?? "");
    else if (row.nextElementSibling?.classList.contains("panel")) row.nextElementSibling.remove();
  } else if (open) {
    const inner = test.rows.map(innerRow);
    row.after(panelRow(test, row.cells.length) ?? "", ...inner);
    for (const each of inner) each.dispatchEvent(new Event("rowadded", { bubbles: true }));
    for (const [index, { open }] of test.rows.entries()) if (open) await setOpen(inner[index], true);
  } else {
    row.parentNode.replaceChildren(row);
    toggle.focus();
  }
}

async function followLink() {
  const body = document.getElementById(location.hash.slice(1));
  if (!body?.dataset.index) return;
  await setOpen(body.rows[0], true);
  body.hidden = false;
  body.querySelector(".toggle").focus({ preventScroll: true });
  body.scrollIntoView();
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button, a");
  if (button?.matches(".toggle")) setOpen(button.closest("tr"), button.getAttribute("aria-expanded") === "false");
  else if (button?.matches("thead button")) sortBy(button.parentNode);
  else if (button?.matches("a") && button.hash === location.hash) followLink();
  else if (button?.matches(".chip")) {
    button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") === "false");
    applyFilter();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "/") {
    document.getElementById("filter")?.focus();
    event.preventDefault();
  } else if (step && event.target.matches(".toggle")) {
    const toggles = [...document.querySelectorAll("tbody:not([hidden]) .toggle")];
    toggles[toggles.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  }
});

document.getElementById("filter")?.addEventListener("input", applyFilter);
addEventListener("hashchange", followLink);
addEventListener("DOMContentLoaded", () => {
  const tests = document.querySelectorAll("#tests > tbody");
  if (tests.length === 1) setOpen(tests[0].rows[0], true);
  followLink();
});
