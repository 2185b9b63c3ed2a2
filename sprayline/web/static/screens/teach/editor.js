// The canvas with its tools, and the preview that follows the painting.

import { encodePath, sendRequest } from "../../lib/api.js";
import { createButton, createElement } from "../../lib/dom.js";
import { PaintCanvas } from "./canvas.js";

const TOOLS = { spray: "Spray", "non-spray": "Don’t spray", erase: "Erase", move: "Move" };
const RETRY_INTERVAL_MS = 2000;
const DISPLAY_SIDE_PX = 2048; // of the images that the server sends
const MAX_DETAIL_SOURCE_PX = 8192;
const ZOOM_STEP = 1.8;
// The console is unreachable, locked while armed, or busy.
const TEMPORARY_STATUSES = [0, 409, 429];

async function loadPicture(url) {
  const picture = new Image();
  picture.src = url;
  await picture.decode();
  return picture;
}

/** Returns a function that starts `action`. Calls during a run cause one more run after it. */
function coalesceCalls(action) {
  let isRunning = false;
  let isRequested = false;
  return async () => {
    isRequested = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isRequested) {
        isRequested = false;
        await action(() => isRequested);
      }
    } finally {
      isRunning = false;
    }
  };
}

/** Returns the editor's `element`, and `refresh()` to call after any change to the draft or the settings. */
export function createEditor(draft, getSettings, emptyState, signal) {
  const status = createElement("p", { class: "teach-status", role: "status" });
  const zoomControls = createElement("div", { class: "map-controls" },
    createButton("+", () => canvas.zoomBy(ZOOM_STEP), { "aria-label": "Zoom in" }),
    createButton("−", () => canvas.zoomBy(1 / ZOOM_STEP), { "aria-label": "Zoom out" }),
  );
  const stage = createElement("div", { class: "teach-stage" }, zoomControls, emptyState);
  const canvas = new PaintCanvas(stage, { onStroke: (stroke) => edit(() => draft.addStroke(stroke)), onViewChange: updateView }, signal);
  const toolButtons = Object.entries(TOOLS).map(([tool, label]) =>
    createElement("button", { type: "button", class: `tool-${tool}`, onclick: () => selectTool(tool) }, label),
  );
  const undoButton = createElement("button", { type: "button", class: "small", onclick: () => edit(() => draft.undoStroke()) }, "Undo");
  const redoButton = createElement("button", { type: "button", class: "small", onclick: () => edit(() => draft.redoStroke()) }, "Redo");
  const sizeInput = createElement("input", {
    type: "range", min: 3, max: 40, value: canvas.brushRadiusPx,
    oninput: () => (canvas.brushRadiusPx = sizeInput.valueAsNumber),
  });
  const overlayInput = createElement("input", {
    type: "checkbox", checked: true,
    oninput: () => ((canvas.isOverlayVisible = overlayInput.checked), canvas.requestDraw()),
  });
  const brushControls = createElement("div", { class: "teach-tools" },
    createElement("div", { class: "segmented" }, toolButtons),
    createElement("div", { class: "row" }, createElement("label", { class: "teach-size grow" }, "Brush", sizeInput), undoButton, redoButton),
  );
  const legend = createElement("div", { class: "teach-legend" },
    createElement("label", {}, overlayInput, "Result"),
    ["spray", "uncertain", "unknown"].map((name) => createElement("span", { class: `swatch-${name}` }, name)),
  );
  let shownImage = null;
  let hasBase = false;
  let retryTimer = 0;
  let brushTool = "spray";

  function selectTool(tool = brushTool) {
    brushTool = tool;
    canvas.tool = getSettings().mode === "fallow" ? "move" : tool;
    for (const button of toolButtons) button.ariaPressed = String(button.classList.contains(`tool-${tool}`));
  }

  function setStatus(text, state) {
    status.textContent = text;
    status.dataset.state = state;
  }

  function retryLater() {
    clearTimeout(retryTimer);
    retryTimer = setTimeout(() => signal.aborted || updateView(), RETRY_INTERVAL_MS);
  }

  function edit(change) {
    change();
    refresh();
  }

  const updatePictures = coalesceCalls(async () => {
    const image = shownImage;
    if (!image) return;
    const url = `/api/teach/images/${encodePath(image.path)}`;
    try {
      if (!hasBase) {
        const picture = await loadPicture(url);
        if (image !== shownImage) return;
        canvas.setLayer("base", { picture, bounds: [0, 0, 1, image.height] });
        hasBase = true;
      }
      const baseWidthPx = Math.min(image.width_px, DISPLAY_SIDE_PX / Math.max(image.height, 1));
      const bounds = canvas.getViewBounds();
      const isSharper = baseWidthPx < Math.min(image.width_px, canvas.imageWidthOnScreenPx);
      if (!isSharper || (bounds[2] - bounds[0]) * image.width_px > MAX_DETAIL_SOURCE_PX) return;
      // The server rounds outwards to whole pixels.
      const pixelBounds = bounds.map((edge, index) => (index < 2 ? Math.floor : Math.ceil)(edge * image.width_px) / image.width_px);
      const picture = await loadPicture(`${url}?${new URLSearchParams(pixelBounds.map((edge) => ["bounds", edge]))}`);
      if (image === shownImage) canvas.setLayer("detail", { picture, bounds: pixelBounds });
    } catch {
      retryLater();
    }
  });

  const updatePreview = coalesceCalls(async (isSuperseded) => {
    const image = shownImage;
    if (!image) return setStatus("", "idle");
    if (!image.gsd_m) return setStatus("Enter this image’s scale, under Images.", "hint");
    setStatus(hasBase ? "Updating…" : "Loading the image…", "busy");
    try {
      const request = { ...draft.buildRequest(getSettings()), view: canvas.getViewBounds() };
      const { hint, overlay, bounds, spray_fraction, unknown_fraction } = await sendRequest("POST", "/api/teach/preview", request);
      const layer = overlay && { picture: await loadPicture(overlay), bounds };
      if (image !== shownImage) return;
      canvas.setLayer("overlay", layer);
      if (isSuperseded()) return;
      if (!layer) return setStatus(hint, "hint");
      const formatPercent = (fraction) => `${(100 * fraction).toFixed(fraction < 0.1 ? 1 : 0)}%`;
      setStatus(`${formatPercent(spray_fraction)} spray, ${formatPercent(unknown_fraction)} unknown. ${hint ?? ""}`, "ready");
    } catch (error) {
      canvas.setLayer("overlay", null); // it no longer shows this painting
      setStatus(error.message, "error");
      if (TEMPORARY_STATUSES.includes(error.status)) retryLater();
    }
  });

  function updateView() {
    updatePictures();
    updatePreview();
  }

  function refresh() {
    draft.save();
    const image = draft.selectedImage;
    emptyState.hidden = Boolean(image);
    zoomControls.hidden = legend.hidden = !image;
    brushControls.hidden = !image || getSettings().mode === "fallow";
    undoButton.disabled = !image?.strokes.length;
    redoButton.disabled = !image?.undoneStrokes.length;
    selectTool();
    if (image !== shownImage) {
      shownImage = image;
      hasBase = false;
      canvas.setImage(image);
      updatePictures();
    }
    canvas.requestDraw();
    updatePreview();
  }

  function handleKey(event) {
    if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z" || event.target.matches("input:not([type=range])")) return;
    event.preventDefault();
    edit(() => (event.shiftKey ? draft.redoStroke() : draft.undoStroke()));
  }

  addEventListener("keydown", handleKey, { signal });
  const footer = createElement("div", { class: "teach-footer" }, status, legend);
  return { element: createElement("section", { class: "teach-editor" }, brushControls, stage, footer), refresh };
}
