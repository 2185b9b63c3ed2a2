// Fly: the live picture, why the valve is open or closed, and the coverage.

import { createNoAircraftCard, describeAbsence, formatWind } from "../lib/aircraft.js";
import { sendRequest } from "../lib/api.js";
import { createCameraView } from "../lib/camera.js";
import { createButton, createCard, createElement, setText, showToast } from "../lib/dom.js";
import { getMode, subscribeToStatus } from "../lib/status.js";
import { createCoverageMap } from "./fly/coverage-map.js";

const HAZARD_NOTICE_S = 20;
const NO_VALUE = "–";
const UNWATCHED_TEXT = "No model is in use, so nothing watches for people, animals or vehicles.";
const HAZARD_TEXT = "Possible person, animal or vehicle. It is ringed in red on the map.";

function capitalize(text) {
  return text[0].toUpperCase() + text.slice(1);
}

/** Returns the title, the text and the CSS class of the spray state. */
function describeSprayState(status) {
  const absence = describeAbsence(status);
  if (absence) return [...absence, status ? "fault" : "alarm"];
  const { live, is_dry_run: isDryRun, job_name: jobName } = status.aircraft;
  if (live.is_spraying) return [isDryRun ? "Dry run: would spray" : "Spraying", jobName ?? "No job, so no field boundary.", "spraying"];
  const title = live.severity === "alarm" ? `Alarm: ${live.reason_text}` : `Off: ${live.reason_text}`;
  return [title, capitalize(live.hint || " "), live.severity];
}

function listMetrics(aircraft) {
  const live = aircraft?.live;
  const formatValue = (value, unit) => (value == null ? NO_VALUE : `${value.toFixed(1)} ${unit}`);
  const tank = live && aircraft.tank_capacity_l && live.tank_l === null ? "Unknown" : formatValue(live?.tank_l, "L");
  return {
    Tank: tank,
    Wind: live ? (live.wind ? formatWind(live.wind) : "Unknown") : NO_VALUE,
    Autopilot: live ? (live.has_heartbeat ? "Linked" : "No link") : NO_VALUE,
    Height: formatValue(live?.height_m, "m"),
    Speed: formatValue(live?.speed_m_s, "m/s"),
    "Enable switch": live?.has_heartbeat ? (live.is_switch_on ? "On" : "Off") : NO_VALUE,
  };
}

function createNozzle(nozzle, index) {
  const state = nozzle ? (nozzle.is_open ? "On" : "Off") : NO_VALUE;
  const attributes = { class: nozzle?.is_open ? "open" : "", "aria-label": `Nozzle ${index + 1}: ${state}`, title: nozzle?.reason };
  return createElement("li", attributes, createElement("small", {}, index + 1), state);
}

function createDemoCard(signal) {
  const takeOffButton = createButton("Take off", () => sendRequest("POST", "/api/demo/take-off"), { class: "primary" });
  const landButton = createButton("Land", () => sendRequest("POST", "/api/demo/land"));
  const text = createElement("p", { class: "grow hint" }, "You are the demo’s pilot.");
  subscribeToStatus((status) => {
    const live = status?.aircraft?.live;
    takeOffButton.hidden = !live || live.is_armed;
    landButton.hidden = !live?.is_armed;
  }, signal);
  return createElement("div", { class: "row notice demo-pilot" }, text, takeOffButton, landButton);
}

async function freezeFrame() {
  const snapshot = await sendRequest("POST", "/api/snapshots");
  showToast(`Saved ${snapshot.path.split("/").pop()}. Paint it under Teach after landing.`);
}

export function mountScreen(container, { signal }) {
  if (getMode() === "laptop") return container.append(createNoAircraftCard());
  const title = createElement("h1");
  const text = createElement("p");
  const sprayState = createElement("section", {}, title, text);
  const warning = createElement("p", { class: "notice danger", hidden: true });
  const nozzles = createElement("ol", { class: "nozzles", "aria-label": "Nozzles" });
  const createMetric = (name) => createElement("div", {}, createElement("dt", {}, name), createElement("dd"));
  const metrics = createElement("dl", { class: "metrics" }, Object.keys(listMetrics(null)).map(createMetric));
  const tankBar = createElement("progress", { "aria-label": "Tank level", value: 0 });
  const coverageMap = createCoverageMap(signal);
  const legend = createElement(
    "p",
    { class: "legend grow" },
    [["target", "Target"], ["unknown", "Unknown"], ["hazard", "Possible person"]].map(([kind, label]) => createElement("span", { class: kind }, label)),
  );
  const cameraCard = createCard(
    null,
    createCameraView("spray", signal),
    nozzles,
    createElement("div", { class: "row" }, legend, createButton("Freeze frame", freezeFrame, { class: "small" })),
  );
  const sideColumn = createElement("div", { class: "stack" }, createCard(null, metrics, tankBar), coverageMap.element);
  if (getMode() === "demo") (matchMedia("(min-width: 900px)").matches ? sideColumn : container).prepend(createDemoCard(signal));
  container.append(createElement("div", { class: "split" }, createElement("div", { class: "stack" }, sprayState, warning, cameraCard), sideColumn));

  let nozzleCount = 0;
  let shownNozzleKey = null;
  subscribeToStatus((status) => {
    const aircraft = status?.aircraft;
    const live = aircraft?.live;
    const [titleText, bodyText, kind] = describeSprayState(status);
    setText(title, titleText);
    setText(text, bodyText);
    sprayState.className = `spray-state ${kind}`;
    const hasRecentHazard = live?.hazards.some((hazard) => hazard.is_confirmed && hazard.age_s < HAZARD_NOTICE_S);
    const isUnwatched = live && !aircraft.model;
    warning.hidden = !(hasRecentHazard || isUnwatched);
    setText(warning, isUnwatched ? UNWATCHED_TEXT : HAZARD_TEXT);
    nozzleCount = aircraft?.nozzle_count ?? nozzleCount;
    const nozzleKey = JSON.stringify([nozzleCount, live?.nozzles]);
    if (nozzleKey !== shownNozzleKey) nozzles.replaceChildren(...Array.from({ length: nozzleCount }, (_, index) => createNozzle(live?.nozzles[index], index)));
    shownNozzleKey = nozzleKey;
    Object.values(listMetrics(aircraft)).forEach((value, index) => setText(metrics.children[index].lastChild, value));
    tankBar.hidden = !aircraft?.tank_capacity_l;
    tankBar.value = live?.tank_l / aircraft?.tank_capacity_l || 0;
    coverageMap.showStatus(status);
  }, signal);
}
