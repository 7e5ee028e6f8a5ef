const filters = document.querySelector("#filters");
const menus = [...document.querySelectorAll("#filters select")];
const tables = [...document.querySelectorAll(".rows")].map(box => ({
  box,
  id: box.querySelector("table").id,
  rows: [...box.querySelector("tbody").rows],
  status: box.querySelector(".status span"),
  button: box.querySelector(".status button"),
  first: Number(box.dataset.first),
  showsAll: false,
}));
const inRows = count => `${count.toLocaleString("en")} row${count === 1 ? "" : "s"}`;

function update(table) {
  const { box, rows, status, button, first } = table;
  // A menu applies to the rows that have its column.
  const chosen = box.closest("#tables") ? menus.filter(menu => menu.value && rows.some(row => menu.name in row.dataset)) : [];
  let matching = 0;
  for (const row of rows) {
    const matches = chosen.every(({ name, value }) => !(name in row.dataset) || row.dataset[name].split(" ").includes(value));
    matching += matches;
    row.hidden = !matches;
    row.classList.toggle("more", matching > first && !table.showsAll);
  }
  const choice = chosen.map(menu => `${menu.name} ${menu.selectedOptions[0].text}`).join(", ");
  if (!chosen.length) status.textContent = matching > first ? `${inRows(matching)}.` : "";
  else if (matching) status.textContent = `${matching.toLocaleString("en")} of ${inRows(rows.length)}, for ${choice}.`;
  else status.textContent = `No row matches ${choice}.`;
  if (matching > first && !table.showsAll) {
    status.append(Object.assign(document.createElement("span"), { className: "on-screen", textContent: ` The first ${first} are shown.` }));
  }
  button.hidden = matching <= first;
  button.textContent = table.showsAll ? `Show the first ${first}` : `Show all ${matching.toLocaleString("en")}`;
  box.querySelector("table").hidden = !matching;
  return matching;
}

// The choice is kept with the page's place in the history, so that Back and Reload bring menus and rows back together.
function remember() {
  const chosen = Object.fromEntries(menus.filter(menu => menu.value).map(menu => [menu.name, menu.selectedOptions[0].text]));
  history.replaceState({ chosen, showingAll: tables.filter(table => table.showsAll).map(table => table.id) }, "");
}

function restore() {
  for (const menu of menus) {
    // By name, since a later run may have written the file again with other options.
    menu.selectedIndex = Math.max(0, [...menu.options].findIndex(option => option.value && option.text === history.state?.chosen?.[menu.name]));
  }
  for (const table of tables) {
    table.showsAll = history.state?.showingAll?.includes(table.id) ?? false;
    update(table);
  }
}

function choose() {
  const counts = tables.filter(table => table.box.closest("#tables")).map(update);
  document.querySelector("#announcement").textContent = `The first table has ${inRows(counts[0])}.`;
  remember();
}

for (const table of tables) {
  table.button.addEventListener("click", () => {
    table.showsAll = !table.showsAll;
    update(table);
    remember();
  });
}
if (filters) {
  filters.addEventListener("change", choose);
  document.querySelector("#clear").addEventListener("click", () => {
    filters.reset();
    choose();
  });
  new ResizeObserver(() => document.body.style.setProperty("--filters", `${filters.offsetHeight}px`)).observe(filters);
}
addEventListener("hashchange", remember);
addEventListener("pageshow", restore);
restore();

const dialog = document.querySelector("#enlarged");
for (const figure of document.querySelectorAll("figure")) {
  const image = figure.querySelector("img");
  const enlarge = () => {
    const copy = image.cloneNode();
    copy.style.width = `${Math.max(1.6 * image.getAttribute("width"), innerWidth / 2)}px`;
    dialog.querySelector("div").replaceChildren(copy);
    dialog.showModal();
  };
  image.addEventListener("click", enlarge);
  figure.querySelector(".enlarge").addEventListener("click", enlarge);
}
