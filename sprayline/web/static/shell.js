// The frame around every screen: navigation, the stop button, and the banners.

import { sendRequest } from "./lib/api.js";
import { confirmAction, createButton, createElement, setText, showError, showToast } from "./lib/dom.js";
import { getMode, startStatusPolling, subscribeToStatus } from "./lib/status.js";
import { cancelTask, isTaskOnScreen } from "./lib/tasks.js";

const STOP_RETRY_INTERVAL_MS = 300;
const STOP_TIMEOUT_MS = 1000;
const SCREEN_RETRY_INTERVAL_MS = 1000;

const links = [...document.querySelectorAll("nav a")];
const stopButton = document.querySelector("#stop");
const stateLabel = document.querySelector("#aircraft-state");
const banners = {
  undelivered: createBanner("danger", "Stop not delivered yet. Turn the enable switch off on the transmitter."),
  offline: createBanner("danger", "No connection to the console. Nothing here is live. Reconnecting…"),
  stopped: createBanner("stopped", "Spraying is stopped.", createButton("Release", releaseStop)),
  locked: createBanner("warning", ""),
  task: createBanner("task-banner", "", createButton("Cancel", () => cancelTask(backgroundTask.id), { class: "small" })),
};
let screenController = new AbortController();
let isStopPending = false;
let backgroundTask = null; // a running task whose progress bar is on another screen

function createBanner(kind, text, ...controls) {
  const banner = createElement("div", { class: `banner ${kind}`, hidden: true }, createElement("span", {}, text), controls);
  document.querySelector("#banners").append(banner);
  return banner;
}

/** Repeats the request until the server confirms it. */
async function requestStop() {
  if (isStopPending) return;
  isStopPending = true;
  while (isStopPending) {
    try {
      const result = await sendRequest("POST", "/api/stop", undefined, { timeoutMs: STOP_TIMEOUT_MS });
      if (!result.is_stored) showToast("The stop could not be stored, so a reboot would release it.", "danger");
      isStopPending = false;
    } catch {
      banners.undelivered.hidden = false;
      await new Promise((resolve) => setTimeout(resolve, STOP_RETRY_INTERVAL_MS));
    }
  }
  banners.undelivered.hidden = true;
}

async function releaseStop() {
  if (await confirmAction("Release the stop? The aircraft can then spray again.", "Release")) {
    await sendRequest("DELETE", "/api/stop");
  }
}

function describeAircraft(status) {
  if (!status) return ["Offline", "danger"];
  if (status.demo_message) return ["Starting", "warning"];
  if (status.mode === "laptop") return ["No aircraft", ""];
  const live = status.aircraft?.live;
  if (!live) return [status.aircraft?.standby ? "Standby" : "Not running", "warning"];
  if (!live.has_heartbeat) return ["No autopilot", "danger"];
  if (live.is_spraying) return [status.aircraft.is_dry_run ? "Dry run" : "Spraying", "active"];
  return live.is_armed ? ["Armed", "warning"] : ["Disarmed", "good"];
}

function describeTask({ title, completed, total }) {
  return total ? `${title}: ${Math.floor((100 * completed) / total)}%` : `${title}…`;
}

/** Pinch zoom and the on-screen keyboard move the visible part of the page, and the stop button follows it. */
function positionStopButton() {
  const { offsetLeft, offsetTop, width, scale } = visualViewport;
  const shiftPx = scale > 1 ? offsetLeft + width - document.documentElement.clientWidth : 0;
  stopButton.style.transform = `translate(${shiftPx}px, ${offsetTop}px) scale(${1 / Math.max(scale, 1)})`;
}

function getScreenName() {
  const name = location.hash.slice(1).split("/")[0];
  if (links.some((link) => link.hash === `#${name}`)) return name;
  return getMode() === "laptop" ? "jobs" : "fly";
}

function renderStatus(status) {
  const [text, kind] = describeAircraft(status);
  setText(stateLabel, status?.mode === "demo" ? `Demo · ${text}` : text);
  stateLabel.className = `state ${kind}`;
  document.body.classList.toggle("offline", !status);
  banners.offline.hidden = Boolean(status);
  banners.stopped.hidden = !status?.is_stopped;
  banners.locked.hidden = !status?.lock_reason || getScreenName() === "fly";
  backgroundTask = status?.tasks.find((task) => task.title !== "Priming" && !isTaskOnScreen(task.id));
  banners.task.hidden = !backgroundTask;
  if (backgroundTask) setText(banners.task.firstChild, describeTask(backgroundTask));
  if (!status) return;
  stopButton.hidden = status.mode === "laptop";
  setText(banners.locked.firstChild, status.lock_reason ?? "");
  const isUnconfirmed = status.aircraft && !status.aircraft.standby && !status.aircraft.live?.is_stopped;
  const confirmedText = `Spraying is stopped.${status.lock_reason ? " Disarm to release." : ""}`;
  setText(banners.stopped.firstChild, isUnconfirmed ? "Stop sent, but not confirmed. Turn the enable switch off." : confirmedText);
  banners.stopped.lastChild.hidden = Boolean(status.lock_reason);
}

async function showScreen() {
  screenController.abort();
  screenController = new AbortController();
  const { signal } = screenController;
  const name = getScreenName();
  for (const link of links) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  const container = createElement("div", { class: `screen screen-${name}` });
  document.querySelector("#screen").replaceChildren(container);
  scrollTo(0, 0);
  try {
    const screen = await import(`./screens/${name}.js`);
    const route = location.hash.split("/").slice(1).map(decodeURIComponent);
    if (!signal.aborted) await screen.mountScreen(container, { signal, route });
  } catch (error) {
    if (signal.aborted) return;
    // Never offer a reload: without a connection it would replace the stop button with the browser's error page.
    const isOffline = error.status === 0;
    container.replaceChildren(
      createElement("p", { class: "notice danger" }, isOffline ? "This screen opens when the connection is back." : error.message),
      createElement("div", { class: "row" }, createButton("Try again", showScreen)),
    );
    if (isOffline) setTimeout(() => subscribeToStatus((status) => status && showScreen(), signal), SCREEN_RETRY_INTERVAL_MS);
  }
}

// On press, not on release: a finger that slides off the button must still stop the spray.
stopButton.addEventListener("pointerdown", requestStop);
stopButton.addEventListener("click", (event) => event.detail === 0 && requestStop());
for (const type of ["resize", "scroll"]) visualViewport.addEventListener(type, positionStopButton);
addEventListener("unhandledrejection", (event) => showError(event.reason));
await startStatusPolling();
subscribeToStatus(renderStatus);
await new Promise((resolve) => subscribeToStatus((status) => status && resolve())); // the screens depend on the mode
addEventListener("hashchange", showScreen);
showScreen();
// Fetched now, so that every screen still opens after the connection is lost.
for (const link of links) import(`./screens/${link.hash.slice(1)}.js`).catch(() => {});
