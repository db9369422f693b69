"use strict";

// The page's scripts share one scope, in the order that html.go lists them.

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const sum = (list, value) => list.reduce((total, item) => total + value(item), 0);

// element builds a node. Strings among the children stay text.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// isShortcut reports whether a key press is meant for the browser, as Ctrl+F and Alt+← are.
// Many keyboards need Alt for a bracket.
const isShortcut = ({ key, metaKey, ctrlKey, altKey }) => metaKey || (altKey ? !"[]".includes(key) : ctrlKey);

const muted = (text) => element("span", { className: "muted" }, text);

function formatScaled(n, units) {
  let unit = 0;
  for (; Math.abs(n) >= 999.5 && unit < units.length - 1; unit++) n /= 1000;
  const decimals = unit === 0 || Math.abs(n) >= 99.95 ? 0 : Math.abs(n) >= 9.995 ? 1 : 2;
  return `${n.toFixed(decimals)} ${units[unit]}`;
}

const timeUnits = ["ns", "µs", "ms", "s"];
const formatDuration = (ns) => (ns === 0 ? "0" : formatScaled(ns, timeUnits));
const formatBytes = (n) => formatScaled(n, ["B", "kB", "MB", "GB", "TB", "PB"]);
const formatCount = (n) => n.toLocaleString("en-US");
const formatShare = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
const plural = (n, noun) => `${formatCount(n)} ${noun}${n === 1 ? "" : "s"}`;

// formatOffset writes a time with as many digits as tell it from the next, step away.
function formatOffset(ns, step, largest) {
  const unit = clamp(Math.floor(Math.log10(largest) / 3), 0, 3);
  const decimals = Math.max(0, 3 * unit - Math.floor(Math.log10(step)));
  return `${(ns / 1000 ** unit).toFixed(decimals)} ${timeUnits[unit]}`;
}

// formatInstant writes Unix nanoseconds, which only a BigInt holds exactly.
function formatInstant(ns) {
  const second = 1_000_000_000n;
  const fraction = ((ns % second) + second) % second;
  const date = new Date(Number((ns - fraction) / second) * 1000).toISOString();
  return `${date.slice(0, 10)} ${date.slice(11, 19)}.${String(fraction).padStart(9, "0")} UTC`;
}

// A split divides a time into states, as { busy: 3, idle: 1 } does. Each state has a class in the style sheet.
const splitTotal = (split) => sum(Object.values(split), Number);
const stateSwatch = (state) => element("span", { className: `swatch ${state}` });

function splitBar(split) {
  const pieces = Object.entries(split).map(([className, time]) => {
    const piece = element("span", { className });
    piece.style.width = formatShare(time, splitTotal(split));
    return piece;
  });
  return element("div", { className: "bar" }, ...pieces);
}

function splitLegend(split) {
  const entry = ([state, time]) =>
    element("span", {},
      stateSwatch(state), `${state} `, element("b", {}, formatDuration(time)), " ", muted(time > 0 ? formatShare(time, splitTotal(split)) : ""));
  return element("div", { className: "legend" }, ...Object.entries(split).map(entry));
}
