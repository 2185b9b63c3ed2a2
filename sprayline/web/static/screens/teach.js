// Teach: paint what to spray, see the result, save the model and rehearse it.

import { encodePath, sendRequest } from "../lib/api.js";
import { confirmAction, createButton, createCard, createElement, createField, createFileButton, loadStylesheet, showError } from "../lib/dom.js";
import { persistForm } from "../lib/drafts.js";
import { subscribeToStatus } from "../lib/status.js";
import { followTask, uploadWithProgress } from "../lib/tasks.js";
import { createEditor } from "./teach/editor.js";
import { PaintingDraft } from "./teach/painting.js";
import { createRehearsal, getFileName } from "./teach/rehearsal.js";

loadStylesheet(new URL("teach/teach.css", import.meta.url));

const IMAGE_TYPES = ".jpg,.jpeg,.png,.tif,.tiff,.webp";
const RECENT_IMAGE_COUNT = 2;
const MODES = [
  ["field", "A crop, where it fills the swath"],
  ["spot", "Single plants that I paint"],
  ["fallow", "Every green plant on fallow"],
];
const SPOT_FIELDS = [["min_size_m", "Smallest (cm)", 8], ["lead_m", "Lead (cm)", 15], ["trail_m", "Trail (cm)", 15]];

export async function mountScreen(container, { signal }) {
  const draft = new PaintingDraft();
  let storedImagePaths = [];

  const uploadProgress = createElement("div", { class: "stack" });
  const imageField = createField("Image", { options: [], onchange: (event) => selectImage(event.target.value).catch(showError) });
  const scaleField = createField("Scale (cm/px)", { type: "number", min: 0.01, max: 20, onchange: (event) => setScale(event.target) });
  const scaleHint = createElement("p", { class: "hint" });
  const removeButton = createButton("Remove", removeImage);
  const createUploadButton = (label) => createFileButton(label, uploadImages, { accept: IMAGE_TYPES, multiple: true });
  const freezeButton = createButton("Freeze frame", freezeFrame, { hidden: true });
  subscribeToStatus((status) => status && (freezeButton.hidden = status.mode === "laptop"), signal);
  const recentImages = createElement("div", { class: "row" });
  const imagesCard = createCard("1. Images",
    createElement("div", { class: "fields" }, imageField, scaleField),
    scaleHint,
    createElement("div", { class: "row teach-actions" }, createUploadButton("Upload"), freezeButton, removeButton),
  );
  const emptyState = createElement("div", { class: "teach-empty" },
    createElement("h2", {}, "Show it what to spray"),
    createElement("p", {}, "Open photographs or a mosaic of your field, taken from above. Paint a few strokes on what to spray, and on what to leave dry."),
    createUploadButton("Upload images"),
    recentImages,
  );

  const spotFields = createElement("div", { class: "fields teach-spot" },
    SPOT_FIELDS.map(([name, label, placeholder]) => createField(label, { name, type: "number", min: 0, max: 200, placeholder })),
  );
  const saveProgress = createElement("div", { class: "stack" });
  const saveResult = createElement("p", { class: "notice", hidden: true });
  const settingsForm = createElement("form", { class: "stack", onsubmit: (event) => event.preventDefault() },
    createField("What to spray", { name: "mode", options: MODES }),
    spotFields,
    createElement("div", {},
      createField("Sensitivity", { name: "sensitivity", type: "range", min: 0, max: 1, step: 0.05, value: 0.5 }),
      createElement("p", { class: "hint teach-range-ends" }, createElement("span", {}, "Sprays less"), createElement("span", {}, "Misses less")),
    ),
    createElement("div", { class: "teach-save" },
      createField("Name", { name: "name", required: true, maxlength: 100, placeholder: "north-orchard" }),
      createButton("Save", saveModel, { class: "primary" }),
    ),
    saveProgress,
    saveResult,
  );
  persistForm(settingsForm, "teach/settings");

  const editor = createEditor(draft, getSettings, emptyState, signal);
  const rehearsal = createRehearsal(reloadFiles);
  settingsForm.addEventListener("input", (event) => event.target.name === "name" || render());
  container.append(
    createElement("div", { class: "teach-layout" },
      createElement("div", { class: "stack" }, uploadProgress, editor.element),
      createElement("div", { class: "stack" }, imagesCard, createCard("2. Model", settingsForm), rehearsal.element),
    ),
    rehearsal.results,
  );

  function getSettings() {
    const controls = settingsForm.elements;
    const distancesM = SPOT_FIELDS.map(([name]) => [name, controls[name].value ? controls[name].valueAsNumber / 100 : null]);
    return { mode: controls.mode.value, sensitivity: controls.sensitivity.valueAsNumber, ...Object.fromEntries(distancesM) };
  }

  function render() {
    const image = draft.selectedImage;
    const openPaths = draft.images.map(({ path }) => path);
    const createGroup = (label, paths) => paths.length > 0 && createElement("optgroup", { label }, paths.map((path) => new Option(getFileName(path), path)));
    const options = [
      !image && new Option("Choose…", ""),
      createGroup("In this model", openPaths),
      createGroup("Stored", storedImagePaths.filter((path) => !openPaths.includes(path))),
    ];
    imageField.control.replaceChildren(...options.filter(Boolean));
    imageField.control.value = image?.path ?? "";
    scaleField.control.value = image?.gsd_m ? Number((image.gsd_m * 100).toPrecision(3)) : "";
    scaleField.control.disabled = !image || image.is_georeferenced;
    scaleHint.textContent = describeScale(image);
    removeButton.hidden = !image;
    spotFields.hidden = getSettings().mode === "field";
    saveResult.hidden = true;
    editor.refresh();
  }

  function setScale(input) {
    if (!input.reportValidity()) return;
    draft.selectedImage.gsd_m = input.value ? input.valueAsNumber / 100 : null;
    render();
  }

  async function selectImage(path) {
    if (draft.images.some((image) => image.path === path)) draft.selectedPath = path;
    else {
      const description = await sendRequest("GET", `/api/teach/descriptions/${encodePath(path)}`);
      draft.addImage(path, { ...description, recorded_gsd_m: description.gsd_m });
    }
    render();
  }

  async function removeImage() {
    const { path, strokes } = draft.selectedImage;
    if (strokes.length && !(await confirmAction(`Remove ${getFileName(path)} and its strokes from this model? The file is kept.`, "Remove"))) return;
    draft.removeSelectedImage();
    render();
  }

  async function uploadImages(files) {
    for (const file of files) await selectImage(await uploadWithProgress(`uploads/${file.name}`, file, uploadProgress));
    await reloadFiles();
  }

  async function freezeFrame() {
    await selectImage((await sendRequest("POST", "/api/snapshots")).path);
  }

  async function saveModel() {
    if (!settingsForm.reportValidity()) return;
    const request = { name: settingsForm.elements.name.value.trim(), painting: draft.buildRequest(getSettings()).painting };
    const files = await sendRequest("GET", "/api/teach/files");
    request.overwrite = files.models.includes(`models/${request.name}.model`);
    if (request.overwrite && !(await confirmAction(`Replace the model ${request.name}?`, "Replace"))) return;
    const { path, balanced_accuracy: accuracy } = await followTask(await sendRequest("POST", "/api/teach/models", request), saveProgress);
    await reloadFiles(path);
    const isUnscored = accuracy === null && request.painting.mode !== "fallow";
    saveResult.className = `notice ${isUnscored ? "warning" : "good"}`;
    saveResult.textContent = `Saved ${getFileName(path)}. `;
    if (accuracy !== null) saveResult.append(`It scores ${accuracy.toFixed(2)} on strokes that it did not learn from; guessing scores 0.50.`);
    if (isUnscored) saveResult.append("It has no score. Paint both kinds of ground in more places to get one.");
    saveResult.hidden = false;
  }

  async function reloadFiles(selectedModelPath) {
    const files = await sendRequest("GET", "/api/teach/files");
    storedImagePaths = files.images;
    recentImages.replaceChildren(
      ...files.images.slice(0, RECENT_IMAGE_COUNT).map((path) => createButton(`Open ${getFileName(path)}`, () => selectImage(path), { class: "small" })),
    );
    rehearsal.setFiles(files, selectedModelPath);
    render();
  }

  render();
  await reloadFiles().catch(showError);
}

function describeScale(image) {
  if (!image) return "The model learns from the strokes on every image that you open.";
  if (image.is_georeferenced) return "The scale comes from the mosaic’s coordinates.";
  if (!image.recorded_gsd_m) return "Divide the width of the ground in the image by its width in pixels, then check the scale bar.";
  return `The file’s metadata gives ${Number((image.recorded_gsd_m * 100).toPrecision(3))} cm per pixel. Check the scale bar against the plants.`;
}
