
// The events. Each is known by its position in the columns of pagetimeline.go.

const data = JSON.parse(byId("data").textContent);
const columns = data.timeline;
const NONE = -1;

// Times after the start of the run. They are for drawing: exact figures come from the columns.
const starts = Float64Array.from(columns.start ?? [], Number);
const ends = starts.map((start, i) => start + Number(columns.duration[i]));
const eventCount = starts.length;
const extent = ends.reduce((latest, end) => Math.max(latest, end), 1);

const operationKinds = new Set(["kernel", "memcpy", "memset", "graph"]);

const templates = (columns.templates ?? []).map(({ kind, name, pairs }) => {
  const attributes = new Map(pairs.map((pair) => columns.pairs[pair]));
  const fullName = attributes.get("gpu.kernel.name") ?? name;
  const template = { kind, name, fullName, attributes, isOperation: operationKinds.has(kind) };
  if (kind === "summary") {
    template.split = Object.fromEntries(states.map((state) => [state, Number(attributes.get(`gpu.summary.${state}_ns`) ?? 0)]));
  }
  return template;
});

const templateOf = (event) => templates[columns.template[event]];
const parentOf = (event) => columns.parent[event];
const traceOf = (event) => columns.traces[columns.trace[event]];
const durationOf = (event) => ends[event] - starts[event];

// nameOf calls a summary by the name of its scope.
function nameOf(event) {
  const { kind, name, attributes } = templateOf(event);
  return kind === "summary" ? (attributes.get("gpu.scope.name") ?? attributes.get("gpu.scope.kind")) : name;
}

// A row is the events from first up to limit, in order of start.
const rows = [];
const tracks = (columns.tracks ?? []).map((track) => {
  const own = { ...track, collapsed: false, top: 0 };
  own.rows = track.rows.map((count, depth) => {
    const first = rows.at(-1)?.limit ?? 0;
    rows.push({ track: own, depth, first, limit: first + count });
    return rows.at(-1);
  });
  return own;
});

// reach is the latest end so far in each row, which rises even where events overlap.
// covered is the sum of all earlier durations, which tells how full a pixel is.
const reach = new Float64Array(eventCount);
const covered = new Float64Array(eventCount + 1);
for (const row of rows) {
  for (let i = row.first; i < row.limit; i++) {
    reach[i] = i > row.first ? Math.max(reach[i - 1], ends[i]) : ends[i];
    covered[i + 1] = covered[i] + durationOf(i);
  }
}

// firstAtLeast searches a rising part of values, and returns limit if all are below target.
function firstAtLeast(values, target, first, limit) {
  while (first < limit) {
    const middle = (first + limit) >>> 1;
    if (values[middle] < target) first = middle + 1;
    else limit = middle;
  }
  return first;
}

const rowLimits = rows.map((row) => row.limit);
const rowOf = (event) => rows[firstAtLeast(rowLimits, event + 1, 0, rows.length)];
const exactStartOf = (event) => BigInt(rowOf(event).track.origin) + BigInt(columns.start[event]);

// ancestorsOf lists the outermost first.
function ancestorsOf(event) {
  const ancestors = [];
  for (let i = parentOf(event); i !== NONE; i = parentOf(i)) ancestors.push(i);
  return ancestors.reverse();
}

// launchOf returns the call that launched an operation.
function launchOf(event) {
  const parent = parentOf(event);
  return parent !== NONE && templateOf(event).isOperation && templateOf(parent).kind === "call" ? parent : NONE;
}

function eventsWhere(test) {
  const found = [];
  for (let i = 0; i < eventCount; i++) if (test(i)) found.push(i);
  return found.sort((a, b) => starts[a] - starts[b]);
}

// operationsUnder lists what a call or a range launched.
function operationsUnder(event) {
  if (rowOf(event).track.gpu) return [];
  return eventsWhere((i) => {
    if (!templateOf(i).isOperation) return false;
    while (i !== NONE && i !== event) i = parentOf(i);
    return i === event;
  });
}

// matching finds text in names, or the start of a trace id, or a whole correlation
// id. Text in double quotes must be a whole name.
function matching(query) {
  const whole = /^"(.*)"$/s.exec(query)?.[1];
  const text = query.toLowerCase();
  const inTemplate = templates.map(({ name, fullName }) =>
    whole === undefined ? `${name}\n${fullName}`.toLowerCase().includes(text) : name === whole || fullName === whole);
  const inTrace = (columns.traces ?? []).map((id) => text.length >= 8 && id.startsWith(text));
  const isNumber = /^\d+$/.test(text);
  return eventsWhere((i) =>
    inTemplate[columns.template[i]] || inTrace[columns.trace[i]] || (isNumber && String(columns.correlation[i]) === text));
}
