
// The totals below the timeline. A column sorts by value(row), and shows that as cell(value, row).

const column = (title, value, cell, wide = false) => ({ title, value, cell, wide });

// beyondName leaves out the part of a kernel's full name that repeats its short one.
function beyondName({ name, detail }) {
  const repeated = [name, `void ${name}`].find((start) => detail.startsWith(start)) ?? "";
  return detail.slice(repeated.length);
}

function nameColumn(title, lead = () => "") {
  return column(title, (row) => `${row.name} ${row.detail}`.toLowerCase(), (_, row) =>
    element("div", { className: "clip", title: row.detail }, lead(row), row.name, muted(beyondName(row))));
}

const timeColumn = (title, value) => column(title, value, formatDuration);
const countColumn = (title, value) => column(title, value, formatCount);
const orDash = (format) => (value) => (value > 0 ? format(value) : "–");

const opTotalColumns = [
  timeColumn("Time", (row) => row.time),
  column("Share", (row) => row.time, (time) => formatShare(time, data.deviceTime)),
  countColumn("Count", (row) => row.count),
  timeColumn("Mean", (row) => row.time / row.count),
  timeColumn("Longest", (row) => row.longest),
];

const splitColumns = [
  timeColumn("Time", splitTotal),
  timeColumn("Busy", (row) => row.busy),
  timeColumn("Blocked", (row) => row.blocked),
  timeColumn("Idle", (row) => row.idle),
  countColumn("Ops", (row) => row.count),
  column("Busy share", (row) => row.busy / (splitTotal(row) || 1), (_, row) => splitBar(row), true),
];

// showKernel highlights each run of a kernel, and goes to the longest.
function showKernel(kernel) {
  search(`"${kernel.detail}"`);
  const runs = view.matches.filter((event) => templateOf(event).isOperation);
  if (runs.length > 0) goTo(runs.reduce((longest, run) => (durationOf(run) > durationOf(longest) ? run : longest)));
}

const tabs = [
  {
    title: "Kernels",
    rows: data.kernels,
    empty: "No kernel was recorded.",
    columns: [nameColumn("Kernel", (row) => swatch("kernel", row.name)), ...opTotalColumns],
    sortedBy: opTotalColumns[0],
    open: showKernel,
  },
  {
    title: "Copies",
    rows: data.transfers,
    sortedBy: opTotalColumns[0],
    empty: "No copy or fill was recorded.",
    columns: [
      nameColumn("Kind"), ...opTotalColumns,
      column("Size", (row) => row.bytes, orDash(formatBytes)),
      column("Rate", (row) => (row.time > 0 ? (1e9 * row.bytes) / row.time : 0), orDash((rate) => `${formatBytes(rate)}/s`)),
    ],
  },
  {
    title: data.scopeHeading,
    rows: data.scopes,
    note: data.scopesNote,
    empty: "No scope had GPU work.",
    columns: [nameColumn("Scope"), ...splitColumns],
    open: (scope) => scope.event !== NONE && goTo(scope.event),
  },
  {
    title: "Devices",
    rows: data.devices,
    empty: "No device was used.",
    columns: [nameColumn("Device"), countColumn("Scopes", (row) => row.scopes), ...splitColumns],
  },
  { title: "Anomalies", rows: data.anomalies, empty: "Nothing was dropped or found amiss.", alert: true },
];
let currentTab = tabs[0];

function sortBy(tab, by) {
  // Names start from A, figures from the largest.
  tab.ascending = tab.sortedBy === by ? !tab.ascending : by === tab.columns[0];
  tab.sortedBy = by;
  const order = tab.ascending ? 1 : -1;
  tab.rows.sort((a, b) => order * (by.value(a) < by.value(b) ? -1 : Number(by.value(a) > by.value(b))));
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

function tableRow(tab, row) {
  const node = element("tr", {}, ...tab.columns.map(({ value, cell }) => element("td", {}, cell(value(row), row))));
  if (!tab.open) return node;
  return Object.assign(node, { tabIndex: 0, onclick: () => tab.open(row), onkeydown: ({ key }) => key === "Enter" && tab.open(row) });
}

function anomalyItem({ reason, extent: amount, drop, cause, remedy }) {
  return element("div", { className: drop ? "anomaly drop" : "anomaly" },
    element("p", {}, element("code", {}, reason), muted(amount)),
    element("p", {}, cause),
    element("p", {}, element("b", {}, "Remedy: "), remedy));
}

function contentOf(tab) {
  if (!tab.rows?.length) return [element("p", { className: "empty" }, tab.empty)];
  if (!tab.columns) return tab.rows.map(anomalyItem);
  return [element("table", {},
    element("thead", {}, element("tr", {}, ...tab.columns.map((by, index) => headerCell(tab, by, index)))),
    element("tbody", {}, ...tab.rows.map((row) => tableRow(tab, row)))),
  ...(tab.note ? [element("p", { className: "empty" }, tab.note)] : [])];
}

function showTab(tab) {
  currentTab = tab;
  for (const other of tabs) other.button.ariaSelected = String(other === tab);
  byId("table").replaceChildren(...contentOf(tab));
  byId("table").scrollTop = 0;
}

for (const tab of tabs) {
  const count = tab.rows?.length ?? 0;
  const badge = element("span", { className: tab.alert && count > 0 ? "badge alert" : "badge" }, formatCount(count));
  tab.button = element("button", { role: "tab", onclick: () => showTab(tab) }, tab.title, badge);
  byId("tabs").append(tab.button);
}
