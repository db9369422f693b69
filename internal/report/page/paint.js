
// Drawing. A frame costs a few binary searches for each pixel, however many events there are.

const context = canvas.getContext("2d", { alpha: false });
const LEAST_LABEL_HEIGHT = 9;
const MAX_ARROWS = 200;

// Each tint is a hue with its chroma. Kernels are vivid and CPU work is pale.
const kernelHues = [150, 255, 300, 185, 25, 125, 335, 225];
const rangeHues = [250, 200, 290, 160, 60, 340];
const tints = [
  ...kernelHues.map((hue) => ({ hue, chroma: 0.13, strong: true })),
  ...rangeHues.map((hue) => ({ hue, chroma: 0.05 })),
];
const addTint = (tint) => tints.push(tint) - 1;
const kindTints = {
  memcpy: addTint({ hue: 75, chroma: 0.14, strong: true }),
  memset: addTint({ hue: 100, chroma: 0.08, strong: true }),
  call: addTint({ hue: 260, chroma: 0.025, strong: true }),
  mark: addTint({ hue: 5, chroma: 0.16, strong: true }),
  summary: addTint({ hue: 260, chroma: 0.008, faint: true }),
};

// The work of a selected request and of its blockers has the colours of busy and blocked time.
const markTints = { [OWN_WORK]: addTint({ color: "busy" }), [BLOCKING_WORK]: addTint({ color: "blocked" }) };

// The kernels that take most time get colours of their own.
const kernelRanks = new Map(data.kernels.rows?.map((kernel, rank) => [kernel.name, rank]));

function tintOf(kind, name) {
  if (kind in kindTints) return kindTints[kind];
  if (kind !== "range") return (kernelRanks.get(name) ?? 0) % kernelHues.length;
  let hash = 0;
  for (const letter of name.replace(/\d/g, "")) hash = (hash * 31 + letter.codePointAt(0)) >>> 0;
  return kernelHues.length + (hash % rangeHues.length);
}
const templateTints = Uint8Array.from(templates, ({ kind, name }) => tintOf(kind, name));

// An event is drawn in one of these shades of its tint: dimmed,
// then from a nearly empty pixel up to a full one.
const shades = [0.14, 0.45, 0.7, 1];
const [DIMMED, SPARSE, HALF, FULL] = shades.keys();
const boxesByFill = Array.from({ length: tints.length * shades.length }, () => []);

const theme = {};

function readTheme() {
  for (const name of ["page", "panel", "line", "grid", "text", "muted", "accent", "arrow", "busy", "blocked", "idle"]) {
    canvas.style.color = `var(--${name})`; // only a real property resolves light-dark()
    theme[name] = getComputedStyle(canvas).color;
  }
  const chosen = document.documentElement.dataset.theme;
  theme.dark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  theme.font = getComputedStyle(canvas).fontFamily;
  theme.tints = tints.map(({ hue, chroma, strong, faint, color }) => {
    if (color) return theme[color];
    const [onLight, onDark] = strong ? [0.77, 0.54] : faint ? [0.93, 0.3] : [0.88, 0.39];
    const lightness = theme.dark ? onDark : onLight;
    return `oklch(${lightness} ${chroma} ${hue})`;
  });
}

let frameRequested = false;

function repaint() {
  if (frameRequested) return;
  frameRequested = true;
  requestAnimationFrame(() => {
    frameRequested = false;
    paint();
    saveAddress();
  });
}

function paint() {
  fill(theme.page, 0, 0, view.width, view.height);
  context.textBaseline = "middle";
  paintRuler();
  for (const pane of panes) clipped(0, pane.top, view.width, pane.height, () => paintPane(pane));
  clipped(GUTTER, panes[0].top, plotWidth(), view.height, paintArrows);
  if (shownEvidence) clipped(GUTTER, OVERVIEW, plotWidth(), view.height, () => paintEvidence(shownEvidence));
  paintOverview();
  byId("shown").value = `${formatDuration(viewSpan())} shown`;
}

function fill(color, x, y, width, height) {
  context.fillStyle = color;
  context.fillRect(x, y, width, height);
}

function write(text, color, x, y, font = "11px") {
  context.font = `${font} ${theme.font}`;
  context.fillStyle = color;
  context.fillText(text, x, y);
}

function clipped(x, y, width, height, draw) {
  context.save();
  context.beginPath();
  context.rect(x, y, width, height);
  context.clip();
  draw();
  context.restore();
}

function paintRuler() {
  const least = Math.max((viewSpan() / plotWidth()) * 110, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((n) => n * power).find((candidate) => candidate >= least);
  for (let tick = Math.max(Math.ceil(view.from / step), 0); tick * step < view.to; tick++) {
    const x = Math.round(xOf(tick * step));
    fill(theme.grid, x, OVERVIEW, 1, view.height);
    write(formatOffset(tick * step, step, view.to), theme.muted, x + 5, OVERVIEW + RULER / 2 + 1);
  }
  if (eventCount === 0) write("Nothing was recorded.", theme.muted, GUTTER, view.height / 2, "13px");
}

// The overview shows how busy the streams were over the whole run, and which part is in view.
const overviewTimeAt = (x) => ((x - GUTTER) / plotWidth()) * (extent + 2 * margin) - margin;
const overviewX = (time) => GUTTER + ((time + margin) / (extent + 2 * margin)) * plotWidth();
let activity = new Path2D();

function measureActivity() {
  const levels = new Float32Array(Math.ceil(plotWidth()));
  for (let i = 0; i < eventCount; i++) {
    if (!templateOf(i).isOperation) continue;
    const [left, right] = [overviewX(starts[i]) - GUTTER, overviewX(ends[i]) - GUTTER];
    for (let x = Math.floor(left); x < right; x++) levels[x] += Math.min(right, x + 1) - Math.max(left, x);
  }
  const devices = panes[1].groups.length || 1;
  const bottom = OVERVIEW - 1;
  activity = new Path2D();
  activity.moveTo(GUTTER, bottom);
  let last = 0;
  [...levels, 0].forEach((level, x) => {
    const height = Math.ceil(Math.min(level / devices, 1) * (OVERVIEW - 8));
    if (height === last) return;
    activity.lineTo(GUTTER + x, bottom - last);
    activity.lineTo(GUTTER + x, bottom - height);
    last = height;
  });
}

function paintOverview() {
  fill(theme.page, 0, 0, view.width, OVERVIEW);
  write("GPU activity", theme.muted, 16, OVERVIEW / 2);
  const [left, right] = [overviewX(view.from), overviewX(view.to)];
  context.fillStyle = theme.busy;
  context.globalAlpha = 0.3;
  context.fill(activity);
  context.globalAlpha = 1;
  clipped(left, 0, right - left, OVERVIEW, () => context.fill(activity));
  fill(theme.line, 0, OVERVIEW - 1, view.width, 1);
  if (showsAll()) return;
  context.strokeStyle = theme.accent;
  context.lineWidth = 1.5;
  context.beginPath();
  context.roundRect(left, 2, Math.max(right - left, 2), OVERVIEW - 4, 3);
  context.stroke();
}

function paintPane(pane) {
  const inSight = (top, height) => top + height > pane.top && top < pane.top + pane.height;
  const visible = pane.tracks.filter((track) => inSight(topOf(track), track.height));
  clipped(GUTTER, pane.top, plotWidth(), pane.height, () => {
    paintRows(visible.flatMap((track) => track.rows).filter((row) => inSight(rowTop(row), row.track.rowHeight)));
    for (const event of selection.ancestors) outline(event, pane, theme.arrow, 1);
    outline(view.hovered, pane, theme.muted, 1);
    outline(selection.event, pane, theme.text, 2);
  });
  for (const track of visible) paintTrackName(track, pane);
  fill(theme.line, GUTTER - 1, pane.top, 1, pane.height);
  if (pane.content > pane.height) {
    const scale = (pane.height - HEADING) / pane.content;
    fill(theme.idle, GUTTER, pane.top + HEADING + pane.scroll * scale, 4, pane.height * scale);
  }
  for (const group of pane.groups) if (inSight(groupTop(group, pane), group.height)) paintHeading(group, pane);
  fill(theme.line, 0, pane.top, view.width, 1);
}

function paintHeading(group, pane) {
  const [top, width, height] = group.namedInGutter ? [groupTop(group, pane), GUTTER, group.height] : [headingTop(group, pane), view.width, HEADING];
  const y = top + height / 2 + 1;
  fill(theme.panel, 0, top, width, height);
  if (canResize(group)) write(group.shrunk ? "▸" : "▾", theme.muted, 5, y);
  if (group.namedInGutter) {
    fill(theme.line, 0, top + height - 1, view.width, 1);
    write(fitted(group.name, GUTTER - 22), theme.text, 16, y);
  } else {
    write(group.gpu ? group.name : `CPU · ${group.name}`, theme.text, 16, y, "600 11px");
  }
}

function paintTrackName(track, pane) {
  const [top, line] = [topOf(track), Math.min(track.height, ROW + TRACK_GAP)];
  fill(theme.grid, 0, top + track.height - 1, view.width, 1);
  if (track.height < LEAST_LABEL_HEIGHT) return;
  const y = clamp(pane.top + HEADING, top, top + track.height - line) + line / 2; // stays in sight
  if (track.rows.length > 1) write(track.folded ? "▸" : "▾", theme.muted, 15, y);
  write(fitted(track.name, GUTTER - 34), theme.text, 28, y, `${Math.min(track.height, 11)}px`);
}

// paintRows gathers boxes by fill first: to change the fill costs more than to draw a box.
function paintRows(visibleRows) {
  const labelled = [];
  for (const row of visibleRows) gatherBoxes(row, labelled);
  boxesByFill.forEach((boxes, index) => {
    if (boxes.length === 0) return;
    context.fillStyle = theme.tints[Math.floor(index / shades.length)];
    context.globalAlpha = shades[index % shades.length];
    for (let i = 0; i < boxes.length; i += 4) context.fillRect(boxes[i], boxes[i + 1], boxes[i + 2], boxes[i + 3]);
    boxes.length = 0;
  });
  context.font = `11px ${theme.font}`;
  for (const box of labelled) paintLabel(box);
  context.globalAlpha = 1;
}

function gatherBoxes(row, labelled) {
  const [top, height] = [rowTop(row), boxHeight(row.track)];
  const perPixel = viewSpan() / plotWidth();
  let event = firstAtLeast(reach, view.from, row.first, row.limit);
  while (event < row.limit && starts[event] <= view.to) {
    const left = Math.floor(Math.max(xOf(starts[event]), GUTTER));
    let width = Math.floor(Math.min(xOf(ends[event]), view.width + 1)) - left;
    let next = event + 1;
    let shade = FULL;
    if (durationOf(event) < perPixel || width < 1) {
      // One box stands for the events that start in this pixel, but for a last one that is wide.
      next = firstAtLeast(starts, timeAt(left + 1), next, row.limit);
      if (next - 1 > event && durationOf(next - 1) >= perPixel) next--;
      const fullness = (covered[next] - covered[event]) / perPixel;
      shade = fullness > 0.6 ? FULL : fullness > 0.25 ? HALF : SPARSE;
      width = 1;
    }
    let tint = templateTints[columns.template[event]];
    if (marks) {
      const firstMarked = firstAtLeast(markedBefore, markedBefore[event] + 1, event + 1, next + 1) - 1;
      shade = firstMarked < next ? FULL : DIMMED;
      if (shade === FULL) tint = markTints[marks[firstMarked]] ?? tint;
    }
    if (templateOf(event).kind === "mark") [width, shade] = [3, shade && FULL];
    else if (width > 3) width--; // a gap tells neighbours apart

    const boxes = boxesByFill[tint * shades.length + shade];
    const last = boxes.length - 4;
    if (last >= 0 && boxes[last + 1] === top && boxes[last] + boxes[last + 2] === left) boxes[last + 2] += width;
    else boxes.push(left, top, width, height);
    if (width > 36 && height >= LEAST_LABEL_HEIGHT) labelled.push({ event, left, top, width, height, dimmed: shade === DIMMED });
    event = next;
  }
}

function paintLabel({ event, left, top, width, height, dimmed }) {
  const METER = 32;
  const { split, isRequest } = templateOf(event);
  context.globalAlpha = dimmed ? 0.35 : 1;
  let [text, x] = [nameOf(event), left + 4];
  if (event in columns.steps) {
    text += ` · own time ${formatDuration(columns.steps[event].ownTime)}`;
  } else if (isRequest) {
    // A small meter, since a strip as wide as the box would seem to say when each part was.
    for (const state of width > METER + 8 ? Object.keys(split) : []) {
      const part = (METER * split[state]) / splitTotal(split);
      fill(theme[state], x, top + (height - 7) / 2, part, 7);
      x += part;
    }
    x += 5;
    const state = split.blocked > split.busy ? "blocked" : "busy";
    text += ` · ${formatShare(split[state], splitTotal(split))} ${state}`;
  }
  const room = left + width - 4 - x;
  if (room < 20) return;
  let label = fitted(text, room);
  if (label !== text) label = fitted(text.split("::").at(-1), room); // a name's end says more than its namespaces
  context.fillStyle = theme.text;
  context.fillText(label, x, top + height / 2 + 0.5);
}

const letterWidths = new Map();

// fitted cuts text to a width, in the font of labels.
function fitted(text, room) {
  const ELLIPSIS = 9;
  let [length, fitting] = [0, 0];
  for (const letter of text) {
    if (!letterWidths.has(letter)) {
      context.font = `11px ${theme.font}`;
      letterWidths.set(letter, context.measureText(letter).width);
    }
    room -= letterWidths.get(letter);
    if (room < 0) return `${text.slice(0, fitting)}…`;
    length += letter.length;
    if (room >= ELLIPSIS) fitting = length;
  }
  return text;
}

// onScreen keeps a coordinate small enough for the canvas to draw exactly.
const onScreen = (x) => clamp(x, -view.width, 2 * view.width);

function outline(event, pane, color, lineWidth) {
  if (event === NONE || paneOf(rowOf(event).track) !== pane) return;
  const { left, right, top, height } = boxOf(event);
  context.strokeStyle = color;
  context.lineWidth = lineWidth;
  const x = Math.floor(onScreen(left));
  const inset = (lineWidth % 2) / 2;
  context.strokeRect(x + inset, top + inset, Math.max(Math.floor(onScreen(right)) - x - 1 - 2 * inset, 1), height - 2 * inset);
}

// paintEvidence shades the stretch of time that a finding points to, and names it on the ruler.
function paintEvidence({ from, to, label }) {
  const [left, right] = [Math.round(onScreen(xOf(from))), Math.round(onScreen(xOf(to)))];
  context.globalAlpha = 0.08;
  fill(theme.accent, left, OVERVIEW, right - left, view.height);
  context.globalAlpha = 1;
  for (const x of [left, right]) fill(theme.accent, x, OVERVIEW, 1, view.height);
  if (right < GUTTER) return;
  const x = Math.max(left, GUTTER);
  context.font = `600 11px ${theme.font}`;
  fill(theme.accent, x, OVERVIEW, Math.max(right - x, context.measureText(label).width + 12), RULER);
  write(label, theme.page, x + 6, OVERVIEW + RULER / 2 + 1, "600 11px");
}

// paintArrows joins each launch to its operation.
function paintArrows() {
  const [cpu, gpu] = panes;
  const stride = Math.ceil(selection.launched.length / MAX_ARROWS);
  context.strokeStyle = context.fillStyle = theme.arrow;
  context.lineWidth = selection.launched.length > 1 ? 1 : 1.75;
  context.globalAlpha = selection.launched.length > 20 ? 0.4 : 1;
  for (let i = 0; i < selection.launched.length; i += stride) {
    const launch = launchOf(selection.launched[i]);
    if (launch === NONE) continue;
    const [from, to] = [boxOf(launch), boxOf(selection.launched[i])];
    const [x0, y0] = [onScreen((from.left + from.right) / 2), clamp(from.top + from.height, cpu.top + HEADING, gpu.top)];
    const [x1, y1] = [onScreen(to.left + Math.min((to.right - to.left) / 2, 5)), clamp(to.top - 1, gpu.top, view.height)];
    const bend = Math.max((y1 - y0) * 0.6, 24);
    context.beginPath();
    context.moveTo(x0, y0);
    context.bezierCurveTo(x0, y0 + bend, x1, y1 - bend, x1, y1 - 6);
    context.stroke();
    context.beginPath();
    context.arc(x0, y0, 2.5, 0, 2 * Math.PI);
    context.moveTo(x1, y1);
    context.lineTo(x1 - 4, y1 - 8);
    context.lineTo(x1 + 4, y1 - 8);
    context.fill();
  }
}
