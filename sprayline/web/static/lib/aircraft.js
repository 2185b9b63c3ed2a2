// What the Fly and Prepare screens both say about the aircraft.

import { createCard, createElement } from "./dom.js";

const COMPASS_POINTS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"];

export function formatWind({ speed_m_s: speedMS, from_deg: fromDeg }) {
  return speedMS ? `${speedMS.toFixed(1)} m/s ${COMPASS_POINTS[Math.round(fromDeg / 45) % 8]}` : "Calm";
}

/** Returns why there is no live state, as [title, text], or null if there is one. */
export function describeAbsence(status) {
  if (!status) return ["No connection", "The aircraft may still be spraying. Use the transmitter’s enable switch."];
  if (status.demo_message) return ["Starting the demo", `${status.demo_message}…`];
  if (!status.aircraft) return ["Sprayline is not running", "Start `sprayline fly` on the aircraft, or power it off and on."];
  if (status.aircraft.standby) return ["Standby", status.aircraft.standby];
  return status.aircraft.live ? null : ["Waiting for control", "It is starting or restarting. The valve closes meanwhile."];
}

export function createNoAircraftCard() {
  const createLink = (hash, text) => createElement("a", { class: "button", href: hash }, text);
  return createCard(
    "This computer is not on an aircraft",
    createElement("p", {}, "To fly, open the console of the aircraft. Here you can do the ground work."),
    createElement("div", { class: "row" }, createLink("#teach", "Teach a crop"), createLink("#jobs", "Plan a job"), createLink("#records", "Write records")),
  );
}
