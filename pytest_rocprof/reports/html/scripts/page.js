"use strict";
// What every script needs. Text from tests and traces enters the page only as text nodes, through element() and shape().

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}
const element = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The JSON value in an element, which holds it gzipped and in base64.
function unpack(holder) {
  if (!holder.unpacked) {
    const text = atob(holder.textContent);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    holder.unpacked = new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }
  return holder.unpacked;
}

// What opens under a row, given its tbody.
async function panelOf({ dataset: { index } }) {
  const size = document.getElementById("panels-0").dataset.size;
  return (await unpack(document.getElementById(`panels-${Math.floor(index / size)}`)))[index % size];
}

// Four digits or, with `step`, as many as tell one tick from the next.
function formatNs(ns, step, reference = ns) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "us"]].find(([s]) => Math.abs(reference) >= s) ?? [1, "ns"];
  const digits = Math.ceil(-Math.log10((step ?? Math.max(Math.abs(ns) / 1000, 1)) / size) - 1e-9);
  return `${(ns / size).toFixed(Math.min(9, Math.max(0, digits)))} ${unit}`;
}

// Round values from low to high, at least `rough` apart, and the step between them.
function roundTicks(low, high, rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return { step, values: Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step) };
}

// At most about `count` round times from low to high, each with its label.
function timeTicks(low, high, count) {
  const { step, values } = roundTicks(low, high, Math.max((high - low) / count, 1));
  return values.map((ns) => [ns, formatNs(ns, step, Math.max(-low, high))]);
}

// The functions that draw charts. If a panel has a field of the same name, its chart is drawn from that field.
const charts = {};

document.body.classList.add("live");
document.getElementById("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  dispatchEvent(new Event("themechange"));
});
