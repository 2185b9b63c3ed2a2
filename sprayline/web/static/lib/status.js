// Polls /api/status. Subscribers receive null as soon as the status is stale, so old state is never shown as live.

import { sendRequest } from "./api.js";

const POLL_INTERVAL_MS = 200;
const STALE_AFTER_MS = 1500;

const subscribers = new Set();
let currentStatus = null;
let lastMode = null;
let staleTimer;

/** "aircraft", "laptop" or "demo", as last known, so also while the connection is lost. */
export function getMode() {
  return lastMode;
}

export function getStatus() {
  return currentStatus;
}

/** Calls `callback(status)` now and at every update, until `signal` aborts. */
export function subscribeToStatus(callback, signal) {
  if (signal?.aborted) return;
  subscribers.add(callback);
  signal?.addEventListener("abort", () => subscribers.delete(callback));
  callback(currentStatus);
}

function publishStatus(status) {
  currentStatus = status;
  lastMode = status?.mode ?? lastMode;
  for (const callback of subscribers) {
    try {
      callback(status);
    } catch (error) {
      reportError(error);
    }
  }
}

async function pollStatus() {
  const requestedMs = performance.now();
  if (!document.hidden) {
    const status = await sendRequest("GET", "/api/status", undefined, { timeoutMs: STALE_AFTER_MS }).catch(() => null);
    const remainingMs = requestedMs + STALE_AFTER_MS - performance.now();
    clearTimeout(staleTimer);
    staleTimer = setTimeout(publishStatus, remainingMs, null);
    publishStatus(remainingMs > 0 ? status : null);
  }
  setTimeout(pollStatus, POLL_INTERVAL_MS);
}

export function startStatusPolling() {
  // Timers stop while a phone is locked, so the status is dropped before it can grow old.
  document.addEventListener("visibilitychange", () => document.hidden && publishStatus(null));
  return pollStatus();
}
