// Live time-series chart. The legend shows the latest or the hovered sample.

import { createDiv, h, setChildren, setText } from "../shared/dom.js";
import { formatCount, formatDuration } from "../shared/format.js";

/** The x-axis uses the shortest span that fits all samples. */
const SPANS_MS = [20_000, 40_000, 60_000, 120_000, 240_000, 600_000];

/** Longer gaps between samples (hidden tab, outage) break the line. */
const GAP_MS = 6000;

const formatCompact = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 }).format;

/** @typedef {{ time: number, values: number[] }} Sample */

/**
 * @param {string} title
 * @param {[label: string, color: string, ...unknown[]][]} series In stacking order.
 * @param {"stacked" | "lines"} kind
 */
export function createChart(title, series, kind) {
  /** @type {Sample[]} */
  let samples = [];
  /** @type {number | null} Relative x position, from 0 to 1. */
  let pointer = null;
  const svg = createSvg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", "aria-hidden": "true" });
  const yLabels = [h("span"), h("span"), h("span", {}, "0")];
  const xLabels = [h("span"), h("span"), h("span", {}, "now")];
  const legendValues = series.map(() => h("strong", {}, "–"));
  const createLegendItem = (/** @type {typeof series[0]} */ [label, color], /** @type {number} */ index) =>
    h("li", { "data-color": color }, `${label} `, legendValues[index]);
  const element = h(
    "figure",
    { class: "chart card" },
    h("figcaption", {}, h("h2", {}, title)),
    createDiv(
      "plot",
      h("div", { class: "y-axis", "aria-hidden": "true" }, yLabels),
      svg,
      h("div", { class: "x-axis", "aria-hidden": "true" }, xLabels),
    ),
    h("ul", { class: "legend" }, series.map(createLegendItem)),
  );

  svg.addEventListener("pointermove", (event) => {
    const { left, width } = svg.getBoundingClientRect();
    pointer = (event.clientX - left) / width;
    render();
  });
  svg.addEventListener("pointerleave", () => {
    pointer = null;
    render();
  });

  function render() {
    const newest = samples.at(-1);
    if (!newest) return;
    const getHeight = (/** @type {Sample} */ { values }, /** @type {number} */ index) =>
      kind === "lines" ? values[index] : values.slice(0, index + 1).reduce((sum, value) => sum + value, 0);
    const heights = samples.flatMap((sample) => series.map((_, index) => getHeight(sample, index)));
    const yMax = getAxisMax(Math.max(...heights));
    const spanMs = SPANS_MS.find((ms) => ms >= newest.time - samples[0].time) ?? Infinity;
    const getX = (/** @type {Sample} */ { time }) => 1000 - (1000 * (newest.time - time)) / spanMs;
    const getPoints = (/** @type {Sample[]} */ segment, /** @type {number} */ index) =>
      segment.map(
        (sample) => `${getX(sample).toFixed(1)},${(100 - (100 * getHeight(sample, index)) / yMax).toFixed(1)}`,
      );

    const shapes = [createSvg("path", { class: "grid", d: "M0 0H1000M0 50H1000M0 100H1000" })];
    for (const segment of splitAtGaps(samples)) {
      series.forEach(([, color], index) => {
        const baseline = kind === "lines" ? [] : getPoints(segment, index - 1).reverse();
        const attributes = { points: [...getPoints(segment, index), ...baseline].join(" "), "data-color": color };
        shapes.push(createSvg(kind === "lines" ? "polyline" : "polygon", attributes));
      });
    }
    const pointerX = 1000 * (pointer ?? 1);
    const nearest = samples.reduce((best, sample) =>
      Math.abs(getX(sample) - pointerX) < Math.abs(getX(best) - pointerX) ? sample : best,
    );
    if (pointer !== null) shapes.push(createSvg("path", { class: "cursor", d: `M${getX(nearest)} 0V100` }));
    setChildren(svg, shapes);
    setText(yLabels[0], formatCompact(yMax));
    setText(yLabels[1], formatCompact(yMax / 2));
    setText(xLabels[0], `${formatDuration(spanMs)} ago`);
    setText(xLabels[1], formatDuration(spanMs / 2));
    legendValues.forEach((node, index) => setText(node, formatCount(nearest.values[index])));
  }

  /** @param {number[]} values One per series. */
  function addSample(values) {
    const time = performance.now();
    samples = [...samples.filter((sample) => time - sample.time <= Math.max(...SPANS_MS)), { time, values }];
    render();
  }

  return { element, addSample };
}

/**
 * Converts counters to per-second rates over three samples: replicas report about once a second, unsynchronized with
 * polling, so a single delta is noisy.
 * @param {(rates: number[]) => void} addSample
 */
export function trackRates(addSample) {
  /** @type {Sample[]} */
  let samples = [];
  return (/** @type {number[]} */ values) => {
    const time = performance.now();
    samples = [...samples.filter((sample) => time - sample.time <= GAP_MS).slice(-2), { time, values }];
    const [oldest] = samples;
    if (time <= oldest.time) return;
    addSample(
      values.map((value, index) => Math.max(0, (1000 * (value - oldest.values[index])) / (time - oldest.time))),
    );
  };
}

/** @param {Sample[]} samples */
function splitAtGaps(samples) {
  const starts = samples.flatMap((sample, index) =>
    index && sample.time - samples[index - 1].time <= GAP_MS ? [] : [index],
  );
  return starts.map((start, index) => samples.slice(start, starts[index + 1]));
}

/**
 * Rounds `max` up so that both it and its half are round numbers.
 * @param {number} max
 */
function getAxisMax(max) {
  const power = 10 ** Math.floor(Math.log10(Math.max(max, 2)));
  const steps = power === 1 ? [2, 4, 6, 8] : [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8];
  return power * (steps.find((step) => step * power >= max) ?? 10);
}

/**
 * @param {"svg" | "path" | "polygon" | "polyline"} tag
 * @param {Record<string, string>} attributes
 * @returns {SVGElement}
 */
function createSvg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
