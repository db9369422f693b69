
// The events. Each is known by its position in the columns of pagetimeline.go.

const data = JSON.parse(byId("data").textContent);
const columns = data.timeline;
const NONE = -1;
const LABEL = "gpu.label.";

// Times after the start of the run. They are for drawing: exact figures come from the columns.
const starts = Float64Array.from(columns.start ?? [], Number);
const ends = starts.map((start, i) => start + Number(columns.duration[i]));
const eventCount = starts.length;
const extent = ends.reduce((latest, end) => Math.max(latest, end), 1);

const operationKinds = new Set(["kernel", "memcpy", "memset", "graph"]);

// splitOf reads a summary. A step only queues behind earlier steps, which keeps the GPU
// busy and is no fault, so the page calls that time blocked for requests alone.
function splitOf(attributes) {
  const isRequest = ["request", "batch"].includes(attributes.get("gpu.scope.kind"));
  const [busy, blocked, idle] = ["busy", "blocked", "idle"].map((state) => Number(attributes.get(`gpu.summary.${state}_ns`) ?? 0));
  return { isRequest, split: isRequest ? { busy, blocked, idle } : { busy, queued: blocked, idle } };
}

const templates = (columns.templates ?? []).map(({ kind, name, aliases, pairs }) => {
  const attributes = new Map(pairs.map((pair) => columns.pairs[pair]));
  const labels = [...attributes].filter(([key]) => key.startsWith(LABEL)).map(([key, value]) => `${key.slice(LABEL.length)}=${value}`);
  const template = { kind, name, names: [name, ...(aliases ?? []), ...labels], labels, attributes, isOperation: operationKinds.has(kind) };
  return kind === "summary" ? { ...template, ...splitOf(attributes) } : template;
});

const templateOf = (event) => templates[columns.template[event]];
const parentOf = (event) => columns.parent[event];
const nameOf = (event) => templateOf(event).name;
const scopeOf = (event) => columns.scope[event];
const traceOf = (event) => columns.traces[scopeOf(event)];
const durationOf = (event) => ends[event] - starts[event];
const blockersOf = (summary) => columns.blockers[summary] ?? [];

// A group is the threads of a process, or the tracks of a device. A row is the events
// from first up to limit, in order of start.
const rows = [];
const groups = (columns.groups ?? []).map(({ name, gpu, origin, tracks }) => {
  const group = { name, gpu, origin, mayShrink: gpu };
  group.tracks = tracks.map((given) => {
    const track = { name: given.name, group, folded: false };
    track.rows = given.rows.map((count, depth) => {
      const first = rows.at(-1)?.limit ?? 0;
      rows.push({ track, depth, first, limit: first + count });
      return rows.at(-1);
    });
    return track;
  });
  return group;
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
const groupOf = (event) => rowOf(event).track.group;
const exactStartOf = (event) => BigInt(groupOf(event).origin) + BigInt(columns.start[event]);
const distanceOf = (event, time) => Math.max(starts[event] - time, time - ends[event], 0);

function nearestIn(row, time) {
  const next = firstAtLeast(reach, time, row.first, row.limit - 1);
  return next > row.first && distanceOf(next - 1, time) < distanceOf(next, time) ? next - 1 : next;
}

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

function isWithin(event, ancestor) {
  while (event !== NONE && event !== ancestor) event = parentOf(event);
  return event === ancestor;
}

// operationsOf lists what a call or a range launched, or the work that a summary sums up.
function operationsOf(event) {
  const { kind, isOperation } = templateOf(event);
  if (isOperation) return [event];
  const belongs = kind === "summary"
    ? (i) => scopeOf(i) === scopeOf(event) && groupOf(i) === groupOf(event)
    : (i) => isWithin(i, event);
  return eventsWhere((i) => templateOf(i).isOperation && belongs(i));
}

// summariesOf lists the summaries of a scope, which is given as one of them or as its range.
const summariesOf = (event) => eventsWhere((i) => templateOf(i).kind === "summary" && (i === event || parentOf(i) === event));

// matching finds text in names and labels, or the start of a trace id, or a whole correlation
// id. Text in double quotes must be a whole name.
function matching(query) {
  const whole = /^"(.*)"$/s.exec(query)?.[1];
  const text = query.toLowerCase();
  const inName = whole === undefined ? (name) => name.toLowerCase().includes(text) : (name) => name === whole;
  const inTemplate = templates.map(({ names }) => names.some(inName));
  const inTrace = (columns.traces ?? []).map((id) => text.length >= 8 && id.startsWith(text));
  const isNumber = /^\d+$/.test(text);
  return eventsWhere((i) =>
    inTemplate[columns.template[i]] || inTrace[scopeOf(i)] || (isNumber && String(columns.correlation[i]) === text));
}
