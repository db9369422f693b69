
// A table that sorts, and whose rows open with the mouse or the keyboard. A row may have
// parts, which are shown below it while it is open.

// A column sorts by value(row), and shows that as cell(value, row).
const column = (title, value, cell, wide = false) => ({ title, value, cell, wide });

function sortBy(tab, by) {
  // Names start from A, figures from the largest.
  tab.ascending = tab.sortedBy === by ? !tab.ascending : by === tab.columns[0];
  tab.sortedBy = by;
  const order = tab.ascending ? 1 : -1;
  const compare = (a, b) => order * (by.value(a) < by.value(b) ? -1 : Number(by.value(a) > by.value(b)));
  for (const row of tab.rows.sort(compare)) row.parts?.sort(compare);
}

function headerCell(tab, by, index) {
  const onclick = () => {
    sortBy(tab, by);
    showTab(tab);
    byId("table").querySelectorAll("th button")[index].focus();
  };
  const cell = element("th", { className: by.wide ? "wide" : "" }, element("button", { onclick }, by.title));
  if (tab.sortedBy === by) cell.ariaSort = tab.ascending ? "ascending" : "descending";
  return cell;
}

function tableRow(tab, row, className = "") {
  const node = element("tr", { className }, ...tab.columns.map(({ value, cell }) => element("td", {}, cell(value(row), row))));
  if (!tab.open) return node;
  let parts = [];
  const onclick = () => {
    for (const part of parts) part.remove();
    parts = parts.length > 0 ? [] : (row.parts ?? []).map((part) => tableRow(tab, { ...part, name: "" }, "part"));
    node.after(...parts);
    tab.open(row);
  };
  return Object.assign(node, { tabIndex: -1, onclick });
}

// moveInRows lets Tab stop at one row only, so that a long table is not in the way of what follows.
function moveInRows(body) {
  body.rows[0].tabIndex = 0;
  body.addEventListener("focusin", ({ target }) => {
    for (const row of body.rows) row.tabIndex = row === target ? 0 : -1;
  });
  body.addEventListener("keydown", (press) => {
    const row = press.target;
    const action = {
      Enter: () => row.click(),
      " ": () => row.click(),
      ArrowUp: () => row.previousElementSibling?.focus(),
      ArrowDown: () => row.nextElementSibling?.focus(),
      Home: () => body.firstElementChild.focus(),
      End: () => body.lastElementChild.focus(),
    }[press.key];
    if (!action || isShortcut(press)) return;
    press.preventDefault();
    action();
  });
}

function tableOf(tab) {
  const body = element("tbody", {}, ...tab.rows.map((row) => tableRow(tab, row)));
  if (tab.open) moveInRows(body);
  return [element("table", {},
    element("thead", {}, element("tr", {}, ...tab.columns.map((by, index) => headerCell(tab, by, index)))), body)];
}
