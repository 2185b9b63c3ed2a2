// Replay of a recorded flight with a saved model: the map, the area and the litres.

import { getFileUrl, sendRequest } from "../../lib/api.js";
import { createButton, createCard, createElement, createField, createFileButton } from "../../lib/dom.js";
import { persistForm } from "../../lib/drafts.js";
import { followTask, uploadWithProgress } from "../../lib/tasks.js";

const DRAFT_KEY = "teach/rehearsal";

export function getFileName(path) {
  return path.split("/").pop();
}

function renderResult(result) {
  const isLarge = result.sprayed_m2 >= 1000;
  const metrics = {
    "Area sprayed": isLarge ? `${(result.sprayed_m2 / 1e4).toFixed(2)} ha` : `${result.sprayed_m2.toFixed(0)} m²`,
    [`At ${result.rate_l_ha} L/ha`]: `${result.litres.toFixed(result.litres < 10 ? 2 : 1)} L`,
    "Track sprayed": `${result.sprayed_m.toFixed(0)} of ${result.flown_m.toFixed(0)} m`,
    ...(result.targets && { "Targets sprayed": `${result.targets.sprayed} of ${result.targets.sprayed + result.targets.missed + result.targets.undersized}` }),
  };
  const url = getFileUrl(result.report);
  return createCard("Rehearsal",
    createElement("dl", { class: "metrics" }, Object.entries(metrics).map(([name, value]) =>
      createElement("div", {}, createElement("dt", {}, name), createElement("dd", {}, value)),
    )),
    createElement("iframe", { class: "teach-report", title: "Report of the rehearsal", src: url }),
    createElement("a", { href: url, target: "_blank" }, "Open the report in a new tab"),
  );
}

/** Returns the form's `element`, the `results` container, and `setFiles(files, selectedModelPath)`. */
export function createRehearsal(reloadFiles) {
  const progress = createElement("div", { class: "stack" });
  const results = createElement("div", { class: "stack" });
  const videoFields = createElement("div", { class: "fields", hidden: true },
    createField("Log", { name: "log", options: [] }),
    createField("First frame (boot s)", { name: "first_frame_boot_s", type: "number", placeholder: "Estimated" }),
  );
  const form = createElement("form", { class: "stack", onsubmit: (event) => event.preventDefault(), oninput: updateVideoFields },
    createField("Flight", { name: "flight", options: [], required: true }),
    videoFields,
    createElement("div", { class: "fields" },
      createField("Model", { name: "model", options: [], required: true }),
      createField("Rate (L/ha)", { name: "rate_l_ha", type: "number", min: 0.01, required: true }),
    ),
    createElement("div", { class: "row" },
      createButton("Rehearse", startRehearsal, { class: "primary grow" }),
      createFileButton("Upload a flight", uploadFlight, { multiple: true }),
    ),
  );
  let isRestored = false;

  function updateVideoFields() {
    const flight = form.elements.flight.value;
    videoFields.hidden = !flight || flight.toLowerCase().endsWith(".mcap");
  }

  async function uploadFlight(files) {
    for (const file of files) await uploadWithProgress(`uploads/${file.name}`, file, progress);
    await reloadFiles();
  }

  async function startRehearsal() {
    if (!form.reportValidity()) return;
    const { flight, model, log, rate_l_ha, first_frame_boot_s } = form.elements;
    const request = { flight: flight.value, model: model.value, rate_l_ha: rate_l_ha.valueAsNumber };
    if (!videoFields.hidden) {
      request.log = log.value || null;
      request.first_frame_boot_s = first_frame_boot_s.value ? first_frame_boot_s.valueAsNumber : null;
    }
    results.replaceChildren();
    const result = await followTask(await sendRequest("POST", "/api/teach/rehearsals", request), progress);
    results.replaceChildren(renderResult(result));
    results.scrollIntoView({ behavior: "smooth" });
  }

  function setFiles(files, selectedModelPath) {
    const selects = form.elements;
    const setOptions = (select, options) => {
      const previous = select.value;
      select.replaceChildren(...options);
      if (options.some((option) => option.value === previous)) select.value = previous;
    };
    const toOptions = (paths, emptyText) => (paths.length ? paths.map((path) => new Option(getFileName(path), path)) : [new Option(emptyText, "")]);
    setOptions(selects.flight, toOptions(files.flights, "No flight yet"));
    setOptions(selects.model, toOptions(files.models, "Save a model first"));
    setOptions(selects.log, [...files.logs.map((path) => new Option(getFileName(path), path)), new Option("In or beside the video", "")]);
    if (!isRestored) persistForm(form, DRAFT_KEY);
    isRestored = true;
    if (selectedModelPath) selects.model.value = selectedModelPath;
    for (const select of [selects.flight, selects.model]) if (!select.value) select.selectedIndex = 0;
    updateVideoFields();
  }

  const hint = createElement("p", { class: "hint" }, "Replay a flight record, or a video with its log, before you mix anything.");
  return { element: createCard("3. Rehearse", hint, form, progress), results, setFiles };
}
