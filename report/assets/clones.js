// The clone look-up, and a clone's card.

const MOST_SUGGESTIONS = 20, MOST_CHROMOSOMES = 50;
const dialog = document.getElementById("clone");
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
  // Of many scaffolds, those with a segment come first.
  const carried = new Set(own.map(({ chrom }) => chrom)), all = records(chromosomes);
  const drawn = all.sort((a, b) => carried.has(b.chrom) - carried.has(a.chrom) || b.end - a.end)
    .slice(0, MOST_CHROMOSOMES).sort((a, b) => b.end - a.end);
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
  const caption = "Donor segments, on the span of the markers: half height is one copy, and full height two."
    + (all.length > drawn.length ? ` Only ${drawn.length} sequences are drawn, the longest with a segment first.` : "");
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
      ...data.preface.map((paragraph) => paragraph.cloneNode(true)), element("div", { className: "scroll" }));
    new TableView(holder, data, rows, name);
    parts.push(holder);
  }
  return parts;
}

function showCard(typed) {
  const near = resembling(typed), same = near.filter((name) => folded(name) === folded(typed));
  const name = near.includes(typed) ? typed : same.length === 1 ? same[0] : near.length === 1 ? near[0] : null;
  const parts = name !== null ? cloneTables(name) : [
    element("p", {}, near.length ? `${grouped(near.length)} names contain this.` : "No clone here has such a name."),
    ...near.slice(0, 5 * MOST_SUGGESTIONS).map((other) => button(other, () => lookUp(other))),
  ];
  if (tables.some((data) => data.cut && data.clones.length)) {
    parts.push(element("p", { className: "cut" }, "Some long tables were cut to fit this file, so rows may be absent."));
  }
  document.getElementById("clone-name").textContent = name ?? typed;
  document.getElementById("clone-tables").replaceChildren(...parts);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

// An open card is one step in the browser's history, so that Back closes it.
function lookUp(typed) {
  history[history.state?.clone ? "replaceState" : "pushState"]({ clone: typed }, "");
  showCard(typed);
}

// Close events come late, so two may arrive before one step back. A second step would leave the report.
let isGoingBack = false;
function followHistory() {
  isGoingBack = false;
  history.state?.clone ? showCard(history.state.clone) : dialog.close();
}
addEventListener("popstate", followHistory);
dialog.onclose = () => {
  if (dialog.open || !history.state?.clone || isGoingBack) return;
  isGoingBack = true;
  history.back();
};
followHistory();

const form = document.getElementById("lookup"), field = document.getElementById("lookup-name");
form.hidden = !cloneNames.length;
form.onsubmit = (event) => {
  event.preventDefault();
  if (field.value.trim()) lookUp(field.value.trim());
};
field.oninput = () => document.getElementById("lookup-names").replaceChildren(
  ...resembling(field.value).slice(0, MOST_SUGGESTIONS).map((value) => element("option", { value })));
