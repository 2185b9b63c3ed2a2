// A map with no tiles, which pans and zooms by mouse, wheel and touch. Points are [east, north] in metres.

import { sendRequest } from "./api.js";
import { createButton, createElement } from "./dom.js";

const TAP_TOLERANCE_PX = 8;
const FIT_MARGIN = 0.92;
const CONTROLS_HEIGHT_PX = 52; // a fitted view leaves this strip to the buttons and the scale bar
const SCALE_LIMITS_PX_PER_M = [0.005, 400];
const WGS84_RADIUS_M = 6378137;
const WGS84_ECCENTRICITY_SQUARED = 0.00669438;

/** The colours that mean the same on every screen. Spread one into a layer. */
export const MAP_STYLES = {
  boundary: { stroke: "#10201a", fill: "#ffffff55", width: 2.5 },
  exclusion: { stroke: "#b3261e", fill: "#b3261e44", width: 2 },
  lanes: { stroke: "#6b4fbb", width: 1.5 },
  sprayed: { fill: "#1479d1" },
};

/** Converts between [longitude, latitude] and metres from an origin, on its tangent plane. For display and drawing. */
export function createProjection(originLongitude, originLatitude) {
  const radians = Math.PI / 180;
  const denominator = 1 - WGS84_ECCENTRICITY_SQUARED * Math.sin(originLatitude * radians) ** 2;
  const eastScale = (WGS84_RADIUS_M / Math.sqrt(denominator)) * Math.cos(originLatitude * radians) * radians;
  const northScale = ((WGS84_RADIUS_M * (1 - WGS84_ECCENTRICITY_SQUARED)) / denominator ** 1.5) * radians;
  return {
    toMetres: ([longitude, latitude]) => [(longitude - originLongitude) * eastScale, (latitude - originLatitude) * northScale],
    toDegrees: ([east, north]) => [originLongitude + east / eastScale, originLatitude + north / northScale],
  };
}

/** Resolves to the image at `url` and its corners as [longitude, latitude], or to null if there is none. */
export async function loadMosaic(url) {
  const { content, headers } = await sendRequest("GET", url, undefined, { withHeaders: true });
  if (!content) return null;
  const [west, south, east, north] = headers.get("X-Bounds").split(",").map(Number);
  return { image: await createImageBitmap(content), corners: [[west, south], [east, north]] };
}

export function loadJobMosaic(jobName) {
  return loadMosaic(`/api/jobs/${encodeURIComponent(jobName)}/backdrop`);
}

/** With `isFaded`, it is drawn paler, so that the shapes above it are legible in sunlight. */
export function createMosaicLayer({ image, corners }, projection, { isFaded = false } = {}) {
  return { image, bounds: corners.flatMap(projection.toMetres), opacity: isFaded ? 0.6 : 1 };
}

export class MapView {
  #canvas = createElement("canvas");
  #staticCanvas = createElement("canvas"); // every layer except the overlay, which changes far more often
  #staticViewKey = null;
  #overlay = null;
  #size = [0, 0];
  #layers = new Map();
  #pointers = new Map();
  #centre = [0, 0];
  #fitBounds = [-50, -50, 50, 50];
  #isFitted = true; // until the user pans or zooms
  #isDrawPending = false;
  #dragDistancePx = 0;
  #onTap;
  pixelsPerMetre = 1;

  /** Append `element` to the page. `onTap` receives the [east, north] of a click or a tap. */
  constructor({ label = "Map", onTap } = {}) {
    this.#onTap = onTap;
    this.#canvas.role = "img";
    this.#canvas.ariaLabel = label;
    const controls = createElement(
      "div",
      { class: "map-controls" },
      createButton("+", () => this.#zoomBy(1.6), { "aria-label": "Zoom in" }),
      createButton("−", () => this.#zoomBy(1 / 1.6), { "aria-label": "Zoom out" }),
      createButton("Fit", () => this.fitBounds(this.#fitBounds)),
    );
    this.element = createElement("div", { class: "map" }, this.#staticCanvas, this.#canvas, controls);
    this.#listenForGestures();
    new ResizeObserver(() => this.requestDraw()).observe(this.element);
  }

  /**
   * Adds or replaces a layer; null empties it. Layers are drawn in the order in which their names were first set.
   * A layer has any of: `image` (a loaded image or canvas) with `bounds` [west, south, east, north]; `polygons`, each
   * a list of rings; `lines`; `points`; `draw(context, map)`. Its style: `fill`, `stroke`, `width`, `dash`, `radius`,
   * and the image's `opacity`.
   */
  setLayer(name, layer) {
    this.#layers.set(name, layer);
    this.#staticViewKey = null;
    this.requestDraw();
  }

  /** Sets `draw(context)`, or null, to be drawn above the layers without drawing them again. */
  setOverlay(draw) {
    this.#overlay = draw;
    this.requestDraw();
  }

  /** Adds to what is on the screen. The caller also adds it to a layer, for the next time that the view changes. */
  drawIncrement(layer) {
    if (this.#staticViewKey) this.#drawLayer(this.#staticCanvas.getContext("2d"), layer);
  }

  fitBounds(bounds) {
    this.#fitBounds = bounds;
    this.#isFitted = true;
    this.requestDraw();
  }

  /** Sets what Fit shows, and leaves a view that the user has moved where it is. */
  setHomeBounds(bounds) {
    this.#fitBounds = bounds;
    this.requestDraw();
  }

  fitPoints(points) {
    if (!points.length) return;
    const extendBounds = (bounds, [east, north]) => [
      Math.min(bounds[0], east),
      Math.min(bounds[1], north),
      Math.max(bounds[2], east),
      Math.max(bounds[3], north),
    ];
    this.fitBounds(points.reduce(extendBounds, [Infinity, Infinity, -Infinity, -Infinity]));
  }

  toPixel([east, north]) {
    return [
      this.#size[0] / 2 + (east - this.#centre[0]) * this.pixelsPerMetre,
      this.#size[1] / 2 - (north - this.#centre[1]) * this.pixelsPerMetre,
    ];
  }

  toMetres([x, y]) {
    return [
      this.#centre[0] + (x - this.#size[0] / 2) / this.pixelsPerMetre,
      this.#centre[1] - (y - this.#size[1] / 2) / this.pixelsPerMetre,
    ];
  }

  requestDraw() {
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    requestAnimationFrame(() => {
      this.#isDrawPending = false;
      this.#drawMap();
    });
  }

  #listenForGestures() {
    const canvas = this.#canvas;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#dragDistancePx = this.#pointers.size ? Infinity : 0;
      this.#pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
    });
    canvas.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    canvas.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    canvas.addEventListener("pointerup", (event) => {
      const isTap = this.#pointers.delete(event.pointerId) && this.#dragDistancePx < TAP_TOLERANCE_PX;
      if (isTap) this.#onTap?.(this.toMetres([event.offsetX, event.offsetY]));
    });
    const handleWheel = (event) => {
      event.preventDefault();
      this.#zoomBy(event.deltaY < 0 ? 1.2 : 1 / 1.2, [event.offsetX, event.offsetY]);
    };
    canvas.addEventListener("wheel", handleWheel, { passive: false });
  }

  #handlePointerMove(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return;
    const current = [event.offsetX, event.offsetY];
    const measureDistance = (from, to) => Math.hypot(to[0] - from[0], to[1] - from[1]);
    const other = [...this.#pointers.values()].find((point) => point !== previous);
    this.#pointers.set(event.pointerId, current);
    this.#dragDistancePx += measureDistance(previous, current);
    if (other) {
      this.#zoomBy(measureDistance(other, current) / Math.max(measureDistance(other, previous), 1), other);
    } else if (this.#dragDistancePx >= TAP_TOLERANCE_PX) {
      this.#movePointTo(this.toMetres(previous), current);
    }
  }

  #zoomBy(factor, anchorPx = this.toPixel(this.#centre)) {
    const anchor = this.toMetres(anchorPx);
    this.#setScale(this.pixelsPerMetre * factor);
    this.#movePointTo(anchor, anchorPx);
  }

  #setScale(pixelsPerMetre) {
    this.pixelsPerMetre = Math.min(Math.max(pixelsPerMetre, SCALE_LIMITS_PX_PER_M[0]), SCALE_LIMITS_PX_PER_M[1]);
  }

  #movePointTo(point, pixel) {
    const [east, north] = this.toMetres(pixel);
    this.#centre = [this.#centre[0] + point[0] - east, this.#centre[1] + point[1] - north];
    this.#isFitted = false;
    this.requestDraw();
  }

  #drawMap() {
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    if (!width || !height) return;
    this.#size = [width, height];
    if (this.#isFitted) {
      const [west, south, east, north] = this.#fitBounds;
      this.#setScale(FIT_MARGIN * Math.min(width / Math.max(east - west, 1), (height - CONTROLS_HEIGHT_PX) / Math.max(north - south, 1)));
      this.#centre = [(west + east) / 2, (south + north) / 2 - CONTROLS_HEIGHT_PX / 2 / this.pixelsPerMetre];
    }
    const viewKey = String([this.#size, this.#centre, this.pixelsPerMetre, devicePixelRatio]);
    if (viewKey !== this.#staticViewKey) {
      this.#staticViewKey = viewKey;
      const staticContext = this.#clearCanvas(this.#staticCanvas);
      for (const layer of this.#layers.values()) if (layer) this.#drawLayer(staticContext, layer);
    }
    const context = this.#clearCanvas(this.#canvas);
    if (this.#overlay) this.#drawLayer(context, { draw: this.#overlay });
    this.#drawScaleBar(context, height);
  }

  #clearCanvas(canvas) {
    const [widthPx, heightPx] = this.#size.map((length) => Math.round(length * devicePixelRatio));
    if (canvas.width !== widthPx || canvas.height !== heightPx) [canvas.width, canvas.height] = [widthPx, heightPx];
    const context = canvas.getContext("2d");
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, ...this.#size);
    return context;
  }

  #drawLayer(context, { image, bounds, opacity = 1, polygons = [], lines = [], points = [], draw, fill, stroke, width = 2, dash = [], radius = 6 }) {
    context.save();
    if (image) {
      const [left, top] = this.toPixel([bounds[0], bounds[3]]);
      const [right, bottom] = this.toPixel([bounds[2], bounds[1]]);
      context.globalAlpha = opacity;
      context.drawImage(image, left, top, right - left, bottom - top);
      context.globalAlpha = 1;
    }
    Object.assign(context, { fillStyle: fill, strokeStyle: stroke, lineWidth: width, lineJoin: "round" });
    context.setLineDash(dash);
    const traceLine = (line) => line.forEach((point, index) => context[index ? "lineTo" : "moveTo"](...this.toPixel(point)));
    const paintPath = (tracePath, isFilled) => {
      context.beginPath();
      tracePath();
      if (fill && isFilled) context.fill("evenodd");
      if (stroke) context.stroke();
    };
    const traceRing = (ring) => {
      traceLine(ring);
      context.closePath();
    };
    for (const rings of polygons) paintPath(() => rings.forEach(traceRing), true);
    paintPath(() => lines.forEach(traceLine), false);
    for (const point of points) paintPath(() => context.arc(...this.toPixel(point), radius, 0, 2 * Math.PI), true);
    draw?.(context, this);
    context.restore();
  }

  #drawScaleBar(context, height) {
    const maxLengthM = 100 / this.pixelsPerMetre;
    const magnitude = 10 ** Math.floor(Math.log10(maxLengthM));
    const lengthM = [5, 2, 1].find((step) => step * magnitude <= maxLengthM) * magnitude;
    const lengthPx = lengthM * this.pixelsPerMetre;
    context.fillStyle = "#ffffffd9";
    context.fillRect(6, height - 34, Math.max(lengthPx, 90) + 12, 28);
    context.fillStyle = "#10201a";
    context.fillRect(12, height - 13, lengthPx, 3);
    context.font = "600 13px system-ui, sans-serif";
    context.fillText(`${Number(lengthM.toPrecision(1))} m · N ↑`, 12, height - 18);
  }
}
