
// Which stretch of time is on screen.

const NARROWEST = 20; // nanoseconds across the whole view
const margin = extent / 100;

const view = { width: 0, height: 0, from: -margin, to: extent + margin, hovered: NONE };

const plotWidth = () => Math.max(view.width - GUTTER, 1);
const viewSpan = () => view.to - view.from;
const showsAll = () => viewSpan() >= extent + margin;
const xOf = (time) => GUTTER + ((time - view.from) / viewSpan()) * plotWidth();
const timeAt = (x) => view.from + ((x - GUTTER) / plotWidth()) * viewSpan();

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

const zoomIn = () => zoom(1.5);
const zoomOut = () => zoom(1 / 1.5);

// showAround zooms to a stretch of time, with some room on both sides.
function showAround(from, to) {
  const span = Math.max((to - from) * 1.6, 1000);
  show((from + to - span) / 2, span);
}

function showEvents(events) {
  showAround(
    events.reduce((from, event) => Math.min(from, starts[event]), Infinity),
    events.reduce((to, event) => Math.max(to, ends[event]), 0));
}

// reveal scrolls and pans no more than it takes to see an event.
function reveal(event) {
  scrollToRowOf(event);
  if (ends[event] < view.from || starts[event] > view.to) show(starts[event] - viewSpan() / 2, viewSpan());
}

function boxOf(event) {
  const [row, left] = [rowOf(event), xOf(starts[event])];
  return { left, right: Math.max(xOf(ends[event]), left + 1), top: rowTop(row), height: boxHeight(row.track) };
}

// eventAt allows a few pixels, since many events are thinner than one.
function eventAt(x, y) {
  const row = rowAt(x, y);
  if (!row || x < GUTTER) return NONE;
  const time = timeAt(x);
  const nearest = nearestIn(row, time);
  return distanceOf(nearest, time) <= timeAt(x + 4) - time ? nearest : NONE;
}
