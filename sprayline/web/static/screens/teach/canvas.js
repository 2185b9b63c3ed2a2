// The painting surface. One finger or the left button paints; two fingers, the wheel or another button move the view.
// Positions are fractions of the image's width, as in the API.

import { createElement } from "../../lib/dom.js";

const BRUSH_COLOURS = { spray: "#0b63ff", "non-spray": "#ff7a00", erase: "#000" };
const STROKE_OPACITY = 0.65;
const MAX_STROKE_POINT_COUNT = 4000;
const MAX_SCREEN_PX_PER_IMAGE_PX = 16;
const VIEW_SETTLE_MS = 200;
const SCALE_BAR_MAX_PX = 110;

export class PaintCanvas {
  /** "spray", "non-spray", "erase" or "move". */
  tool = "spray";
  brushRadiusPx = 10;
  isOverlayVisible = true;
  #canvas = createElement("canvas", { "aria-label": "Image to paint on" });
  #strokeLayer = document.createElement("canvas");
  /** `{ picture, bounds }` or null. The detail is a sharper part of the base. */
  #layers = { base: null, detail: null, overlay: null };
  #image = null;
  #view = { left: 0, top: 0, scale: 1 };
  #pointers = new Map();
  #activeStroke = null;
  #hoverPosition = null;
  #frameRequest = 0;
  #settleTimer = 0;
  #callbacks;

  /** `callbacks` are `onStroke(stroke)`, and `onViewChange()` once the view has stopped moving. */
  constructor(container, callbacks, signal) {
    this.#callbacks = callbacks;
    const canvas = this.#canvas;
    container.prepend(canvas);
    canvas.addEventListener("pointerdown", (event) => this.#handlePress(event));
    canvas.addEventListener("pointermove", (event) => this.#handleMove(event));
    canvas.addEventListener("pointerup", (event) => this.#handleRelease(event));
    canvas.addEventListener("pointercancel", (event) => this.#handleRelease(event));
    canvas.addEventListener("pointerleave", () => ((this.#hoverPosition = null), this.requestDraw()));
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    canvas.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    const observer = new ResizeObserver(() => this.#image && this.zoomBy(1));
    observer.observe(canvas);
    signal.addEventListener("abort", () => (observer.disconnect(), clearTimeout(this.#settleTimer)));
  }

  /** `image` has `strokes`, `width_px`, `height` and `gsd_m`, or is null. */
  setImage(image) {
    this.#image = image;
    this.#layers = { base: null, detail: null, overlay: null };
    if (image) this.fitImage();
    this.requestDraw();
  }

  setLayer(name, layer) {
    this.#layers[name] = layer;
    this.requestDraw();
  }

  /** The visible part of the image: left, top, right, bottom. */
  getViewBounds() {
    const [left, top] = this.#toImagePoint([0, 0]);
    const [right, bottom] = this.#toImagePoint([this.#canvas.clientWidth, this.#canvas.clientHeight]);
    return [Math.max(left, 0), Math.max(top, 0), Math.min(right, 1), Math.min(bottom, this.#image.height)];
  }

  /** The width of the whole image at the present zoom, in the screen's own pixels. */
  get imageWidthOnScreenPx() {
    return this.#view.scale * devicePixelRatio;
  }

  fitImage() {
    this.#view.scale = 1e-3;
    this.zoomBy(1);
  }

  /** Scales the view about `position`, and keeps the image on the screen. */
  zoomBy(factor, position = [this.#canvas.clientWidth / 2, this.#canvas.clientHeight / 2]) {
    const { clientWidth, clientHeight } = this.#canvas;
    if (!this.#image || !clientWidth) return;
    const [x, y] = this.#toImagePoint(position);
    const minScale = Math.min(clientWidth, clientHeight / this.#image.height);
    const scale = Math.max(minScale, Math.min(this.#view.scale * factor, this.#image.width_px * MAX_SCREEN_PX_PER_IMAGE_PX));
    const clampStart = (start, slack) => (slack < 0 ? slack / 2 : Math.max(0, Math.min(start, slack)));
    this.#view = {
      scale,
      left: clampStart(x - position[0] / scale, 1 - clientWidth / scale),
      top: clampStart(y - position[1] / scale, this.#image.height - clientHeight / scale),
    };
    this.requestDraw();
    clearTimeout(this.#settleTimer);
    this.#settleTimer = setTimeout(this.#callbacks.onViewChange, VIEW_SETTLE_MS);
  }

  requestDraw() {
    this.#frameRequest ||= requestAnimationFrame(() => {
      this.#frameRequest = 0;
      this.#draw();
    });
  }

  #toImagePoint([x, y]) {
    const { left, top, scale } = this.#view;
    return [left + x / scale, top + y / scale];
  }

  #getPosition(event) {
    const box = this.#canvas.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  #handleWheel(event) {
    event.preventDefault();
    this.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), this.#getPosition(event));
  }

  #handlePress(event) {
    if (!this.#image) return;
    this.#canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.#getPosition(event));
    // A second finger means that the first was the start of a pinch, not of a stroke.
    const isPainting = this.#pointers.size === 1 && event.button === 0 && this.tool !== "move";
    const radius = Number(Math.min(this.brushRadiusPx / this.#view.scale, 1).toPrecision(3));
    this.#activeStroke = isPainting ? { brush: this.tool, radius, points: [] } : null;
    this.#extendStroke(event);
    this.requestDraw();
  }

  #handleMove(event) {
    const position = this.#getPosition(event);
    this.#hoverPosition = event.pointerType === "mouse" ? position : null;
    const previous = this.#pointers.get(event.pointerId);
    if (this.#activeStroke) this.#extendStroke(event);
    else if (previous) {
      const other = [...this.#pointers].find(([id]) => id !== event.pointerId)?.[1];
      const getDistance = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
      const pointerCount = this.#pointers.size;
      this.#view.left -= (position[0] - previous[0]) / pointerCount / this.#view.scale;
      this.#view.top -= (position[1] - previous[1]) / pointerCount / this.#view.scale;
      const midpoint = other ? [(position[0] + other[0]) / 2, (position[1] + other[1]) / 2] : position;
      this.zoomBy(other ? getDistance(position) / getDistance(previous) : 1, midpoint);
    }
    if (previous) this.#pointers.set(event.pointerId, position);
    this.requestDraw();
  }

  #handleRelease(event) {
    this.#pointers.delete(event.pointerId);
    const stroke = this.#activeStroke;
    this.#activeStroke = null;
    if (stroke?.points.length && event.type === "pointerup") this.#callbacks.onStroke(stroke);
    this.requestDraw();
  }

  #extendStroke(event) {
    const stroke = this.#activeStroke;
    if (!stroke || stroke.points.length === MAX_STROKE_POINT_COUNT) return;
    const [x, y] = this.#toImagePoint(this.#getPosition(event));
    if (x < 0 || x > 1 || y < 0 || y > this.#image.height) return;
    const last = stroke.points.at(-1);
    if (!last || Math.hypot(x - last[0], y - last[1]) > stroke.radius / 2) {
      stroke.points.push([Number(x.toFixed(6)), Number(y.toFixed(6))]);
    }
  }

  #draw() {
    const context = this.#resetContext(this.#canvas);
    if (!this.#image) return;
    const { base, detail, overlay } = this.#layers;
    const { left, top, scale } = this.#view;
    for (const { picture, bounds } of [base, detail, this.isOverlayVisible && overlay].filter(Boolean)) {
      const [x0, y0, x1, y1] = bounds;
      context.drawImage(picture, (x0 - left) * scale, (y0 - top) * scale, (x1 - x0) * scale, (y1 - y0) * scale);
    }
    this.#drawStrokes(context);
    if (this.#hoverPosition && this.tool !== "move") {
      context.beginPath();
      context.arc(...this.#hoverPosition, this.brushRadiusPx, 0, 2 * Math.PI);
      strokeWithHalo(context, 1.5);
    }
    if (this.#image.gsd_m) this.#drawScaleBar(context);
  }

  #resetContext(canvas) {
    canvas.width = Math.max(Math.round(this.#canvas.clientWidth * devicePixelRatio), 1);
    canvas.height = Math.max(Math.round(this.#canvas.clientHeight * devicePixelRatio), 1);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.lineCap = context.lineJoin = "round";
    return context;
  }

  /** Strokes are composed on a layer of their own, so that erasing does not remove the image. */
  #drawStrokes(target) {
    const context = this.#resetContext(this.#strokeLayer);
    const { left, top, scale } = this.#view;
    for (const { brush, radius, points } of [...this.#image.strokes, this.#activeStroke].filter(Boolean)) {
      context.globalCompositeOperation = brush === "erase" ? "destination-out" : "source-over";
      context.beginPath();
      // The offset gives a stroke of one point a length, without which it is not drawn.
      for (const [x, y] of points.slice(0, 1)) context.moveTo((x - left) * scale + 0.01, (y - top) * scale);
      for (const [x, y] of points) context.lineTo((x - left) * scale, (y - top) * scale);
      for (const [colour, extraWidthPx] of [["#fff", 2], [BRUSH_COLOURS[brush], 0]]) {
        context.strokeStyle = colour;
        context.lineWidth = 2 * radius * scale + extraWidthPx;
        context.stroke();
      }
    }
    target.globalAlpha = STROKE_OPACITY;
    target.drawImage(this.#strokeLayer, 0, 0, this.#canvas.clientWidth, this.#canvas.clientHeight);
    target.globalAlpha = 1;
  }

  /** A wrong scale shows here, against plants of known size. */
  #drawScaleBar(context) {
    const pxPerM = this.#view.scale / (this.#image.gsd_m * this.#image.width_px);
    const decadeM = 10 ** Math.floor(Math.log10(SCALE_BAR_MAX_PX / pxPerM));
    const lengthM = decadeM * ([5, 2].find((step) => step * decadeM * pxPerM <= SCALE_BAR_MAX_PX) ?? 1);
    const y = this.#canvas.clientHeight - 14;
    context.beginPath();
    context.moveTo(14, y);
    context.lineTo(14 + lengthM * pxPerM, y);
    strokeWithHalo(context, 3);
    const text = `${Number(lengthM.toPrecision(1))} m`;
    context.font = "700 14px system-ui, sans-serif";
    context.strokeStyle = "#000";
    context.fillStyle = "#fff";
    context.strokeText(text, 14, y - 9);
    context.fillText(text, 14, y - 9);
  }
}

function strokeWithHalo(context, widthPx) {
  for (const [colour, extraWidthPx] of [["#000", 2], ["#fff", 0]]) {
    context.strokeStyle = colour;
    context.lineWidth = widthPx + extraWidthPx;
    context.stroke();
  }
}
