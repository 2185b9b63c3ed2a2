// The editor's map: it shows a draft's boundary and exclusions, and adds the shapes that the user draws.

import { createButton, createElement, showToast } from "../../lib/dom.js";
import { createMosaicLayer, createProjection, MapView } from "../../lib/map.js";
import { createLegend, STYLES } from "./shared.js";

const DEFAULT_BUFFER_M = 5;
export const MAX_LISTED_EXCLUSION_COUNT = 12;
const TOOLS = {
  boundary: { label: "Boundary", type: "Polygon", minPointCount: 3, hint: "Tap each corner of the field." },
  area: { label: "Area", type: "Polygon", minPointCount: 3, hint: "Tap around a pond, a yard or a stand of trees." },
  line: { label: "Line", type: "LineString", minPointCount: 2, hint: "Tap along a power line or a ditch." },
  point: { label: "Pole", type: "Point", minPointCount: 1, hint: "Tap a pole, a tree or a well." },
};

export function createExclusion(geometry) {
  return { geometry, kind: "no_fly", buffer_m: DEFAULT_BUFFER_M, downwind_buffer_m: 0 };
}

/** Returns the rings of each polygon, a line as one ring, and a point as a ring of one vertex. */
function listParts({ type, coordinates }) {
  return { Point: [[[coordinates]]], LineString: [[coordinates]], Polygon: [coordinates], MultiPolygon: coordinates }[type];
}

export class ShapeEditor {
  #draft;
  #onChange;
  #mosaic = null;
  #projection = null;
  #tool = null;
  #map = new MapView({ label: "The field and its exclusions", onTap: (point) => this.#addPoint(point) });
  #hint = createElement("p", { class: "hint grow", role: "status" });
  #undoButton = createButton("Undo", () => this.#undoPoint(), { class: "small" });
  #finishButton = createButton("Finish", () => this.#finishShape(), { class: "small primary" });
  #toolButtons = Object.entries(TOOLS).map(([name, { label }]) => createButton(label, () => this.#selectTool(name), { "data-tool": name }));

  /** `draft` is edited in place. Its `sketch` holds the unfinished shape, so that a reload does not lose it. */
  constructor(draft, onChange) {
    this.#draft = draft;
    this.#onChange = onChange;
    this.#tool = draft.sketch?.tool ?? null;
    const legend = createLegend([
      ["No-fly", STYLES.no_fly.stroke],
      ["No spray, may be overflown", STYLES.overfly.stroke],
      ["Downwind buffer", STYLES.sensitive.stroke, "dashed"],
    ]);
    this.element = createElement(
      "div",
      { class: "stack job-map editing" },
      createElement("div", { class: "segmented", role: "group", "aria-label": "Draw" }, this.#toolButtons),
      this.#map.element,
      createElement("div", { class: "row" }, this.#hint, this.#undoButton, this.#finishButton),
      legend,
    );
    this.fitView();
  }

  setMosaic(mosaic) {
    this.#mosaic = mosaic;
    this.fitView();
  }

  fitView() {
    const { boundary } = this.#draft;
    const points = boundary ? listParts(boundary).flat(2) : this.#mosaic?.corners;
    this.#projection = points ? createProjection(...points[0]) : null;
    if (points) this.#map.fitPoints(points.map(this.#projection.toMetres));
    this.render();
  }

  render() {
    const { boundary, sketch } = this.#draft;
    const pointCount = sketch?.points.length ?? 0;
    const tool = TOOLS[this.#tool];
    for (const button of this.#toolButtons) button.ariaPressed = button.dataset.tool === this.#tool;
    this.#undoButton.hidden = !pointCount;
    this.#finishButton.hidden = !tool || pointCount < tool.minPointCount;
    this.#hint.textContent = this.#projection ? (tool?.hint ?? "Choose what to draw, and tap the map.") : "Upload a boundary, or a mosaic to draw one on.";
    this.element.classList.toggle("empty", !this.#projection);
    if (!this.#projection) return;
    const { toMetres } = this.#projection;
    const sketchPoints = sketch?.points.map(toMetres) ?? [];
    this.#map.setLayer("mosaic", this.#mosaic && createMosaicLayer(this.#mosaic, this.#projection));
    this.#map.setLayer("boundary", boundary && { ...STYLES.boundary, ...(this.#mosaic && { stroke: "#fff", fill: "#ffffff22" }), polygons: listParts(boundary).map((rings) => rings.map((ring) => ring.map(toMetres))) });
    this.#map.setLayer("exclusions", { draw: (context) => this.#draft.exclusions.forEach((exclusion, index) => this.#drawExclusion(context, exclusion, index)) });
    this.#map.setLayer("sketch", { lines: [sketchPoints], points: sketchPoints, stroke: "#0b63b5", fill: "#fff", width: 2.5 });
  }

  #drawExclusion(context, { geometry, kind, buffer_m, downwind_buffer_m }, index) {
    const rings = listParts(geometry).flat().map((ring) => ring.map((point) => this.#map.toPixel(this.#projection.toMetres(point))));
    const { stroke, fill } = STYLES[kind];
    const strokePath = (colour, width) => {
      Object.assign(context, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
      context.stroke();
    };
    context.beginPath();
    for (const ring of rings) {
      context.moveTo(ring[0][0] + 0.01, ring[0][1]); // a path of no length has no caps
      for (const point of ring) context.lineTo(...point);
    }
    context.fillStyle = fill;
    if (geometry.type.endsWith("Polygon")) context.fill("evenodd");
    if (downwind_buffer_m) strokePath("#00796b26", 2 * downwind_buffer_m * this.#map.pixelsPerMetre);
    if (buffer_m) strokePath(fill, 2 * buffer_m * this.#map.pixelsPerMetre);
    strokePath(stroke, geometry.type === "Point" ? 8 : 2.5);
    if (index >= MAX_LISTED_EXCLUSION_COUNT) return; // only these have a number in the form
    const [x, y] = rings[0][0];
    Object.assign(context, { font: "700 14px system-ui, sans-serif", fillStyle: stroke, strokeStyle: "#fff", lineWidth: 4 });
    context.strokeText(index + 1, x + 7, y - 7);
    context.fillText(index + 1, x + 7, y - 7);
  }

  #selectTool(name) {
    if (!this.#projection) return showToast("First upload a boundary or a mosaic, so that the map has a position.", "danger");
    const previous = this.#tool;
    if (previous && this.#draft.sketch?.points.length >= TOOLS[previous].minPointCount) this.#finishShape();
    this.#tool = name === previous ? null : name;
    this.#setSketch(null);
  }

  #addPoint(point) {
    if (!this.#tool || !this.#projection) return;
    this.#setSketch({ tool: this.#tool, points: [...(this.#draft.sketch?.points ?? []), this.#projection.toDegrees(point)] });
    if (this.#tool === "point") this.#finishShape();
  }

  #undoPoint() {
    this.#setSketch({ tool: this.#tool, points: this.#draft.sketch.points.slice(0, -1) });
  }

  #finishShape() {
    const { points } = this.#draft.sketch;
    const { type } = TOOLS[this.#tool];
    const geometry = { type, coordinates: { Point: points[0], LineString: points, Polygon: [[...points, points[0]]] }[type] };
    if (this.#tool === "boundary") this.#draft.boundary = geometry;
    else this.#draft.exclusions.push(createExclusion(geometry));
    if (this.#tool !== "point") this.#tool = null;
    this.#setSketch(null);
  }

  #setSketch(sketch) {
    this.#draft.sketch = sketch;
    this.#onChange();
  }
}
