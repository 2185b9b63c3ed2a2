// The live picture. Each frame is requested after the previous one arrived, so a slow link drops frames and none queue.

import { sendRequest } from "./api.js";
import { createElement } from "./dom.js";

const FRAME_INTERVAL_MS = 90;
const STALE_AFTER_MS = 1000;
const RETRY_INTERVAL_MS = 500;

/** Returns the picture's element. `view` is "spray" or "focus". `onFrame` receives each frame's response headers. */
export function createCameraView(view, signal, onFrame) {
  const canvas = createElement("canvas", { role: "img", "aria-label": "Live camera", width: 640, height: 360 });
  const element = createElement("div", { class: "camera stale" }, canvas, createElement("p", {}, "No live picture"));
  let frameIndex = 0;
  let staleTimer;
  const markStale = () => element.classList.add("stale");

  async function showNextFrame(requestedMs) {
    const options = { timeoutMs: STALE_AFTER_MS, withHeaders: true };
    const { content, headers } = await sendRequest("GET", `/api/frame?view=${view}&after=${frameIndex}`, undefined, options);
    if (!content) return;
    const bitmap = await createImageBitmap(content);
    if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) [canvas.width, canvas.height] = [bitmap.width, bitmap.height];
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
    frameIndex = headers.get("X-Frame-Index");
    const remainingMs = requestedMs + STALE_AFTER_MS - performance.now();
    element.classList.toggle("stale", remainingMs <= 0);
    clearTimeout(staleTimer);
    staleTimer = setTimeout(markStale, remainingMs);
    onFrame?.(headers);
  }

  async function pollFrames() {
    if (signal.aborted) return;
    const requestedMs = performance.now();
    let intervalMs = FRAME_INTERVAL_MS;
    if (!document.hidden) await showNextFrame(requestedMs).catch(() => (intervalMs = RETRY_INTERVAL_MS));
    setTimeout(pollFrames, requestedMs + intervalMs - performance.now());
  }

  document.addEventListener("visibilitychange", markStale, { signal });
  pollFrames();
  return element;
}
