
// The address holds the selection, the search, the zoom, the tab and the evidence shown, so
// that a reload keeps them, a link shares them, and Back undoes them.

// Browsers ignore a page that changes its address about ten times a second.
const REPLACE_DELAY = 120;

const saved = { state: {}, changed: "", timer: 0 };

function currentState() {
  return {
    event: selection.event === NONE ? "" : String(selection.event),
    evidence: shownEvidence ? String(allEvidence.indexOf(shownEvidence)) : "",
    search: found.query,
    from: showsAll() ? "" : String(Math.round(view.from)),
    to: showsAll() ? "" : String(Math.round(view.to)),
    tab: currentTab === firstTab ? "" : currentTab.id,
  };
}

const addressOf = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value !== ""))}`;

function replaceAddress() {
  clearTimeout(saved.timer);
  saved.timer = 0;
  history.replaceState(null, "", addressOf(saved.state));
}

// saveAddress gives each selection an entry in the history. Other changes share one for
// as long as they are of one kind, as in zooming or typing.
function saveAddress() {
  const state = currentState();
  const differs = (key) => state[key] !== saved.state[key];
  const changed = ["evidence", "event", "search", "tab"].find(differs) ?? (["from", "to"].some(differs) ? "zoom" : "");
  if (changed === "") return;
  if (["evidence", "event"].includes(changed) || changed !== saved.changed) {
    if (saved.timer) replaceAddress();
    history.pushState(null, "", addressOf(state));
  } else {
    saved.timer ||= setTimeout(replaceAddress, REPLACE_DELAY);
  }
  Object.assign(saved, { state, changed });
}

// loadAddress ignores what makes no sense, since anyone may have written the address.
function loadAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const [event, evidence, from, to] = ["event", "evidence", "from", "to"].map((key) => Number(given.get(key) || NaN));
  const tab = tabs.find(({ id }) => id === given.get("tab")) ?? firstTab;
  if (tab !== currentTab) showTab(tab);
  markEvidence(allEvidence[evidence] ?? null);
  search(given.get("search") ?? "");
  select(Number.isInteger(event) && event >= 0 && event < eventCount ? event : NONE);
  if (selection.event !== NONE) scrollToRowOf(selection.event);
  if (Number.isFinite(to - from) && from < to) show(from, to - from);
  else showAll();
  clearTimeout(saved.timer);
  Object.assign(saved, { state: currentState(), changed: "", timer: 0 });
}
