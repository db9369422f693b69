
// Mouse, trackpad and touch.

const tooltip = byId("tooltip");
let drag = null;

function hover(event, pointer) {
  if (view.hovered !== event) repaint();
  view.hovered = event;
  tooltip.hidden = event === NONE;
  if (event === NONE) return;
  tooltip.replaceChildren(
    element("div", { className: "clip" }, element("b", {}, nameOf(event))),
    muted(`${templateOf(event).kind} · ${formatDuration(durationOf(event))} · ${rowOf(event).track.name}`));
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
    const foldable = canResize(headingAt(x, y)) || (x < GUTTER && trackAt(x, y)?.rows.length > 1);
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
  const [heading, track] = [headingAt(x, y), trackAt(x, y)];
  if (y < OVERVIEW) {
    centerOn(x);
  } else if (canResize(heading)) {
    toggleShrinking([heading]);
  } else if (x >= GUTTER) {
    select(eventAt(x, y));
  } else if (track) {
    toggleFold(track);
  }
});

canvas.addEventListener("pointercancel", () => (drag = null));
canvas.addEventListener("pointerleave", () => hover(NONE));
canvas.addEventListener("dblclick", ({ offsetX }) => offsetX >= GUTTER && focusSelection());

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

byId("previous").addEventListener("click", () => goToMatch(-1));
byId("next").addEventListener("click", () => goToMatch(1));
byId("zoom-in").addEventListener("click", zoomIn);
byId("zoom-out").addEventListener("click", zoomOut);
byId("show-all").addEventListener("click", showAll);

const divider = byId("divider");
const footer = document.querySelector("footer");
const resizeFooter = (height) => (footer.style.height = `${height}px`);

divider.addEventListener("pointerdown", (pointer) => {
  pointer.preventDefault();
  divider.setPointerCapture(pointer.pointerId);
});
divider.addEventListener("pointermove", ({ pointerId, clientY }) => {
  if (divider.hasPointerCapture(pointerId)) resizeFooter(innerHeight - clientY);
});
