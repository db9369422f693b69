
function applyTheme() {
  readTheme();
  showTab(currentTab);
  showDetails();
  repaint();
}

function resize() {
  view.width = canvas.clientWidth;
  view.height = canvas.clientHeight;
  canvas.width = Math.round(view.width * devicePixelRatio);
  canvas.height = Math.round(view.height * devicePixelRatio);
  context.scale(devicePixelRatio, devicePixelRatio);
  measureActivity();
  arrange();
  paint(); // at once, since resizing has cleared the canvas
}

// A window that moves to another screen keeps its size, but needs other pixels.
function followResolution() {
  const onChange = () => {
    resize();
    followResolution();
  };
  matchMedia(`(resolution: ${devicePixelRatio}dppx)`).addEventListener("change", onChange, { once: true });
}

byId("theme").addEventListener("click", () => {
  document.documentElement.dataset.theme = theme.dark ? "light" : "dark";
  applyTheme();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", applyTheme);

applyTheme();
resize();
loadAddress();
addEventListener("hashchange", loadAddress);
followResolution();
new ResizeObserver(resize).observe(canvas);
