// What the editor and the planner share: units, map styles, the legend and uploads.

import { createElement } from "../../lib/dom.js";
import { MAP_STYLES } from "../../lib/map.js";
import { uploadWithProgress } from "../../lib/tasks.js";

/** Each unit's symbol, and its size in m, m², L, L/ha or m/s. */
export const UNITS = {
  metric: { length: ["m", 1], area: ["ha", 1e4], volume: ["L", 1], rate: ["L/ha", 1], speed: ["m/s", 1] },
  us: { length: ["ft", 0.3048], area: ["ac", 4046.8564224], volume: ["gal", 3.785411784], rate: ["gal/ac", 9.353956228], speed: ["mph", 0.44704] },
};

export const STYLES = {
  boundary: MAP_STYLES.boundary,
  no_fly: MAP_STYLES.exclusion,
  overfly: { stroke: "#9a6200", fill: "#f0a80055", width: 2 },
  sensitive: { stroke: "#00796b", fill: "#00796b44", width: 3, dash: [7, 4] },
  lanes: { stroke: "#5a3fb0", width: 2.5 },
  otherLanes: { stroke: "#5a3fb055", width: 1.5 },
  transits: { stroke: "#46564f", width: 1.5, dash: [5, 4] },
  home: { stroke: "#fff", fill: "#0b5d3b", width: 2.5, radius: 11 },
};

export function convertFromMetric(metricValue, [, size]) {
  return Number((metricValue / size).toPrecision(4));
}

export function formatQuantity(metricValue, [symbol, size]) {
  return `${(metricValue / size).toLocaleString(undefined, { maximumSignificantDigits: 3 })} ${symbol}`;
}

/** `entries` are [text, colour, class]. False ones are skipped. */
export function createLegend(entries) {
  const items = entries.filter(Boolean).map(([text, colour, className]) => {
    const item = createElement("span", { class: className }, text);
    item.style.setProperty("--colour", colour);
    return item;
  });
  return createElement("div", { class: "job-legend" }, items);
}

export function createHeading(title, backHref, ...controls) {
  const backLink = createElement("a", { class: "button small", href: backHref, "aria-label": "Back" }, "‹");
  return createElement("div", { class: "row" }, backLink, createElement("h1", { class: "grow" }, title), controls);
}

/** Uploads `files`, such as the parts of a shapefile, into a new directory, and returns the main one's path. */
export async function uploadMapFiles(files, container) {
  const directory = `uploads/map-${Date.now().toString(36)}`;
  const paths = [];
  for (const file of files) paths.push(await uploadWithProgress(`${directory}/${file.name}`, file, container));
  return paths.find((path) => /\.shp$/i.test(path)) ?? paths[0];
}
