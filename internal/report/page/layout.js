
// Where each row is on the canvas. Threads and streams scroll apart, so that deep stacks
// never push the GPU out of sight. A row that lacks room gets thinner, and is never hidden.

const GUTTER = 148;
const OVERVIEW = 26;
const RULER = 20;
const HEADING = 20;
const ROW = 19;
const TRACK_GAP = 7;
const CPU_SHARE = 0.34; // of the height, when both panes want more than there is
const LEAST_ROWS = 3; // a tall track shrinks to the height of these before others shrink at all
const LEAST_NAMED_SCALE = 0.3; // below this, headings move to the gutter and leave their room to the tracks
const LEAST_SCALE = 0.25;

const canvas = byId("timeline");

function newPane(gpu) {
  const own = groups.filter((group) => group.gpu === gpu);
  return { gpu, groups: own, tracks: own.flatMap((group) => group.tracks), top: 0, height: 0, content: 0, scroll: 0 };
}

const panes = [newPane(false), newPane(true)];
const paneOf = (track) => panes[Number(track.group.gpu)];
const topOf = (track) => paneOf(track).top - paneOf(track).scroll + track.top;
const rowTop = ({ track, depth }) => Math.round(topOf(track) + track.padding + depth * track.rowHeight);
const boxHeight = ({ rowHeight }) => (rowHeight < ROW ? Math.max(Math.floor(rowHeight) - 1, 1) : ROW - 2);

// placeTracks stacks a pane. The tracks of a group that may shrink get the height of
// mostRows rows at most, times scale.
function placeTracks(pane, { mostRows = Infinity, scale = 1, inGutter = false } = {}) {
  pane.content = 0;
  for (const group of pane.groups) {
    group.top = pane.content;
    group.namedInGutter = inGutter && group.mayShrink;
    if (!group.namedInGutter) pane.content += HEADING;
    for (const track of group.tracks) {
      const wanted = track.folded ? 1 : track.rows.length;
      track.top = pane.content;
      track.height = group.mayShrink ? Math.floor((Math.min(wanted, mostRows) * ROW + TRACK_GAP) * scale) : wanted * ROW + TRACK_GAP;
      track.rowHeight = Math.min((track.height - 1) / track.rows.length, ROW);
      track.padding = (track.height - track.rows.length * track.rowHeight) / 2;
      pane.content += track.height;
    }
    group.height = pane.content - group.top;
    group.shrunk = group.namedInGutter || group.tracks.some((track) => !track.folded && track.rowHeight < ROW);
  }
}

// fitTracks shrinks a pane towards its height: first the tallest tracks, and then all.
function fitTracks(pane) {
  let mostRows = pane.tracks.reduce((most, track) => Math.max(most, track.rows.length), 0);
  while (pane.content > pane.height && mostRows > LEAST_ROWS) placeTracks(pane, { mostRows: --mostRows });
  const flexible = sum(pane.tracks.filter((track) => track.group.mayShrink), (track) => track.height);
  if (flexible === 0) return;
  const scaleToFit = () => 1 - (pane.content - pane.height) / flexible;
  const inGutter = pane.groups.length > 1 && scaleToFit() < LEAST_NAMED_SCALE;
  placeTracks(pane, { mostRows, inGutter });
  placeTracks(pane, { mostRows, inGutter, scale: clamp(scaleToFit(), LEAST_SCALE, 1) });
}

function arrange() {
  const [cpu, gpu] = panes;
  const room = view.height - OVERVIEW - RULER;
  for (const pane of panes) placeTracks(pane);
  cpu.top = OVERVIEW + RULER;
  cpu.height = Math.min(cpu.content, Math.max(room - gpu.content, Math.round(room * CPU_SHARE)));
  gpu.top = cpu.top + cpu.height;
  gpu.height = room - cpu.height;
  fitTracks(gpu);
  for (const pane of panes) scrollPane(pane, 0);
}

function toggleFold(track) {
  track.folded = !track.folded;
  arrange();
}

const canResize = (group) => group?.gpu && (group.shrunk || !group.mayShrink);

// toggleShrinking gives some devices their full height, or lets them shrink again.
function toggleShrinking(devices) {
  const mayShrink = !devices.some((group) => group.mayShrink);
  for (const group of devices) group.mayShrink = mayShrink;
  arrange();
}

function scrollPane(pane, pixels) {
  pane.scroll = Math.round(clamp(pane.scroll + pixels, 0, pane.content - pane.height));
  repaint();
}

const scrollToGroup = (group) => scrollPane(paneOf(group.tracks[0]), group.top - paneOf(group.tracks[0]).scroll);

function scrollToRowOf(event) {
  const row = rowOf(event);
  const pane = paneOf(row.track);
  const y = rowTop(row) - pane.top;
  scrollPane(pane, y - clamp(y, HEADING + 4, pane.height - row.track.rowHeight - 4));
}

const paneAt = (y) => panes.find((pane) => y >= pane.top && y < pane.top + pane.height);

const groupTop = (group, pane) => pane.top - pane.scroll + group.top;

// A heading stays at the top of its pane for as long as its group is in sight.
const headingTop = (group, pane) => clamp(pane.top, groupTop(group, pane), groupTop(group, pane) + group.height - HEADING);

function headingAt(x, y) {
  const pane = paneAt(y);
  return pane?.groups.find((group) => {
    if (group.namedInGutter) return x < GUTTER && y >= groupTop(group, pane) && y < groupTop(group, pane) + group.height;
    return y >= headingTop(group, pane) && y < headingTop(group, pane) + HEADING;
  });
}

function trackAt(x, y) {
  if (headingAt(x, y)) return undefined;
  return paneAt(y)?.tracks.find((track) => y >= topOf(track) && y < topOf(track) + track.height);
}

function rowAt(x, y) {
  const track = trackAt(x, y);
  return track?.rows[clamp(Math.floor((y - topOf(track) - track.padding) / track.rowHeight), 0, track.rows.length - 1)];
}
