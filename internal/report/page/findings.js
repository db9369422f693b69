
// The findings, and the evidence of one of them on the timeline.

// A finding that holds for several devices has a piece of evidence for each.
const allEvidence = (data.findings.rows ?? []).flatMap((finding) => finding.evidence ?? []);
let shownEvidence = null;

// eventOf returns the event whose times best match those of some evidence, or NONE.
function eventOf({ from, to, selectIn, name }) {
  const likeness = (i) => (Math.min(ends[i], to) - Math.max(starts[i], from)) / (Math.max(ends[i], to) - Math.min(starts[i], from));
  const candidates = eventsWhere((i) => likeness(i) > 0 && (!name || nameOf(i) === name) && groupOf(i) === groups[selectIn]);
  return candidates.reduce((best, i) => (best === NONE || likeness(i) > likeness(best) ? i : best), NONE);
}

function markEvidence(evidence) {
  shownEvidence = evidence;
  for (const group of [evidence?.device, evidence?.threads]) if (groups[group]) scrollToGroup(groups[group]);
  repaint();
}

function goToEvidence(evidence) {
  const event = eventOf(evidence);
  search("");
  markEvidence(evidence);
  select(event);
  if (event !== NONE) scrollToRowOf(event);
  showAround(evidence.from, evidence.to);
}

function evidenceButton(evidence, ...content) {
  const onclick = (click) => {
    click.stopPropagation();
    goToEvidence(evidence);
  };
  return element("button", { className: "link", onclick }, ...content);
}

function findingItem({ kind, time, title, text, remedy, evidence = [] }) {
  const item = element("div", { className: "finding" },
    element("p", {}, element("b", {}, title), " ", element("code", {}, `${kind} · ${formatDuration(time)}`),
      ...evidence.map((one) => evidenceButton(one, one.button))),
    element("p", {}, text),
    element("p", {}, element("b", {}, "Remedy: "), remedy));
  // A click that ends the selecting of text is not meant for the finding.
  if (evidence.length > 0) item.onclick = () => getSelection().isCollapsed && goToEvidence(evidence[0]);
  return item;
}
