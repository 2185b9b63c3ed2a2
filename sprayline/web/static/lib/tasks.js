// Progress bars, with a Cancel button, for background tasks and uploads.

import { ApiError, sendRequest, uploadFile } from "./api.js";
import { createButton, createElement } from "./dom.js";

const POLL_INTERVAL_MS = 250;
const OFF_SCREEN_DELAY_MS = 1500;

const progressElements = new Map(); // by task id
const lastShownMs = new Map(); // by task id
const cancelledTaskIds = new Set();

/** The status can list a task just before its progress bar appears, and just after it is removed. */
export function isTaskOnScreen(taskId) {
  if (progressElements.get(taskId)?.isConnected || !lastShownMs.has(taskId)) lastShownMs.set(taskId, performance.now());
  return performance.now() - lastShownMs.get(taskId) < OFF_SCREEN_DELAY_MS;
}

export function cancelTask(taskId) {
  cancelledTaskIds.add(taskId);
  return sendRequest("DELETE", `/api/tasks/${taskId}`);
}

function createProgressBar(container, title, cancel) {
  const label = createElement("span", {}, title);
  const bar = createElement("progress", { "aria-label": title });
  const element = createElement("div", { class: "task" }, label, bar, createButton("Cancel", cancel, { class: "small" }));
  container.append(element);
  element.scrollIntoView({ block: "nearest" });
  const setProgress = (completed, total, message) => {
    label.textContent = message ? `${title}: ${message}` : title;
    if (total) bar.value = completed / total;
    else bar.removeAttribute("value");
  };
  return { element, setProgress };
}

/**
 * Shows the progress of `task`, as a route returned it, in `container`, and resolves to its result. It waits through a
 * lost connection. It throws the task's error, or an AbortError if the user cancelled.
 */
export async function followTask(task, container) {
  const url = `/api/tasks/${task.id}`;
  const { element, setProgress } = createProgressBar(container, task.title, () => cancelTask(task.id));
  progressElements.set(task.id, element);
  try {
    while (task.state === "running") {
      await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
      try {
        task = await sendRequest("GET", url, undefined, { timeoutMs: 10_000 });
        setProgress(task.completed, task.total, task.message);
      } catch (error) {
        if (error.status) throw error;
      }
    }
  } finally {
    element.remove();
    progressElements.delete(task.id);
  }
  if (task.state === "done") return task.result;
  throw cancelledTaskIds.has(task.id) ? new DOMException("Cancelled.", "AbortError") : new ApiError(task.error, 400);
}

/** As `uploadFile`, with a progress bar in `container`. */
export async function uploadWithProgress(path, file, container, { overwrite = false } = {}) {
  const controller = new AbortController();
  const { element, setProgress } = createProgressBar(container, `Uploading ${path.split("/").pop()}`, () => controller.abort());
  try {
    return await uploadFile(path, file, { overwrite, onProgress: setProgress, signal: controller.signal });
  } finally {
    element.remove();
  }
}
