
// What the page says first: the main finding, and the wall-clock use of each device.

function useRow(device) {
  const use = useOf(device);
  return [
    element("span", { className: "clip", title: `${device.name} ${device.detail}` }, device.name),
    element("div", {}, splitBar(use)),
    ...Object.entries(use).map(([state, time]) =>
      element("span", { title: `${formatDuration(time)} of ${formatDuration(device.window)}` },
        stateSwatch(state), `${state} `, element("b", {}, formatShare(time, device.window)))),
  ];
}

function headline([main, ...others]) {
  const onclick = () => {
    showTab(tabs[0]);
    if (main.evidence) goToEvidence(main.evidence[0]);
  };
  return [element("button", { className: "link", onclick }, main.title), others.length > 0 ? muted(` And ${plural(others.length, "more finding")}.`) : ""];
}

byId("overview").textContent = byId("overview").title = data.overview;
byId("headline").append(...(data.findings.rows ? headline(data.findings.rows) : []));
byId("use").append(...(data.topDevices ?? []).map((device) => element("div", {}, ...useRow(device))));
byId("notices").append(...(data.notices ?? []).map((text) => element("p", { className: "notice" }, text)));
