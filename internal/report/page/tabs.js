
// The totals below the timeline. Each tab takes its rows, and what it says of those
// that were left out, from a pageTable of pagetotals.go.

function nameColumn(title, lead = () => "") {
  return column(title, (row) => `${row.name} ${row.detail ?? ""}`.toLowerCase(), (_, row) =>
    element("div", { className: "clip", title: row.query || row.detail || row.name }, lead(row), row.name, muted(row.detail ?? "")));
}

const timeColumn = (title, value, wide) => column(title, value, formatDuration, wide);
const countColumn = (title, value) => column(title, value, formatCount);
const orDash = (format) => (value) => (value > 0 ? format(value) : "–");
const useOf = ({ working, waiting, idle }) => (data.hasWait ? { working, waiting, idle } : { busy: working, idle });
const capitalized = (word) => word[0].toUpperCase() + word.slice(1);

const totalColumn = timeColumn("Time", (row) => row.time);
const shareColumn = column("Share", (row) => row.time, (time) => formatShare(time, data.deviceTime));
const runColumns = [
  countColumn("Count", (row) => row.count),
  timeColumn("Mean", (row) => row.time / row.count),
  timeColumn("Longest", (row) => row.longest),
];

// splitColumns has a column for each state of the split that a function makes of a row.
function splitColumns(split) {
  const states = Object.keys(split({}));
  return [
    timeColumn("Time", (row) => splitTotal(split(row))),
    ...states.map((state) => timeColumn(capitalized(state), (row) => split(row)[state])),
    countColumn("Ops", (row) => row.count),
    column(`${capitalized(states[0])} share`, (row) => split(row)[states[0]] / (splitTotal(split(row)) || 1), (_, row) => splitBar(split(row)), true),
  ];
}

// A wait that is not known sorts below one of zero.
const waitColumn = (title, key) => column(title, (row) => (row.hasWait ? row[key] : -1), (time) => (time < 0 ? "–" : formatDuration(time)), true);

const openOperations = ({ query }) => goToLongest(query, ({ isOperation }) => isOperation);
const openKind = (wanted) => ({ query }) => query && goToLongest(query, ({ kind }) => kind === wanted);

// openDevice brings a device's streams into sight, and selects its longest operation.
function openDevice({ group }) {
  if (group === NONE) return;
  scrollToGroup(groups[group]);
  goToLongestOf(eventsWhere((i) => templateOf(i).isOperation && groupOf(i) === groups[group]));
}

function problemItem({ reason, extent: amount, drop, cause, remedy }) {
  return element("div", { className: drop ? "anomaly drop" : "anomaly" },
    element("p", {}, element("code", {}, reason), muted(amount)),
    element("p", {}, cause),
    remedy && element("p", {}, element("b", {}, "Remedy: "), remedy));
}

// A tab that has no rows is left out, unless it has a text for when it is empty.
const tabs = [
  {
    id: "findings",
    title: "Findings",
    ...data.findings,
    empty: data.deviceTime > 0 ? "No known cause takes a tenth of the time." : "There is no GPU work to judge.",
    content: (tab) => tab.rows.map(findingItem),
    alert: true,
  },
  { id: "devices", title: "Devices", ...data.devices, columns: [nameColumn("Device"), ...splitColumns(useOf)], open: openDevice },
  {
    id: "ranks",
    title: "Ranks",
    ...data.ranks,
    columns: [
      nameColumn("Device"),
      timeColumn("Collectives", (row) => row.collective, true),
      column("Overlapped", (row) => row.overlapped / row.collective, (share) => formatShare(share, 1), true),
      timeColumn("Exposed", (row) => row.exposed),
      waitColumn("It waited", "wait"),
      waitColumn("Others waited", "caused"),
    ],
    open: openDevice,
  },
  {
    id: "scopes",
    title: data.scopeHeading,
    ...data.scopes,
    columns: [nameColumn("Scope"), ...splitColumns(({ busy, blocked, idle }) => (data.hasRequests ? { busy, blocked, idle } : { busy, idle }))],
    open: (scope) => scope.event !== NONE && goTo(scope.event),
  },
  {
    id: "usage",
    title: "Usage",
    ...data.usage,
    columns: [nameColumn("Scope, phase and labels"), timeColumn("Busy time", (row) => row.time), column("Share", (row) => row.time, (_, row) => row.share)],
  },
  {
    id: "kernels",
    title: "Kernels",
    ...data.kernels,
    empty: "No kernel was recorded.",
    columns: [nameColumn("Kernel", ({ name }) => name && swatch({ kind: "kernel", name })), totalColumn, shareColumn, ...runColumns],
    sortedBy: totalColumn,
    open: openOperations,
  },
  {
    id: "copies",
    title: "Copies",
    ...data.transfers,
    columns: [
      nameColumn("Kind"), totalColumn, shareColumn, ...runColumns,
      column("Size", (row) => row.bytes, orDash(formatBytes)),
      column("Rate", (row) => (row.time > 0 ? (1e9 * row.bytes) / row.time : 0), orDash((rate) => `${formatBytes(rate)}/s`)),
    ],
    sortedBy: totalColumn,
    open: openOperations,
  },
  {
    id: "operators",
    title: "Operators",
    ...data.operators,
    columns: [
      nameColumn("Operator or range"),
      ...(data.deviceTime > 0 ? [timeColumn("GPU time", (row) => row.time), shareColumn, timeColumn("With nested", (row) => row.nested, true)] : []),
      column("Count", (row) => row.ranges, orDash(formatCount)),
      column("Host time", (row) => row.hostTime, orDash(formatDuration)),
    ],
    open: openKind("range"),
  },
  {
    id: "calls",
    title: "Calls",
    ...data.calls,
    columns: [nameColumn("CUDA call"), timeColumn("Host time", (row) => row.time), ...runColumns],
    open: openKind("call"),
  },
  {
    id: "anomalies",
    title: "Anomalies",
    ...data.anomalies,
    empty: "Nothing was dropped or found amiss.",
    content: (tab) => tab.rows.map(problemItem),
    alert: true,
  },
].filter((tab) => tab.rows || tab.empty);

const firstTab = tabs.find(({ id, rows }) => rows && ["findings", "kernels", "operators"].includes(id)) ?? tabs[0];
let currentTab = firstTab;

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
