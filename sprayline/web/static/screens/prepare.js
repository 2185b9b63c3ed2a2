// Prepare: the steps before a flight, in order.

import { createNoAircraftCard, describeAbsence, formatWind } from "../lib/aircraft.js";
import { listDirectory, sendRequest } from "../lib/api.js";
import { createCameraView } from "../lib/camera.js";
import { createButton, createCard, createElement, createField, runAction, setText, showError, showToast } from "../lib/dom.js";
import { clearDraft, persistForm } from "../lib/drafts.js";
import { getMode, getStatus, subscribeToStatus } from "../lib/status.js";
import { followTask } from "../lib/tasks.js";

const HOLD_INTERVAL_MS = 150;
const HOLD_TIMEOUT_MS = 1000;
const TASK_POLL_INTERVAL_MS = 300;
const TASK_TIMEOUT_MS = 5000;
const MAX_PRIME_S = 60;
const PRIME_LABEL = "Hold to prime";
const CHECK_STYLES = { FAIL: ["Fail", "danger"], "NOT TESTED": ["Not tested", "warning"], PASS: ["Pass", "good"] };

/** A card whose heading has a badge. `describe(aircraft)` returns the badge's [text, kind]. */
function createStep(title, signal, describe, ...children) {
  const badge = createElement("span");
  subscribeToStatus((status) => {
    const [text, kind] = status?.aircraft ? describe(status.aircraft) : [];
    setText(badge, text ?? "");
    badge.className = text ? `badge ${kind}` : "";
  }, signal);
  return createCard(null, createElement("div", { class: "row" }, createElement("h2", { class: "grow" }, title), badge), children);
}

/** A form that keeps its draft until `submit(values)` has succeeded. */
function createForm(name, submitLabel, submit, fields, ...otherButtons) {
  const button = createElement("button", { type: "submit", class: "primary" }, submitLabel);
  const form = createElement("form", { class: "stack", id: `${name}-form` }, createElement("div", { class: "fields" }, fields), createElement("div", { class: "row" }, button, otherButtons));
  persistForm(form, `prepare/${name}`);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    runAction(button, async () => {
      await submit(Object.fromEntries(new FormData(form)));
      clearDraft(`prepare/${name}`);
    });
  });
  return form;
}

function createSelectionStep(signal) {
  const holder = createElement("div");
  const submit = async ({ job, model }) => {
    await sendRequest("PUT", "/api/selection", { job: job || null, model: model || null });
    showToast("The aircraft is loading the job and the model.");
  };
  const createChoice = (label, name, entries, current, noneText) => {
    const options = entries.map((entry) => [entry.path, entry.name]);
    if (current && !options.some(([path]) => path === current)) options.push([current, current]);
    const field = createField(label, { name, options: [...options, ["", noneText]] });
    field.querySelector("select").value = current ?? "";
    return field;
  };
  let shownChoice = null;
  subscribeToStatus(async (status) => {
    const aircraft = status?.aircraft;
    const choice = JSON.stringify([aircraft?.job, aircraft?.model]);
    if (!aircraft || choice === shownChoice) return;
    shownChoice = choice;
    try {
      const [jobs, models] = await Promise.all([listDirectory("jobs"), listDirectory("models")]);
      const fields = [
        createChoice("Job", "job", jobs.filter((entry) => entry.is_directory), aircraft.job, "None: no boundary"),
        createChoice("Model", "model", models.filter((entry) => !entry.is_directory), aircraft.model, "None: blanket job"),
      ];
      holder.replaceChildren(createForm("selection", "Use these", submit, fields));
    } catch {
      shownChoice = null; // retried at the next status
    }
  }, signal);
  const describe = (aircraft) => (aircraft.standby ? ["Not loaded", "warning"] : [aircraft.job_name ?? "No job", aircraft.job ? "good" : "warning"]);
  return createStep("1. Job and model", signal, describe, holder);
}

function createWindStep(signal) {
  const submit = async (values) => {
    await sendRequest("PUT", "/api/wind", { speed_m_s: Number(values.speed), from_deg: Number(values.direction) });
    form.reset();
    showToast("The wind is stated.");
  };
  const form = createForm("wind", "State the wind", submit, [
    createField("Speed, m/s", { name: "speed", type: "number", inputmode: "decimal", required: true, hint: "At spray height" }),
    createField("From, degrees", { name: "direction", type: "number", inputmode: "decimal", required: true, hint: "A west wind is 270" }),
  ]);
  const describe = ({ stated_wind: wind, wind_limit_m_s: limitMS }) => {
    if (!wind) return ["Not stated", "warning"];
    if (wind.speed_m_s > limitMS) return [`${formatWind(wind)}, over the limit`, "danger"];
    return [`${formatWind(wind)}, ${Math.ceil(wind.remaining_s / 60)} min left`, "good"];
  };
  return createStep("2. Wind", signal, describe, form);
}

function createTankStep(signal) {
  const stateLevel = async (level) => {
    await sendRequest("PUT", "/api/tank", { level_l: level });
    form.reset();
    showToast("The tank level is stated.");
  };
  const field = createField("Litres in the tank", { name: "level", type: "number", inputmode: "decimal", required: true });
  const form = createForm("tank", "State the level", (values) => stateLevel(Number(values.level)), [field], createButton("Tank is full", () => stateLevel("full")));
  const describe = ({ live, tank_capacity_l: capacityL }) => {
    form.hidden = !capacityL;
    if (!capacityL) return ["Not tracked on this rig", ""];
    if (!live) return [];
    return live.tank_l === null ? ["Unknown", "warning"] : [`${live.tank_l.toFixed(1)} of ${capacityL} L`, live.reason === "tank empty" ? "danger" : "good"];
  };
  return createStep("3. Tank", signal, describe, form);
}

function createCheckList(results) {
  const createItem = ({ subject, status, detail }) => {
    const [text, kind] = CHECK_STYLES[status];
    const description = createElement("div", { class: "grow" }, createElement("strong", { class: "subject" }, subject), createElement("p", { class: "hint" }, detail));
    return createElement("li", {}, description, createElement("span", { class: `badge ${kind}` }, text));
  };
  const createList = (status) => createElement("ul", { class: "list checks" }, results.filter((result) => result.status === status).map(createItem));
  const countResults = (status) => results.filter((result) => result.status === status).length;
  const failureCount = countResults("FAIL");
  const summary = `${failureCount ? `${failureCount} of ${results.length} checks failed` : "No check failed"}, at ${new Date().toLocaleTimeString([], { timeStyle: "short" })}.`;
  return [
    createElement("p", { class: `notice ${failureCount ? "danger" : "good"}` }, summary),
    createList("FAIL"),
    createList("NOT TESTED"),
    createElement("details", {}, createElement("summary", {}, `${countResults("PASS")} passed`), createList("PASS")),
  ];
}

function createPreflightStep() {
  const output = createElement("div", { class: "stack", id: "preflight-results" });
  const showResults = async (task) => {
    output.replaceChildren();
    output.replaceChildren(...createCheckList(await followTask(task, output)));
  };
  const runningTask = getStatus()?.tasks.find((task) => task.title === "Preflight");
  if (runningTask) showResults(runningTask);
  const button = createButton("Run the preflight", async () => showResults(await sendRequest("POST", "/api/preflight")), { class: "primary" });
  const hint = createElement("p", { class: "hint" }, "Checks the camera, the autopilot, the mission, the model and the disk. The valve stays closed.");
  return createCard("4. Preflight", hint, createElement("div", { class: "row" }, button), output);
}

function createPrimeStep(signal) {
  const button = createElement("button", { type: "button", class: "hold", id: "prime" }, PRIME_LABEL);
  let isHeld = false;
  let isBusy = false;
  const sendRelease = () => sendRequest("DELETE", "/api/prime").catch(() => {}); // without it, the hold lapses

  async function holdValveOpen() {
    let task = await sendRequest("POST", "/api/prime", undefined, { timeoutMs: TASK_TIMEOUT_MS });
    if (!isHeld) sendRelease(); // the first one may have overtaken the start
    const endIfLapsed = (error) => (isHeld &&= error.status !== 409);
    const sendHold = () => isHeld && sendRequest("PUT", "/api/prime", undefined, { timeoutMs: HOLD_TIMEOUT_MS }).catch(endIfLapsed);
    const timer = setInterval(sendHold, HOLD_INTERVAL_MS);
    try {
      while (task.state === "running") {
        await new Promise((resolve) => setTimeout(resolve, TASK_POLL_INTERVAL_MS));
        task = await sendRequest("GET", `/api/tasks/${task.id}`, undefined, { timeoutMs: TASK_TIMEOUT_MS });
        const isOpen = isHeld && task.message === "open";
        button.classList.toggle("open", isOpen);
        setText(button, isOpen ? "Priming. Let go to end" : isHeld ? "Keep holding…" : "Closing…");
      }
    } catch (error) {
      throw error.status ? error : new Error("The connection was lost, which ends priming.");
    } finally {
      clearInterval(timer);
    }
    if (task.error) throw new Error(task.error);
    const openS = task.result.open_s;
    const outcome = openS ? `The valve was open for ${openS.toFixed(1)} s, and is closed.` : "The valve did not open.";
    if (isHeld && openS < MAX_PRIME_S - 1) showToast(`The connection was interrupted. ${outcome} Move closer, and press again.`, "danger");
    else showToast(openS ? outcome : `${outcome} Hold the button for longer.`);
  }

  async function pressButton() {
    if (isBusy) return;
    isBusy = isHeld = true;
    button.textContent = "Keep holding…";
    await holdValveOpen().catch(showError);
    isBusy = isHeld = false;
    button.classList.remove("open");
    button.textContent = PRIME_LABEL;
  }

  function releaseButton() {
    if (isHeld) sendRelease();
    isHeld = false;
  }

  button.addEventListener("pointerdown", (event) => event.button === 0 && pressButton());
  button.addEventListener("keydown", (event) => event.key === " " && !event.repeat && pressButton());
  button.addEventListener("contextmenu", (event) => event.preventDefault());
  for (const type of ["pointerup", "pointercancel", "keyup", "blur"]) addEventListener(type, releaseButton, { signal });
  document.addEventListener("visibilitychange", releaseButton, { signal });
  signal.addEventListener("abort", releaseButton);
  const hint = createElement("p", { class: "hint" }, "Every nozzle opens after a few seconds. Turn the transmitter’s enable switch on, and stand clear.");
  return createCard("5. Prime the lines", hint, button);
}

function createFocusStep(signal) {
  const content = createElement("div", { class: "stack" });
  let controller = null;
  const toggleView = () => {
    controller?.abort();
    controller = controller ? null : new AbortController();
    button.textContent = controller ? "Hide the picture" : "Show the picture";
    if (!controller) return content.replaceChildren();
    const bar = createElement("progress", { class: "sharpness", value: 0, "aria-label": "Sharpness" });
    const label = createElement("p", { class: "sharpness" });
    let bestSharpness = 1;
    const showSharpness = (headers) => {
      const sharpness = Number(headers.get("X-Sharpness"));
      bestSharpness = Math.max(bestSharpness, sharpness);
      bar.value = sharpness / bestSharpness;
      label.textContent = `Sharpness ${sharpness.toFixed(0)}; best so far ${bestSharpness.toFixed(0)}`;
    };
    content.replaceChildren(createCameraView("focus", controller.signal, showSharpness), label, bar);
  };
  signal.addEventListener("abort", () => controller?.abort());
  const button = createButton("Show the picture", toggleView);
  const hint = createElement("p", { class: "hint" }, "Aim the camera at something as far away as the ground will be. Turn the lens until the sharpness peaks.");
  return createCard("6. Focus the camera", hint, content, createElement("div", { class: "row" }, button));
}

export function mountScreen(container, { signal }) {
  if (getMode() === "laptop") return container.append(createNoAircraftCard());
  const notice = createElement("p", { class: "notice warning", hidden: true });
  const steps = createElement(
    "fieldset",
    { class: "columns" },
    createElement("div", { class: "stack" }, createSelectionStep(signal), createWindStep(signal), createTankStep(signal)),
    createElement("div", { class: "stack" }, createPreflightStep(), createPrimeStep(signal), createFocusStep(signal)),
  );
  container.append(steps);
  steps.firstChild.prepend(notice);
  subscribeToStatus((status) => {
    steps.disabled = Boolean(status?.aircraft?.live?.is_armed);
    // A passing state is not shown, so that nothing moves under a finger that holds the prime button.
    const isLasting = status && (!status.aircraft || status.aircraft.has_load_error);
    notice.hidden = !isLasting;
    if (isLasting) notice.textContent = describeAbsence(status).join(". ");
  }, signal);
}
