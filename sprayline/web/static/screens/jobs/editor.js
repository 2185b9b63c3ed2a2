// Creating and amending a job. The draft has the API's form, and is stored in the browser at every change.

import { sendRequest } from "../../lib/api.js";
import { confirmAction, createButton, createCard, createElement, createField, createFileButton, showError, showToast } from "../../lib/dom.js";
import { clearDraft, loadDraft, saveDraft } from "../../lib/drafts.js";
import { loadJobMosaic, loadMosaic } from "../../lib/map.js";
import { createExclusion, MAX_LISTED_EXCLUSION_COUNT, ShapeEditor } from "./shapes.js";
import { convertFromMetric, createHeading, UNITS, uploadMapFiles } from "./shared.js";

const STORED_MOSAIC_COUNT = 2;
const SHAPE_NAMES = { Point: "Pole", LineString: "Line", Polygon: "Area", MultiPolygon: "Area" };
const RATE_KEYS = { metric: ["l_ha", "max_l_ha"], us: ["gal_ac", "max_gal_ac"] };
const AMOUNT_KEYS = { metric: "per_l", us: "per_gal" };
const PRODUCT_UNITS = [["ml", "ml"], ["g", "g"], ["floz", "fl oz"], ["oz", "oz"], ["l", "L"], ["kg", "kg"], ["pt", "pt"], ["qt", "qt"], ["lb", "lb"]];
const RECORD_FIELDS = [
  ["operator", "Operator"],
  ["certificate", "Certificate number"],
  ["operator_address", "Operator's address"],
  ["aircraft", "Aircraft"],
  ["customer", "Customer"],
  ["customer_address", "Customer's address"],
  ["place", "Location"],
  ["parcel_id", "Parcel"],
  ["crop_code", "Crop, or its EPPO code"],
  ["growth_stage", "Growth stage"],
  ["target_pest", "Target pest"],
  ["type_of_use", "Type of use"],
  ["reentry_interval_h", "Re-entry interval, hours", "number"],
  ["preharvest_interval_days", "Pre-harvest interval, days", "number"],
  ["time_zone", "Time zone"],
  ["remarks", "Remarks"],
];

function createEmptyDraft() {
  const record = { products: [{ unit: "ml" }], time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone };
  return { boundary: null, boundary_buffer_m: 0, exclusions: [], settings: { spray: "crop", units: "metric", rate: {}, record } };
}

/** Converts the rates and amounts, so that a change of units never changes what is sprayed. */
function convertSettings(settings, units) {
  const moveValue = (target, oldKey, newKey, factor) => {
    const value = target[oldKey];
    delete target[oldKey];
    if (value != null) target[newKey] = Number((value * factor).toPrecision(6));
  };
  const [from, to] = [UNITS[settings.units], UNITS[units]];
  RATE_KEYS[settings.units].forEach((key, index) => moveValue(settings.rate, key, RATE_KEYS[units][index], from.rate[1] / to.rate[1]));
  for (const product of settings.record.products) moveValue(product, AMOUNT_KEYS[settings.units], AMOUNT_KEYS[units], to.volume[1] / from.volume[1]);
  settings.units = units;
}

function buildRequest({ boundary, boundary_buffer_m, exclusions, prescription, mosaic, settings }) {
  const rate = { ...settings.rate };
  if (prescription) delete rate[RATE_KEYS[settings.units][0]];
  const products = settings.record.products.filter(({ unit, ...entries }) => Object.values(entries).some((value) => value != null));
  const hasRate = Object.values(rate).some((value) => value != null);
  return { boundary, boundary_buffer_m, exclusions, prescription, mosaic, settings: { ...settings, rate: hasRate ? rate : null, record: { ...settings.record, products } } };
}

/** `name` is undefined for a new job. */
export async function mountEditor(container, name) {
  const draftKey = `jobs:draft:${name ?? ""}`;
  const draft = loadDraft(draftKey) ?? (name ? (await sendRequest("GET", `/api/jobs/${encodeURIComponent(name)}`)).draft : createEmptyDraft());
  if (!draft) throw new Error("This job was made from other files. Amend it with `sprayline job new`.");
  const { settings } = draft;
  settings.rate ??= {};
  const form = createElement("div", { class: "stack" });
  const progressArea = createElement("div", { class: "stack" });
  const shapeEditor = new ShapeEditor(draft, renderAll);
  const storedMosaics = createElement("div", { class: "stack" });
  let isRecordOpen = false;

  function renderAll() {
    saveDraft(draftKey, draft);
    shapeEditor.render();
    renderForm();
  }

  function renderForm() {
    form.replaceChildren(createFieldCard(), createExclusionsCard(), createApplicationCard(), createRecordCard(), createActions());
  }

  /** A control for `key` of every object in `targets`. With `unit`, the stored value is metric, and 0 if empty. */
  function bindField(label, targets, key, { unit, ...attributes } = {}) {
    const value = targets[0][key];
    const field = createField(unit ? `${label}, ${unit[0]}` : label, { name: key, ...(unit && { type: "number", min: 0 }), ...attributes });
    const control = field.querySelector("[name]");
    control.value = unit ? convertFromMetric(value, unit) || "" : (value ?? "");
    control.addEventListener("input", () => {
      let newValue = control.value === "" ? undefined : control.value;
      if (control.type === "number" && newValue) newValue = control.valueAsNumber;
      for (const target of targets) target[key] = unit ? (newValue ?? 0) * unit[1] : newValue;
      saveDraft(draftKey, draft);
      shapeEditor.render();
    });
    return field;
  }

  function createUploadButton(label, usePath, options) {
    const uploadFiles = async (files) => {
      await usePath(await uploadMapFiles(files, progressArea));
      renderAll();
    };
    return createFileButton(label, uploadFiles, { multiple: true, ...options });
  }

  async function useBoundary(path) {
    const { boundary, exclusions, notes } = await sendRequest("GET", `/api/maps/boundary?path=${encodeURIComponent(path)}`);
    draft.boundary = boundary;
    draft.notes = notes;
    addExclusions(exclusions);
    settings.name ??= path.split("/").pop().replace(/\.\w+$/, "");
    shapeEditor.fitView();
  }

  function addExclusions(geometries) {
    const existing = new Set(draft.exclusions.map(({ geometry }) => JSON.stringify(geometry)));
    draft.exclusions.push(...geometries.filter((geometry) => !existing.has(JSON.stringify(geometry))).map(createExclusion));
  }

  async function useMosaic(path) {
    shapeEditor.setMosaic(await loadMosaic(`/api/maps/mosaic?path=${encodeURIComponent(path)}`));
    draft.mosaic = path;
  }

  async function listStoredMosaics() {
    const { images } = await sendRequest("GET", "/api/teach/files");
    const createMosaicButton = (path) => createButton(`Draw on ${path.split("/").pop()}`, () => useMosaic(path).then(renderAll), { class: "small" });
    storedMosaics.replaceChildren(...images.filter((path) => /\.tiff?$/i.test(path)).slice(0, STORED_MOSAIC_COUNT).map(createMosaicButton));
  }

  /** The draft's upload may have been deleted, which must not prevent saving the job. */
  async function restoreMosaic() {
    if (draft.mosaic) {
      return useMosaic(draft.mosaic).catch((error) => {
        if (error.status !== 404) throw error;
        delete draft.mosaic;
        renderAll();
      });
    }
    const mosaic = name && (await loadJobMosaic(name));
    if (mosaic) shapeEditor.setMosaic(mosaic);
    else await listStoredMosaics();
  }

  function createFieldCard() {
    const unitsField = createField("Units", { name: "units", options: [["metric", "Metric"], ["us", "US"]] });
    const unitsControl = unitsField.querySelector("select");
    unitsControl.value = settings.units;
    unitsControl.addEventListener("change", () => {
      convertSettings(settings, unitsControl.value);
      renderAll();
    });
    return createCard(
      "1. Field",
      createElement("div", { class: "row" }, createUploadButton("Upload boundary", useBoundary), createUploadButton("Upload mosaic", useMosaic, { accept: ".tif,.tiff", multiple: false })),
      createElement("p", { class: "hint" }, "A boundary can be GeoJSON, KML, a shapefile, ISOXML or a ground station's polygon. A mosaic is a GeoTIFF."),
      !draft.mosaic && storedMosaics,
      progressArea,
      draft.notes?.map((note) => createElement("p", { class: "notice warning" }, note)),
      bindField("Job name", [settings], "name", { maxlength: 60 }),
      createElement("div", { class: "fields" }, unitsField, bindField("Edge buffer", [draft], "boundary_buffer_m", { unit: UNITS[settings.units].length, placeholder: "None" })),
    );
  }

  function createExclusionEditor(title, exclusions) {
    const { length } = UNITS[settings.units];
    const removeExclusions = () => {
      draft.exclusions = draft.exclusions.filter((exclusion) => !exclusions.includes(exclusion));
      renderAll();
    };
    return createElement(
      "div",
      { class: "exclusion" },
      createElement("div", { class: "row" }, createElement("h3", { class: "grow" }, title), createButton("Remove", removeExclusions, { class: "small danger" })),
      bindField("The aircraft", exclusions, "kind", { options: [["no_fly", "Must fly around it"], ["overfly", "May fly over it, valve closed"]] }),
      createElement("div", { class: "fields" }, bindField("Buffer", exclusions, "buffer_m", { unit: length, placeholder: "None" }), bindField("Downwind", exclusions, "downwind_buffer_m", { unit: length, placeholder: "None" })),
    );
  }

  function createExclusionsCard() {
    // Beyond the first few, exclusions with the same settings are edited together.
    const listed = draft.exclusions.slice(0, MAX_LISTED_EXCLUSION_COUNT);
    const groups = {};
    for (const exclusion of draft.exclusions.slice(listed.length)) (groups[[exclusion.kind, exclusion.buffer_m, exclusion.downwind_buffer_m]] ??= []).push(exclusion);
    const useExclusions = async (path) => addExclusions(await sendRequest("GET", `/api/maps/exclusions?path=${encodeURIComponent(path)}`));
    return createCard(
      "2. Exclusions",
      createElement("p", { class: "hint" }, "Draw or upload whatever must not be sprayed or hit. The route avoids nothing else. Give a stream or a garden the label's downwind buffer."),
      createElement("div", { class: "row" }, createUploadButton("Upload exclusions", useExclusions)),
      listed.map((exclusion, index) => createExclusionEditor(`${SHAPE_NAMES[exclusion.geometry.type]} ${index + 1}`, [exclusion])),
      Object.values(groups).map((group) => createExclusionEditor(`${group.length} more`, group)),
    );
  }

  function createProductEditor(product) {
    const removeProduct = () => {
      settings.record.products = settings.record.products.filter((other) => other !== product);
      renderAll();
    };
    const fields = [
      bindField("Product", [product], "name", { name: "product" }),
      bindField("Authorisation", [product], "authorisation"),
      bindField(`Amount per ${UNITS[settings.units].volume[0]} mix`, [product], AMOUNT_KEYS[settings.units], { type: "number", min: 0 }),
      bindField("Unit", [product], "unit", { options: PRODUCT_UNITS }),
    ];
    const removeButton = settings.record.products.length > 1 && createButton("Remove product", removeProduct, { class: "small danger" });
    return createElement("div", { class: "product" }, createElement("div", { class: "fields" }, fields), removeButton);
  }

  function createApplicationCard() {
    const [rateKey, maxRateKey] = RATE_KEYS[settings.units];
    const [rateSymbol] = UNITS[settings.units].rate;
    const setPrescription = (path) => {
      draft.prescription = path;
      renderAll();
    };
    const addProduct = () => {
      settings.record.products.push({ unit: "ml" });
      renderAll();
    };
    return createCard(
      "3. Application",
      bindField("Spray", [settings], "spray", { options: [["crop", "Only what the model recognises"], ["everywhere", "Everywhere in the field"]] }),
      createElement(
        "div",
        { class: "fields" },
        !draft.prescription && bindField(`Rate, ${rateSymbol}`, [settings.rate], rateKey, { type: "number", min: 0 }),
        bindField(`Label max, ${rateSymbol}`, [settings.rate], maxRateKey, { type: "number", min: 0 }),
      ),
      draft.prescription && createElement("p", { class: "notice" }, `Rates from ${draft.prescription.split("/").pop()}`),
      createElement("div", { class: "row" }, draft.prescription ? createButton("Use one rate", () => setPrescription(null)) : createUploadButton("Use a prescription", setPrescription)),
      settings.record.products.map(createProductEditor),
      createElement("div", { class: "row" }, createButton("Add a product", addProduct)),
    );
  }

  function createRecordCard() {
    const fields = RECORD_FIELDS.map(([key, label, type]) => bindField(label, [settings.record], key, { type }));
    const details = createElement("details", { open: isRecordOpen, ontoggle: () => (isRecordOpen = details.open) }, createElement("summary", {}, "Operator, customer and crop"), createElement("div", { class: "fields" }, fields));
    return createCard("4. Record", details);
  }

  async function saveJob() {
    if (draft.sketch?.points.length) throw new Error("A shape is unfinished. Finish it, or undo its points.");
    if (!draft.boundary) throw new Error("The job has no boundary. Upload one, or draw it on a mosaic.");
    const jobName = name ?? settings.name?.trim();
    if (!jobName) throw new Error("Give the job a name.");
    await sendRequest("PUT", `/api/jobs/${encodeURIComponent(jobName)}?overwrite=${Boolean(name)}`, buildRequest(draft));
    clearDraft(draftKey);
    showToast(`Saved ${jobName}.`);
    location.hash = `jobs/view/${encodeURIComponent(jobName)}`;
  }

  function createActions() {
    const discardDraft = async () => {
      if (loadDraft(draftKey) && !(await confirmAction("Discard what you have drawn and entered?", "Discard"))) return;
      clearDraft(draftKey);
      location.hash = "jobs";
    };
    return createElement("div", { class: "row" }, createButton("Discard", discardDraft), createButton("Save job", saveJob, { class: "primary grow" }));
  }

  container.append(createHeading(name ? `Edit ${name}` : "New job", name ? `#jobs/view/${encodeURIComponent(name)}` : "#jobs"), createElement("div", { class: "split" }, shapeEditor.element, form));
  renderForm();
  restoreMosaic().catch(showError);
}
