
// Mouse, trackpad, touch and keyboard.

const tooltip = byId("tooltip");
let drag = null;

function hover(event, pointer) {
  if (view.hovered !== event) repaint();
  view.hovered = event;
  tooltip.hidden = event === NONE;
  if (event === NONE) return;
  tooltip.replaceChildren(
    element("div", { className: "clip" }, element("b", {}, nameOf(event))),
    muted(`${templateOf(event).kind} · ${formatDuration(durationOf(event))}`));
  tooltip.style.left = `${Math.min(pointer.clientX + 14, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${pointer.clientY + 18}px`;
}

const centerOn = (x) => show(overviewTimeAt(x) - viewSpan() / 2, viewSpan());

canvas.addEventListener("pointerdown", ({ offsetX: x, offsetY: y, pointerId, button }) => {
  if (button !== 0) return;
  canvas.setPointerCapture(pointerId);
  drag = { x, y, startX: x, startY: y, moved: false };
});

canvas.addEventListener("pointermove", (pointer) => {
  const { offsetX: x, offsetY: y } = pointer;
  if (!drag) {
    hover(eventAt(x, y), pointer);
    const foldable = x < GUTTER && trackAt(y)?.rows.length > 1;
    canvas.style.cursor = view.hovered !== NONE || foldable ? "pointer" : y < OVERVIEW ? "col-resize" : "default";
    return;
  }
  drag.moved ||= Math.hypot(x - drag.startX, y - drag.startY) > 3;
  if (!drag.moved) return;
  hover(NONE);
  const pane = paneAt(drag.startY);
  if (drag.startY < OVERVIEW) {
    const [from, to] = [overviewTimeAt(drag.startX), overviewTimeAt(x)];
    show(Math.min(from, to), Math.abs(to - from));
  } else if (drag.startX < GUTTER) {
    if (pane) scrollPane(pane, ((y - drag.y) * pane.content) / pane.height); // as a scroll bar does
  } else {
    canvas.style.cursor = "grabbing";
    pan(drag.x - x);
    if (pane) scrollPane(pane, drag.y - y);
  }
  Object.assign(drag, { x, y });
});

canvas.addEventListener("pointerup", ({ offsetX: x, offsetY: y }) => {
  const clicked = drag && !drag.moved;
  drag = null;
  if (!clicked) return;
  const track = trackAt(y);
  if (y < OVERVIEW) {
    centerOn(x);
  } else if (x >= GUTTER) {
    select(eventAt(x, y));
  } else if (track) {
    track.collapsed = !track.collapsed;
    arrange();
  }
});

canvas.addEventListener("pointercancel", () => (drag = null));
canvas.addEventListener("pointerleave", () => hover(NONE));
canvas.addEventListener("dblclick", ({ offsetX }) => offsetX >= GUTTER && view.selected !== NONE && focusOn(view.selected));

canvas.addEventListener("wheel", (wheel) => {
  wheel.preventDefault();
  hover(NONE);
  const unit = wheel.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const [dx, dy] = [wheel.deltaX * unit, wheel.deltaY * unit];
  const pane = paneAt(wheel.offsetY);
  if (wheel.offsetX < GUTTER) {
    if (pane) scrollPane(pane, dy);
  } else if (wheel.shiftKey || Math.abs(dx) > Math.abs(dy)) {
    pan(dx || dy);
  } else {
    // A pinch on a trackpad comes as a wheel with the control key, in small steps.
    zoom(Math.exp(clamp(-dy * (wheel.ctrlKey ? 0.01 : 0.003), -1, 1)), wheel.offsetX);
  }
}, { passive: false });

// stepSelection moves along the selected row, or starts with the first operation in view.
function stepSelection(direction) {
  let event = view.selected + direction;
  if (view.selected === NONE) {
    event = eventsWhere((i) => templateOf(i).isOperation && ends[i] >= view.from)[0];
    if (event === undefined) return;
  } else if (event < 0 || rowOf(event) !== rowOf(view.selected)) {
    return;
  }
  select(event);
  reveal(event);
}

const zoomIn = () => zoom(1.5);
const zoomOut = () => zoom(1 / 1.5);
const panLeft = () => pan(-plotWidth() / 8);
const panRight = () => pan(plotWidth() / 8);

const keys = new Map(Object.entries({
  w: zoomIn, "+": zoomIn, "=": zoomIn,
  s: zoomOut, "-": zoomOut,
  a: panLeft, arrowleft: panLeft,
  d: panRight, arrowright: panRight,
  arrowup: () => panes.forEach((pane) => scrollPane(pane, -2 * ROW)),
  arrowdown: () => panes.forEach((pane) => scrollPane(pane, 2 * ROW)),
  0: showAll,
  f: () => view.selected !== NONE && focusOn(view.selected),
  "[": () => stepSelection(-1),
  "]": () => stepSelection(1),
  "/": () => byId("search").select(),
  escape: () => (view.selected === NONE ? search("") : select(NONE)),
}));

document.addEventListener("keydown", (press) => {
  const action = keys.get(press.key.toLowerCase());
  if (!action || press.ctrlKey || press.metaKey || press.target === byId("search")) return;
  if (press.key.startsWith("Arrow") && press.target.closest("footer")) return; // scrolls a table
  press.preventDefault();
  hover(NONE);
  action();
});

byId("search").addEventListener("input", ({ target }) => search(target.value));
byId("search").addEventListener("keydown", ({ key, shiftKey }) => {
  if (key === "Enter") goToMatch(shiftKey ? -1 : 1);
  if (key === "Escape") {
    search("");
    canvas.focus();
  }
});
byId("previous").addEventListener("click", () => goToMatch(-1));
byId("next").addEventListener("click", () => goToMatch(1));
byId("zoom-in").addEventListener("click", zoomIn);
byId("zoom-out").addEventListener("click", zoomOut);
byId("show-all").addEventListener("click", showAll);

const divider = byId("divider");
divider.addEventListener("pointerdown", (pointer) => {
  pointer.preventDefault();
  divider.setPointerCapture(pointer.pointerId);
});
divider.addEventListener("pointermove", ({ pointerId, clientY }) => {
  if (divider.hasPointerCapture(pointerId)) document.querySelector("footer").style.height = `${innerHeight - clientY}px`;
});
