
// The panel that explains the selected event.

function swatch(kind, name) {
  const node = element("span", { className: "swatch" });
  node.style.background = theme.tints[tintOf(kind, name)];
  return node;
}

function linkTo(event, text = nameOf(event)) {
  const onclick = (click) => {
    click.preventDefault();
    goTo(event);
  };
  return element("a", { href: "#", onclick }, text);
}

// facts takes entries of a term and the nodes that describe it.
function facts(id, entries) {
  const nodes = entries.flatMap(([term, ...description]) => [element("dt", {}, term), element("dd", {}, ...description)]);
  return element("dl", { id }, ...nodes);
}

function factsOf(event) {
  const { track } = rowOf(event);
  const entries = [];
  if (templateOf(event).kind !== "mark") {
    entries.push(["Duration", formatDuration(durationOf(event)), muted(` · ${formatCount(BigInt(columns.duration[event]))} ns`)]);
  }
  entries.push(["Start", formatInstant(exactStartOf(event))], ["On", `${track.name} · ${track.group}`]);

  const launch = launchOf(event);
  if (launch !== NONE) {
    const lead = starts[event] - starts[launch];
    const when = `${formatDuration(Math.abs(lead))} ${lead < 0 ? "later" : "earlier"}`;
    entries.push(["Launch", linkTo(launch), muted(` on ${rowOf(launch).track.name}, ${when}`)]);
  } else if (templateOf(event).isOperation) {
    entries.push(["Launch", muted("not recorded")]);
  } else if (view.launched.length > 0) {
    const [first] = view.launched;
    const time = view.launched.reduce((sum, operation) => sum + durationOf(operation), 0);
    const what = view.launched.length > 1 ? plural(view.launched.length, "operation") : nameOf(first);
    entries.push(["Launched", linkTo(first, what), muted(` · ${formatDuration(time)} of device time`)]);
  }

  const ranges = view.ancestors.filter((ancestor) => ancestor !== launch);
  if (ranges.length > 0) entries.push(["Ranges", ...ranges.flatMap((range) => [muted(" › "), linkTo(range)]).slice(1)]);
  for (const { trace, time, event: summary } of columns.blockers[event] ?? []) {
    const who = summary === NONE ? [] : [linkTo(summary), " "];
    entries.push(["Blocked by", ...who, `for ${formatDuration(time)}`, muted(` · trace ${trace}`)]);
  }
  const others = columns.otherBlockers[event];
  if (others) entries.push(["Blocked by", `others for ${formatDuration(others)}`]);
  entries.push(["Trace", traceOf(event)]);
  return entries;
}

function attributesOf(event) {
  const own = [["gpu.correlation.id", columns.correlation[event]], ["gpu.launch.delay_ns", columns.launchDelay[event]]];
  return [...templateOf(event).attributes, ...own.filter(([, value]) => value !== null)]
    .map(([key, value]) => [key, String(value)])
    .sort(([a], [b]) => (a < b ? -1 : 1));
}

function showDetails() {
  const event = view.selected;
  if (event === NONE) {
    byId("details").replaceChildren(
      element("p", { className: "empty" }, "Click a kernel to see its launch, its ranges and its attributes."));
    return;
  }
  const { kind, name, split } = templateOf(event);
  const attributes = attributesOf(event);
  byId("details").replaceChildren(
    element("h2", {}, swatch(kind, name),
      element("span", { className: "clip", title: nameOf(event) }, nameOf(event)), element("span", { className: "badge" }, kind)),
    ...(split ? [splitLegend(split), splitBar(split)] : []),
    facts("facts", factsOf(event)),
    ...(attributes.length > 0 ? [element("h3", {}, "Attributes"), facts("attributes", attributes)] : []));
}
