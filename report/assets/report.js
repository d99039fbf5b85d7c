"use strict";
// Sorting, searching, saving and the clone look-up. Data reach the page through textContent only.

const FEW_ROWS = 3, LONG_TEXT = 40, MOST_SUGGESTIONS = 20, MOST_IN_VIEW = 1000, WIDE_COLUMNS = 9, MOST_CHROMOSOMES = 50;
const collator = new Intl.Collator("en", { numeric: true });
const grouped = (number) => number.toLocaleString("en-US");

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const button = (text, onclick) => element("button", { type: "button", onclick }, text);

// The same rule as `show` in listings.py.
function show(value) {
  if (value === null || typeof value === "string") return value ?? "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  const size = Math.abs(value);
  if (size >= 100 || Number.isInteger(value)) return grouped(Math.round(value));
  return size < 0.001 ? value.toExponential(1) : String(Number(value.toPrecision(3)));
}

// Empty cells go last in either direction.
function compare(a, b, direction) {
  if (a === null || b === null) return (a === null) - (b === null);
  return direction * (typeof a === "string" || typeof b === "string" ? collator.compare(a, b) : a - b);
}

// A spreadsheet would run text that starts like a formula.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${(/^[=+\-@\t\r]/.test(value) ? "'" + value : value).replaceAll('"', '""')}"`;
}

class TableView {
  constructor(holder, data, rows) {
    Object.assign(this, { holder, data, rows, matching: rows, first: 0, inView: data.shown, query: "" });
    this.body = element("tbody");
    this.headers = data.headings.map((heading, column) =>
      element("th", { scope: "col", className: data.numeric[column] ? "number" : "" },
        button(heading, () => this.sort(column))));
    const table = element("table", {}, element("thead", {}, element("tr", {}, ...this.headers)), this.body);
    holder.querySelector(".scroll").replaceChildren(table);
    holder.querySelector(".scroll").before(this.tools());
    holder.classList.toggle("wide", data.names.length > WIDE_COLUMNS);
    this.draw();
  }

  tools() {
    const search = element("input", { type: "search", placeholder: "Search", ariaLabel: "Search this table" });
    search.oninput = () => { this.query = search.value.trim().toLowerCase(); this.filter(); };
    const turn = (pages) => () => { this.first = Math.max(0, this.first + pages * this.inView); this.draw(); };
    this.status = element("output");
    this.previous = button("Previous", turn(-1));
    this.next = button("Next", turn(1));
    this.more = button("Show more", () => { this.inView = Math.min(5 * this.inView, MOST_IN_VIEW); this.draw(); });
    const paging = this.rows.length > this.inView ? [this.previous, this.next, this.more] : [];
    const searching = this.rows.length > FEW_ROWS ? [search] : [];
    return element("div", { className: "tools" },
      ...searching, this.status, ...paging, button("Download CSV", () => this.download()));
  }

  sort(column) {
    const direction = this.headers[column].ariaSort === "ascending" ? -1 : 1;
    this.headers.forEach((header) => header.removeAttribute("aria-sort"));
    this.headers[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    const values = this.data.columns[column];
    this.rows = [...this.rows].sort((a, b) => compare(values[a], values[b], direction));
    this.filter();
  }

  filter() {
    const words = this.query.split(/\s+/).filter(Boolean);
    const text = (row) => (this.data.text[row] ??= this.data.columns
      .map((values) => `${show(values[row])}\n${values[row] ?? ""}`).join("\n").toLowerCase());
    this.matching = this.rows.filter((row) => words.every((word) => text(row).includes(word)));
    this.first = 0;
    this.draw();
  }

  cell(row, column) {
    const text = show(this.data.columns[column][row]);
    const className = this.data.numeric[column] ? "number" : text.length > LONG_TEXT ? "long" : "";
    const isClone = text && this.data.clones.includes(column);
    return element("td", { className }, isClone ? button(text, () => lookUp(text)) : text);
  }

  draw() {
    const rows = this.matching.slice(this.first, this.first + this.inView), count = this.matching.length;
    this.body.replaceChildren(...rows.map((row) =>
      element("tr", {}, ...this.data.names.map((_, column) => this.cell(row, column)))));
    this.status.value = rows.length < count
      ? `Rows ${grouped(this.first + 1)} to ${grouped(this.first + rows.length)} of ${grouped(count)}`
      : `${count ? grouped(count) : "No"} row${count === 1 ? "" : "s"}`;
    this.previous.disabled = this.first === 0;
    this.next.disabled = this.first + this.inView >= count;
    this.more.disabled = this.next.disabled || this.inView >= MOST_IN_VIEW;
  }

  download() {
    const rows = this.matching.map((row) => this.data.columns.map((values) => values[row]));
    const text = [this.data.names, ...rows].map((cells) => cells.map(csvCell).join(",") + "\r\n").join("");
    // The byte-order mark tells Excel that the file is UTF-8.
    const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
    element("a", { href, download: `${this.data.name}.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }
}

const tables = [...document.querySelectorAll("main .listing")].map((holder) => {
  const data = JSON.parse(holder.querySelector("script").textContent);
  data.name = holder.dataset.name;
  data.caption = holder.querySelector(".caption").textContent;
  data.section = holder.closest("section").querySelector("h2").textContent;
  data.rows = (data.columns[0] ?? []).map((_, row) => row);
  data.text = [];
  new TableView(holder, data, data.rows);
  return data;
});

const cloneNames = [...new Set(tables.flatMap((data) => data.clones.flatMap((column) => data.columns[column])))]
  .map(show).filter(Boolean).sort(collator.compare);
const folded = (name) => name.toLowerCase().replace(/[\s_.:/-]/g, "");
const resembling = (typed) => cloneNames.filter((name) => folded(name).includes(folded(typed)));

function records(data, keep = () => true) {
  const record = (row) => Object.fromEntries(data.names.map((key, column) => [key, data.columns[column][row]]));
  return data.rows.filter(keep).map(record);
}

// The clone's donor segments on its chromosomes, from the ancestry section's tables.
function karyotype(name) {
  const [clones, segments, chromosomes] = ["ancestry_proportions", "segments", "ancestry_chromosomes"]
    .map((wanted) => tables.find((data) => data.name === wanted));
  const owners = (data) => data.columns[data.names.indexOf("clone")];
  if (!(clones && segments && chromosomes && owners(clones).includes(name))) return [];
  const own = records(segments, (row) => owners(segments)[row] === name);
  if (segments.cut && (!own.length || owners(segments).at(-1) === name)) {
    return [element("p", { className: "cut" }, "To see this clone's segments painted, name it in ancestry.karyotypes.")];
  }
  const drawn = records(chromosomes).sort((a, b) => b.end - a.end).slice(0, MOST_CHROMOSOMES);
  const bar = (className, { start, end }) => {
    const made = element("i", { className, title: `${show(start)} to ${show(end)}` });
    made.style.cssText = `left: ${100 * start / drawn[0].end}%; width: ${100 * (end - start) / drawn[0].end}%`;
    return made;
  };
  const rows = [...drawn].sort((a, b) => collator.compare(a.chrom, b.chrom)).flatMap((chromosome) => [
    element("span", {}, chromosome.chrom),
    element("div", {}, bar("covered", chromosome), ...own.filter(({ chrom }) => chrom === chromosome.chrom)
      .map((segment) => bar(segment.copies === 2 ? "two" : "one", segment))),
  ]);
  const caption = "Donor segments, on the span of the markers: half height is one copy, and full height two.";
  return [element("div", { className: "karyotype" }, ...rows), element("p", { className: "cut" }, caption)];
}

function cloneTables(name) {
  const parts = karyotype(name);
  let section = null;
  for (const data of tables) {
    const rows = data.rows.filter((row) => data.clones.some((column) => show(data.columns[column][row]) === name));
    if (!rows.length) continue;
    if (data.section !== section) parts.push(element("h3", {}, (section = data.section)));
    const holder = element("div", { className: "listing" },
      element("p", { className: "caption" }, data.caption), element("div", { className: "scroll" }));
    new TableView(holder, data, rows);
    parts.push(holder);
  }
  return parts;
}

function lookUp(typed) {
  const near = resembling(typed), same = near.filter((name) => folded(name) === folded(typed));
  const name = near.includes(typed) ? typed : same.length === 1 ? same[0] : near.length === 1 ? near[0] : null;
  const parts = name !== null ? cloneTables(name) : [
    element("p", {}, near.length ? `${grouped(near.length)} names contain this.` : "No clone here has such a name."),
    ...near.slice(0, 5 * MOST_SUGGESTIONS).map((other) => button(other, () => lookUp(other))),
  ];
  if (tables.some((data) => data.cut && data.clones.length)) {
    parts.push(element("p", { className: "cut" }, "Some long tables were cut to fit this file, so rows may be absent."));
  }
  const dialog = document.getElementById("clone");
  document.getElementById("clone-name").textContent = name ?? typed;
  document.getElementById("clone-tables").replaceChildren(...parts);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

const form = document.getElementById("lookup"), field = document.getElementById("lookup-name");
form.hidden = !cloneNames.length;
form.onsubmit = (event) => {
  event.preventDefault();
  if (field.value.trim()) lookUp(field.value.trim());
};
field.oninput = () => document.getElementById("lookup-names").replaceChildren(
  ...resembling(field.value).slice(0, MOST_SUGGESTIONS).map((value) => element("option", { value })));
