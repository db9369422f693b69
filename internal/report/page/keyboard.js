
// The keys of the timeline. Those of a table's rows are in table.js.

function selectAndReveal(event) {
  select(event);
  reveal(event);
}

// selectFirstInView prefers an operation, since most searches for a cause begin with one.
function selectFirstInView() {
  const inView = eventsWhere((i) => ends[i] >= view.from);
  if (inView.length > 0) selectAndReveal(inView.find((i) => templateOf(i).isOperation) ?? inView[0]);
}

function selectAlongRow(direction) {
  if (selection.event === NONE) return selectFirstInView();
  const { first, limit } = rowOf(selection.event);
  selectAndReveal(clamp(selection.event + direction, first, limit - 1));
}

const rowsFromTop = panes.flatMap((pane) => pane.tracks).flatMap((track) => track.rows);

function selectAcrossRows(direction) {
  const { event } = selection;
  if (event === NONE) return selectFirstInView();
  const row = rowsFromTop[rowsFromTop.indexOf(rowOf(event)) + direction];
  if (row) selectAndReveal(nearestIn(row, clamp((starts[event] + ends[event]) / 2, view.from, view.to)));
}

// clear takes away the selection, or if there is none, the search and the evidence.
function clear() {
  if (selection.event !== NONE) return select(NONE);
  search("");
  markEvidence(null);
}

const panLeft = () => pan(-plotWidth() / 8);
const panRight = () => pan(plotWidth() / 8);
const scrollPanes = (direction) => panes.forEach((pane) => scrollPane(pane, direction * 2 * ROW));

const keys = new Map(Object.entries({
  w: zoomIn, "+": zoomIn, "=": zoomIn,
  s: zoomOut, "-": zoomOut,
  a: panLeft,
  d: panRight,
  arrowleft: ({ shiftKey }) => (shiftKey ? selectAlongRow(-1) : panLeft()),
  arrowright: ({ shiftKey }) => (shiftKey ? selectAlongRow(1) : panRight()),
  arrowup: ({ shiftKey }) => (shiftKey ? selectAcrossRows : scrollPanes)(-1),
  arrowdown: ({ shiftKey }) => (shiftKey ? selectAcrossRows : scrollPanes)(1),
  "[": () => selectAlongRow(-1),
  "]": () => selectAlongRow(1),
  0: showAll,
  f: focusSelection,
  c: () => selection.event !== NONE && toggleFold(rowOf(selection.event).track),
  x: () => toggleShrinking(panes[1].groups),
  "/": () => byId("search").select(),
  escape: clear,
}));

document.addEventListener("keydown", (press) => {
  const action = keys.get(press.key.toLowerCase());
  if (!action || isShortcut(press) || press.target === byId("search")) return;
  if (press.key.startsWith("Arrow") && press.target.closest("footer, #divider, #notices")) return;
  press.preventDefault();
  hover(NONE);
  action(press);
});

byId("search").addEventListener("input", ({ target }) => search(target.value));
byId("search").addEventListener("keydown", ({ key, shiftKey }) => {
  if (key === "Enter") goToMatch(shiftKey ? -1 : 1);
  if (key === "Escape") {
    search("");
    canvas.focus();
  }
});

divider.addEventListener("keydown", ({ key }) => {
  if (key === "ArrowUp") resizeFooter(footer.offsetHeight + 2 * ROW);
  if (key === "ArrowDown") resizeFooter(footer.offsetHeight - 2 * ROW);
});
