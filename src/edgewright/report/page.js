"use strict";
// Whatever comes from the model is put into the page as text, never as markup.
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const listings = new Map();

function element(name, text, className) {
  const made = document.createElement(name);
  made.textContent = text ?? "";
  if (className) made.className = className;
  return made;
}

function tabs(buttons, panels) {
  const show = (chosen) => buttons.forEach((button, n) => {
    panels[n].hidden = n !== chosen;
    n === chosen ? button.setAttribute("aria-current", "true") : button.removeAttribute("aria-current");
  });
  buttons.forEach((button, n) => button.addEventListener("click", () => show(n)));
  show(0);
}

function assembly(functions, shared) {
  const listing = element("pre");
  const cycles = functions.flatMap(([, , spent]) => spent);
  const total = cycles.reduce((a, b) => a + b, 0), most = cycles.reduce((a, b) => Math.max(a, b), 1);
  const column = (value, width) => (value ? value.toLocaleString("en") : "").padStart(width);
  if (total) listing.append(`${"runs".padStart(11)}${"cycles".padStart(12)}  share`);
  for (const [name, runs, spent] of functions) {
    listing.append(element("b", `${name}:`));
    shared[name].forEach((text, n) => {
      const share = spent[n] ? `${(100 * spent[n] / total).toFixed(1)}%` : "";
      const line = element("div", total ? `${column(runs[n], 11)}${column(spent[n], 12)}${share.padStart(7)}  ${text}` : text);
      if (spent[n]) line.style.background = `rgb(var(--hot) / ${(0.4 * spent[n] / most).toFixed(2)})`;
      listing.append(line);
    });
  }
  if (!functions.length) listing.append("None of it ran on this input.");
  return listing;
}

function openSheet(target, number) {
  if (!listings.has(target)) listings.set(target, JSON.parse(document.getElementById(`listings${target}`).textContent));
  const shared = listings.get(target), own = shared.layers[number];
  const sheet = document.getElementById("sheet"), dialog = sheet.parentElement, nav = element("nav");
  const code = own.c.map((name) => shared.c[name]).join("\n\n");
  const panels = [element("pre", own.ir, "wraps"), element("pre", code), assembly(own.assembly, shared.assembly)];
  nav.append(...["IR", "C", "Assembly"].map((name) => element("button", name)));
  const written = document.querySelector(`.panel[data-target="${target}"] [data-sheet="${number}"]`);
  sheet.dataset.target = target;
  sheet.replaceChildren(written.cloneNode(true), nav, ...panels);
  tabs([...nav.children], panels);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

document.addEventListener("click", ({ target }) => {
  const layer = target.closest("[data-layer]");
  if (layer) openSheet(layer.closest("[data-target]").dataset.target, Number(layer.dataset.layer));
  else if (target.matches("dialog form button")) target.closest("dialog").close();
});

for (const table of all("table.layers")) {
  const rows = [...table.tBodies[0].rows];
  all("th", table).forEach((heading, column) => {
    heading.classList.toggle("name", Boolean(rows[0]?.cells[column].classList.contains("name")));
    heading.addEventListener("click", () => {
      const sign = (heading.dataset.sign = -(heading.dataset.sign ?? 1));
      const order = (a, b) => ("value" in a.dataset ? a.dataset.value - b.dataset.value : b.textContent.localeCompare(a.textContent));
      table.tBodies[0].append(...rows.sort((a, b) => sign * order(a.cells[column], b.cells[column])));
    });
  });
  table.closest("section").querySelector("input")?.addEventListener("input", ({ target }) => {
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(target.value.toLowerCase());
  });
}

if (document.querySelector("main > nav")) tabs(all("main > nav button"), all("main > .panel"));
