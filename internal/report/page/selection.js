
// What is selected and what is searched for. Both mark events, and dim the others.

const selection = {
  event: NONE,
  ancestors: [],
  launched: [], // the selected operation, or those of the selected call, range or scope
  summaries: [], // of the selected scope, one for each device
};

const found = { query: "", events: null };

// A mark says why an event stands out.
const [UNMARKED, MARKED, OWN_WORK, BLOCKING_WORK] = [0, 1, 2, 3];

// marks is null while nothing is dimmed. markedBefore counts the marked events before each one.
let marks = null;
let markedBefore = null;

function markEvents() {
  marks = found.events || selection.summaries.length > 0 ? new Uint8Array(eventCount) : null;
  repaint();
  if (!marks) return;
  const mark = (events, why) => events.forEach((event) => event !== NONE && (marks[event] = why));
  mark(found.events ?? [], MARKED);
  mark([selection.event, ...selection.ancestors, ...selection.launched, ...selection.launched.map(launchOf)], MARKED);
  for (const summary of selection.summaries) {
    mark(eventsWhere((i) => scopeOf(i) === scopeOf(summary)), MARKED);
  }
  for (const summary of selection.summaries.filter((event) => templateOf(event).isRequest)) {
    mark(operationsOf(summary), OWN_WORK);
    for (const blocker of blockersOf(summary).map(({ event }) => event).filter((event) => event !== NONE)) {
      mark([blocker], MARKED);
      mark(operationsOf(blocker).filter((i) => ends[i] > starts[summary] && starts[i] < ends[summary]), BLOCKING_WORK);
    }
  }
  markedBefore = new Uint32Array(eventCount + 1);
  for (let i = 0; i < eventCount; i++) markedBefore[i + 1] = markedBefore[i] + Math.sign(marks[i]);
}

function select(event) {
  selection.event = event;
  selection.ancestors = event === NONE ? [] : ancestorsOf(event);
  selection.launched = event === NONE ? [] : operationsOf(event);
  selection.summaries = event === NONE ? [] : summariesOf(event);
  const [first] = selection.launched;
  const otherEnd = first === event ? launchOf(event) : (first ?? NONE);
  if (otherEnd !== NONE) {
    // The ranges around a launch come into sight too, as far as they fit.
    scrollToRowOf(selection.ancestors.find((range) => rowOf(range).track === rowOf(otherEnd).track) ?? otherEnd);
    scrollToRowOf(otherEnd);
  }
  markEvents();
  showDetails();
  showMatchCount();
}

// showSelection zooms to the selected event with all that it launched, or to an operation
// with its launch unless that leaves it too small to see.
function showSelection() {
  const { event, launched } = selection;
  const launch = launchOf(event);
  const launchIsNear = launch !== NONE && starts[event] - starts[launch] < 200 * durationOf(event);
  showEvents([event, ...(launchIsNear ? [launch] : launched)]);
}

// focusSelection alternates between that view and one of the event alone.
function focusSelection() {
  if (selection.event === NONE) return;
  const { from, to } = view;
  showSelection();
  if (view.from === from && view.to === to) showEvents([selection.event]);
}

function goTo(event) {
  select(event);
  scrollToRowOf(event);
  showSelection();
}

function search(query) {
  byId("search").value = found.query = query;
  found.events = query.trim() ? matching(query.trim()) : null;
  markEvents();
  showMatchCount();
}

function goToLongestOf(events) {
  if (events.length > 0) goTo(events.reduce((longest, event) => (durationOf(event) > durationOf(longest) ? event : longest)));
}

// goToLongest marks all events of a name, and goes to the longest of those that pass a test.
function goToLongest(name, test) {
  search(`"${name}"`);
  goToLongestOf(found.events.filter((event) => test(templateOf(event))));
}

function goToMatch(direction) {
  const count = found.events?.length;
  if (!count) return;
  const at = found.events.indexOf(selection.event);
  goTo(found.events.at(at < 0 ? Math.min(direction, 0) : (at + direction) % count));
}

function showMatchCount() {
  const count = found.events?.length;
  const at = found.events?.indexOf(selection.event);
  byId("matches").value =
    !found.events ? "" : at >= 0 ? `${formatCount(at + 1)} of ${formatCount(count)}` : `${formatCount(count)} found`;
  byId("previous").disabled = byId("next").disabled = !count;
}
