
// What is on screen, and where. Threads and streams scroll apart, so that deep
// stacks never push the GPU out of sight.

const GUTTER = 148;
const OVERVIEW = 30;
const RULER = 22;
const HEADING = 24;
const ROW = 19;
const TRACK_GAP = 7;
const NARROWEST = 20; // nanoseconds across the whole view

const canvas = byId("timeline");
const newPane = (gpu) => ({ gpu, tracks: tracks.filter((track) => track.gpu === gpu), headings: [], top: 0, height: 0, content: 0, scroll: 0 });
const panes = [newPane(false), newPane(true)];
const paneOf = (track) => panes[Number(track.gpu)];
const margin = extent / 100;

const view = {
  width: 0,
  height: 0,
  from: -margin,
  to: extent + margin,
  hovered: NONE,
  selected: NONE,
  ancestors: [],
  launched: [], // the selected operation, or those under the selected call or range
  matches: null,
  matchesBefore: null, // how many of the events before each one match
};

const plotWidth = () => Math.max(view.width - GUTTER, 1);
const viewSpan = () => view.to - view.from;
const xOf = (time) => GUTTER + ((time - view.from) / viewSpan()) * plotWidth();
const timeAt = (x) => view.from + ((x - GUTTER) / plotWidth()) * viewSpan();
const shownRows = (track) => (track.collapsed ? track.rows.slice(0, 1) : track.rows);
const trackHeight = (track) => shownRows(track).length * ROW + TRACK_GAP;
const topOf = (track) => paneOf(track).top - paneOf(track).scroll + track.top;
const rowTop = (row) => topOf(row.track) + (row.track.collapsed ? 0 : row.depth * ROW) + 4;

function arrange() {
  for (const pane of panes) {
    pane.headings = [];
    pane.content = 0;
    for (const track of pane.tracks) {
      if (pane.headings.at(-1)?.text !== track.group) {
        pane.headings.push({ text: track.group, top: pane.content });
        pane.content += HEADING;
      }
      track.top = pane.content;
      pane.content += trackHeight(track);
    }
  }
  const [cpu, gpu] = panes;
  const room = view.height - OVERVIEW - RULER;
  cpu.top = OVERVIEW + RULER;
  cpu.height = Math.min(cpu.content, Math.max(room - gpu.content, Math.round(room / 2)));
  gpu.top = cpu.top + cpu.height;
  gpu.height = room - cpu.height;
  for (const pane of panes) scrollPane(pane, 0);
}

function scrollPane(pane, pixels) {
  pane.scroll = Math.round(clamp(pane.scroll + pixels, 0, pane.content - pane.height));
  repaint();
}

function show(from, span) {
  // Far into a very long run, a double no longer tells one nanosecond from the next.
  span = clamp(span, Math.max(NARROWEST, from * 1e-13), extent + 2 * margin);
  view.from = clamp(from, -margin, extent + margin - span);
  view.to = view.from + span;
  repaint();
}

const showAll = () => show(-margin, Infinity);
const pan = (pixels) => show(view.from + (pixels / plotWidth()) * viewSpan(), viewSpan());

// zoom keeps the time under x in place.
function zoom(factor, x = GUTTER + plotWidth() / 2) {
  const span = Math.max(viewSpan() / factor, NARROWEST);
  show(timeAt(x) - ((x - GUTTER) / plotWidth()) * span, span);
}

// focusOn zooms to an event, with its launch or its work unless that leaves it too small to see.
function focusOn(event) {
  let [from, to] = [starts[event], ends[event]];
  const launch = launchOf(event);
  for (const related of launch === NONE ? view.launched : [launch]) {
    [from, to] = [Math.min(from, starts[related]), Math.max(to, ends[related])];
  }
  if (to - from > 200 * durationOf(event)) [from, to] = [starts[event], ends[event]];
  const span = Math.max((to - from) * 1.6, 1000);
  show((from + to - span) / 2, span);
}

// reveal scrolls and pans no more than it takes to see an event.
function reveal(event) {
  scrollToRowOf(event);
  if (ends[event] < view.from || starts[event] > view.to) show(starts[event] - viewSpan() / 2, viewSpan());
}

function scrollToRowOf(event) {
  const row = rowOf(event);
  const pane = paneOf(row.track);
  row.track.collapsed &&= row.depth === 0;
  arrange();
  const y = rowTop(row) - pane.top;
  scrollPane(pane, y - clamp(y, HEADING + 4, pane.height - ROW - TRACK_GAP));
}

function boxOf(event) {
  const left = xOf(starts[event]);
  return { left, right: Math.max(xOf(ends[event]), left + 1), top: rowTop(rowOf(event)) };
}

const paneAt = (y) => panes.find((pane) => y >= pane.top && y < pane.top + pane.height);

function trackAt(y) {
  const pane = paneAt(y);
  if (!pane || y < pane.top + HEADING) return undefined;
  return pane.tracks.find((track) => y >= topOf(track) && y < topOf(track) + trackHeight(track));
}

// eventAt allows a few pixels, since many events are thinner than one.
function eventAt(x, y) {
  const track = trackAt(y);
  const row = track && shownRows(track).find((candidate) => y >= rowTop(candidate) && y < rowTop(candidate) + ROW);
  if (!row || x < GUTTER) return NONE;
  const time = timeAt(x);
  const next = firstAtLeast(reach, time, row.first, row.limit);
  const distance = (i) => (i < row.first || i >= row.limit ? Infinity : Math.max(starts[i] - time, time - ends[i], 0));
  const nearest = distance(next - 1) < distance(next) ? next - 1 : next;
  return distance(nearest) <= timeAt(x + 4) - time ? nearest : NONE;
}

function select(event) {
  view.selected = event;
  view.ancestors = event === NONE ? [] : ancestorsOf(event);
  view.launched = event === NONE ? [] : templateOf(event).isOperation ? [event] : operationsUnder(event);
  const otherEnd = view.launched.length > 0 && templateOf(event).isOperation ? launchOf(event) : (view.launched[0] ?? NONE);
  if (otherEnd !== NONE) {
    // The ranges around a launch come into sight too, as far as they fit.
    scrollToRowOf(view.ancestors.find((range) => rowOf(range).track === rowOf(otherEnd).track) ?? otherEnd);
    scrollToRowOf(otherEnd);
  }
  showDetails();
  showMatchCount();
  repaint();
}

function goTo(event) {
  select(event);
  scrollToRowOf(event);
  focusOn(event);
}

function search(query) {
  byId("search").value = query;
  view.matches = query.trim() ? matching(query.trim()) : null;
  view.matchesBefore = view.matches && new Uint32Array(eventCount + 1);
  if (view.matches) {
    for (const match of view.matches) view.matchesBefore[match + 1] = 1;
    for (let i = 0; i < eventCount; i++) view.matchesBefore[i + 1] += view.matchesBefore[i];
  }
  showMatchCount();
  repaint();
}

function goToMatch(direction) {
  const count = view.matches?.length;
  if (!count) return;
  const at = view.matches.indexOf(view.selected);
  goTo(view.matches.at(at < 0 ? Math.min(direction, 0) : (at + direction) % count));
}

function showMatchCount() {
  const count = view.matches?.length;
  const at = view.matches?.indexOf(view.selected);
  byId("matches").value =
    !view.matches ? "" : at >= 0 ? `${formatCount(at + 1)} of ${formatCount(count)}` : `${formatCount(count)} found`;
  byId("previous").disabled = byId("next").disabled = !count;
}
