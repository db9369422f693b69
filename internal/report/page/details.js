
// The panel that explains the selected event.

function swatch({ kind, name }) {
  const node = element("span", { className: "swatch" });
  node.style.background = theme.tints[tintOf(kind, name)];
  return node;
}

// A link's address lets it be copied, or opened in another tab.
function linkTo(event, text = nameOf(event)) {
  const onclick = (click) => {
    if (click.ctrlKey || click.metaKey || click.shiftKey) return;
    click.preventDefault();
    goTo(event);
    byId("details").focus(); // The link that had the focus is gone.
  };
  const room = Math.max(durationOf(event), 1000);
  return element("a", { href: addressOf({ event, from: starts[event] - room, to: ends[event] + room }), onclick }, text);
}

// facts takes entries of a term and the nodes that describe it.
function facts(id, entries) {
  const nodes = entries.flatMap(([term, ...description]) => [element("dt", {}, term), element("dd", {}, ...description)]);
  return element("dl", { id }, ...nodes);
}

function factsOf(event) {
  const { track } = rowOf(event);
  const entries = selection.summaries.filter((summary) => summary in columns.steps).map(ownTimeFact);
  const { kind } = templateOf(event);
  if (kind !== "mark") {
    const meaning = kind === "summary" ? " from first launch to end" : "";
    entries.push(["Duration", formatDuration(durationOf(event)), muted(` · ${formatCount(BigInt(columns.duration[event]))} ns${meaning}`)]);
  }
  entries.push(["Start", formatInstant(exactStartOf(event))], ["On", `${track.name} · ${track.group.name}`]);

  const launch = launchOf(event);
  if (launch !== NONE) {
    const lead = starts[event] - starts[launch];
    const when = `${formatDuration(Math.abs(lead))} ${lead < 0 ? "later" : "earlier"}`;
    entries.push(["Launch", linkTo(launch), muted(` on ${rowOf(launch).track.name}, ${when}`)]);
  } else if (templateOf(event).isOperation) {
    entries.push(["Launch", muted("not recorded")]);
  } else if (selection.launched.length > 0) {
    const [first] = selection.launched;
    const time = sum(selection.launched, durationOf);
    const what = selection.launched.length > 1 ? plural(selection.launched.length, "operation") : nameOf(first);
    entries.push(["Launched", linkTo(first, what), muted(` · ${formatDuration(time)} of device time`)]);
  }

  const ranges = selection.ancestors.filter((ancestor) => ancestor !== launch);
  if (ranges.length > 0) entries.push(["Ranges", ...ranges.flatMap((range) => [muted(" › "), linkTo(range)]).slice(1)]);
  entries.push(...selection.summaries.flatMap(blockerFacts), ["Trace", traceOf(event)]);
  return entries;
}

function ownTimeFact(summary) {
  const { ownTime, wait } = columns.steps[summary];
  const waited = wait > 0 ? `, and ${formatDuration(wait)} of waiting for other ranks` : "";
  return ["Own time", formatDuration(ownTime), muted(` · the step, less its time queued${waited}`)];
}

// blockerFacts accounts for all the blocked time of a summary.
function blockerFacts(summary) {
  const who = (event) => (event === NONE ? "another scope" : linkTo(event, [nameOf(event), ...templateOf(event).labels].join(" ")));
  const lines = blockersOf(summary).map(({ trace, time, event }) => [who(event), ` for ${formatDuration(time)}`, muted(` · trace ${trace}`)]);
  const others = columns.otherBlockers[summary];
  if (others) lines.push([`${lines.length > 0 ? "and " : ""}others for ${formatDuration(others)}`]);
  if (lines.length === 0) return [];
  return [[templateOf(summary).isRequest ? "Blocked by" : "Queued behind", ...lines.map((line) => element("p", { className: "clip" }, ...line))]];
}

// operationList lists some operations, and more of them on request.
function operationList(operations) {
  const PAGE = 50;
  const list = element("ol", { id: "operations" });
  const more = element("button", { id: "more" });
  const addPage = () => {
    const added = operations.slice(list.childElementCount, list.childElementCount + PAGE).map((operation) =>
      element("li", {},
        swatch(templateOf(operation)), element("span", { className: "clip" }, linkTo(operation)), muted(formatDuration(durationOf(operation)))));
    list.append(...added);
    more.textContent = `${formatCount(list.childElementCount)} of ${formatCount(operations.length)} · show more`;
    more.hidden = list.childElementCount === operations.length;
    return added;
  };
  addPage();
  more.onclick = () => addPage()[0].querySelector("a").focus();
  return [element("h3", {}, "Operations"), list, more];
}

function attributesOf(event) {
  const own = [["gpu.correlation.id", columns.correlation[event]], ["gpu.launch.delay_ns", columns.launchDelay[event]]];
  return [...templateOf(event).attributes, ...own.filter(([, value]) => value !== null)]
    .map(([key, value]) => [key, String(value)])
    .sort(([a], [b]) => (a < b ? -1 : 1));
}

function showDetails() {
  const { event } = selection;
  byId("details").scrollTop = 0;
  if (event === NONE) {
    byId("details").replaceChildren(
      element("p", { className: "empty" }, "Click a kernel to see its launch, a request or a step to see its work, or a finding to see its evidence."));
    return;
  }
  const { kind, name, split } = templateOf(event);
  const attributes = attributesOf(event);
  byId("details").replaceChildren(
    element("h2", {}, swatch({ kind, name }),
      element("span", { className: "clip", title: nameOf(event) }, nameOf(event)), element("span", { className: "badge" }, kind)),
    ...(split ? [splitLegend(split), splitBar(split)] : []),
    facts("facts", factsOf(event)),
    ...(selection.launched.length > 1 ? operationList(selection.launched) : []),
    ...(attributes.length > 0 ? [element("h3", {}, "Attributes"), facts("attributes", attributes)] : []));
}
