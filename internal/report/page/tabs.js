
// The totals below the timeline. Each tab takes its rows, and what it says of those
// that were left out, from a pageTable of pagetotals.go.

function nameColumn(title, lead = () => "") {
  return column(title, (row) => `${row.name} ${row.detail}`.toLowerCase(), (_, row) =>
    element("div", { className: "clip", title: row.query || row.detail }, lead(row), row.name, muted(row.detail)));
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

const openOperations = ({ query }) => goToLongest(query, ({ isOperation }) => isOperation);

function problemItem({ reason, extent: amount, drop, cause, remedy }) {
  return element("div", { className: drop ? "anomaly drop" : "anomaly" },
    element("p", {}, element("code", {}, reason), muted(amount)),
    element("p", {}, cause),
    remedy && element("p", {}, element("b", {}, "Remedy: "), remedy));
}

const tabs = [
  {
    id: "kernels",
    title: "Kernels",
    ...data.kernels,
    empty: "No kernel was recorded.",
    columns: [nameColumn("Kernel", ({ name }) => name && swatch({ kind: "kernel", name })), ...opTotalColumns],
    sortedBy: opTotalColumns[0],
    open: openOperations,
  },
  {
    id: "copies",
    title: "Copies",
    ...data.transfers,
    empty: "No copy or fill was recorded.",
    columns: [
      nameColumn("Kind"), ...opTotalColumns,
      column("Size", (row) => row.bytes, orDash(formatBytes)),
      column("Rate", (row) => (row.time > 0 ? (1e9 * row.bytes) / row.time : 0), orDash((rate) => `${formatBytes(rate)}/s`)),
    ],
    sortedBy: opTotalColumns[0],
    open: openOperations,
  },
  {
    id: "scopes",
    title: data.scopeHeading,
    ...data.scopes,
    empty: "No scope had GPU work.",
    columns: [nameColumn("Scope"), ...splitColumns],
    open: (scope) => scope.event !== NONE && goTo(scope.event),
  },
  {
    id: "devices",
    title: "Devices",
    ...data.devices,
    empty: "No device was used.",
    columns: [nameColumn("Device"), countColumn("Scopes", (row) => row.scopes), ...splitColumns],
  },
  {
    id: "anomalies",
    title: "Anomalies",
    ...data.anomalies,
    empty: "Nothing was dropped or found amiss.",
    content: (tab) => tab.rows.map(problemItem),
    alert: true,
  },
];
let currentTab = tabs[0];

function showTab(tab) {
  const remark = (text) => element("p", { className: "empty" }, text);
  currentTab = tab;
  for (const other of tabs) other.button.ariaSelected = String(other === tab);
  byId("table").replaceChildren(...(tab.rows ? (tab.content ?? tableOf)(tab) : [remark(tab.empty)]), tab.note ? remark(tab.note) : "");
  byId("table").scrollTop = 0;
  repaint(); // which saves the address
}

for (const tab of tabs) {
  const count = formatCount(tab.rows?.length ?? 0) + (tab.outOf ? ` of ${tab.outOf}` : "");
  const badge = element("span", { className: tab.alert && tab.rows ? "badge alert" : "badge" }, count);
  tab.button = element("button", { id: `tab-${tab.id}`, role: "tab", onclick: () => showTab(tab) }, tab.title, badge);
  byId("tabs").append(tab.button);
}
