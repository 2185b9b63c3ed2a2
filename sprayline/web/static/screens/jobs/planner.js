// One job: its progress on a map, the form that plans its sorties, and each sortie's load, files and upload.

import { getFileUrl, sendRequest } from "../../lib/api.js";
import { confirmAction, createButton, createCard, createElement, createField, createFileButton } from "../../lib/dom.js";
import { loadDraft, persistForm, saveDraft } from "../../lib/drafts.js";
import { createMosaicLayer, createProjection, loadJobMosaic, MAP_STYLES, MapView } from "../../lib/map.js";
import { getMode, getStatus } from "../../lib/status.js";
import { followTask } from "../../lib/tasks.js";
import { convertFromMetric, createHeading, createLegend, formatQuantity, STYLES, UNITS, uploadMapFiles } from "./shared.js";

const DEFAULT_HEIGHT_M = 3;
const DEFAULT_SPEED_M_S = 4;

function createMetrics(entries) {
  const items = entries.filter(([, value]) => value).map(([label, value]) => createElement("div", {}, createElement("dt", {}, label), createElement("dd", {}, value)));
  return createElement("dl", { class: "metrics" }, items);
}

function createNotices(texts) {
  return texts.map((text) => createElement("p", { class: "notice warning" }, text[0].toUpperCase() + text.slice(1)));
}

function createProgressCard({ summary, spray }, units) {
  const { progress, rates_l_ha: rates } = summary;
  const rateText = rates.length && `${rates.length > 1 ? `${convertFromMetric(rates[0], units.rate)} to ` : ""}${formatQuantity(rates.at(-1), units.rate)}`;
  const percentage = Math.floor(100 * progress.completed_fraction);
  return createCard(
    null,
    createElement("div", { class: "row" }, createElement("h2", { class: "grow" }, `${percentage}% done`), createElement("span", { class: "badge" }, spray === "crop" ? "Camera decides" : "Whole field")),
    createElement("progress", { value: progress.completed_fraction, "aria-label": "Progress" }),
    createMetrics([
      ["Treated", formatQuantity(progress.treated_m2, units.area)],
      ["Left", formatQuantity(progress.remaining_m2, units.area)],
      ["Rate", rateText],
    ]),
    createNotices(summary.warnings),
  );
}

function createPlanForm(units) {
  const createNumberField = (label, name, attributes) => createField(label, { name, type: "number", min: 0, ...attributes });
  const [[length], [speed], [volume]] = [units.length, units.speed, units.volume];
  return createElement(
    "form",
    { class: "stack", onsubmit: (event) => event.preventDefault() },
    createElement(
      "div",
      { class: "fields" },
      createNumberField(`Height, ${length}`, "height", { required: true, value: Math.round(DEFAULT_HEIGHT_M / units.length[1]) }),
      createNumberField(`Speed, ${speed}`, "speed", { required: true, value: Math.round(DEFAULT_SPEED_M_S / units.speed[1]) }),
      createNumberField(`Wind, ${speed}`, "windSpeed", { placeholder: "Not known" }),
      createNumberField("Wind from, °", "windFrom", { max: 360 }),
      createNumberField("Battery, minutes", "endurance", { placeholder: "No limit" }),
      createNumberField(`Load, ${volume}`, "load", { placeholder: "Full tank" }),
    ),
    createElement(
      "details",
      {},
      createElement("summary", {}, "Lanes, transit and slopes"),
      createElement(
        "div",
        { class: "fields" },
        createNumberField("Lane heading, °", "heading", { max: 360, placeholder: "Longer side" }),
        createField("Pattern", { name: "pattern", options: [["auto", "Automatic"], ["headland", "With headland"], ["plain", "Lanes only"], ["rows", "Follow rows"]] }),
        createNumberField(`Transit height, ${length}`, "transitHeight", { placeholder: "Automatic" }),
        createNumberField(`Overrun, ${length}`, "overrun", { placeholder: "None" }),
      ),
    ),
  );
}

/** Returns the form's values as the API's metric options. */
function readOptions(form, units) {
  const readNumber = (name, [, size] = ["", 1]) => (form.elements[name].value === "" ? null : form.elements[name].valueAsNumber * size);
  const windSpeed = readNumber("windSpeed", units.speed);
  if (windSpeed && readNumber("windFrom") === null) throw new Error("Enter the direction that the wind blows from.");
  const pattern = form.elements.pattern.value;
  return {
    height_m: readNumber("height", units.length),
    speed_m_s: readNumber("speed", units.speed),
    wind: windSpeed === null ? null : [windSpeed, readNumber("windFrom") ?? 0],
    heading_deg: readNumber("heading"),
    overrun_m: readNumber("overrun", units.length) ?? 0,
    transit_height_m: readNumber("transitHeight", units.length),
    load_l: readNumber("load", units.volume),
    endurance_min: readNumber("endurance"),
    headland: { headland: true, plain: false }[pattern] ?? null,
    follows_rows: pattern === "rows",
  };
}

async function decodeCoverage({ png, bounds }) {
  const bytes = Uint8Array.from(atob(png), (character) => character.charCodeAt(0));
  return { image: await createImageBitmap(new Blob([bytes])), bounds };
}

function drawHomeLabel(context, map, home) {
  Object.assign(context, { font: "700 13px system-ui, sans-serif", fillStyle: "#fff", textAlign: "center", textBaseline: "middle" });
  context.fillText("H", ...map.toPixel(home));
}

export async function mountPlanner(container, name) {
  const jobUrl = `/api/jobs/${encodeURIComponent(name)}`;
  const job = await sendRequest("GET", jobUrl);
  const units = UNITS[job.summary.units];
  const projection = createProjection(job.origin_deg[1], job.origin_deg[0]);
  const siteKey = `jobs:site:${name}`;
  const site = loadDraft(siteKey, { homeDeg: job.plan?.options.home_deg ?? null, elevation: null });
  let plan = job.plan;
  let sortieIndex = 0;

  const map = new MapView({ label: "The field and the planned route", onTap: setHome });
  const form = createPlanForm(units);
  const siteArea = createElement("div", { class: "stack" });
  const progressArea = createElement("div", { class: "stack" });
  const planArea = createElement("div", { class: "stack" });
  const statedWind = getStatus()?.aircraft?.stated_wind;
  if (statedWind) {
    form.elements.windSpeed.value = convertFromMetric(statedWind.speed_m_s, units.speed);
    form.elements.windFrom.value = statedWind.from_deg;
  }
  persistForm(form, `jobs:plan:${job.summary.units}:${name}`);
  let isChoosingHome = false;

  function setHome(point) {
    if (!isChoosingHome) return;
    isChoosingHome = false;
    updateSite({ homeDeg: projection.toDegrees(point).reverse() });
  }

  function isJobLoaded() {
    return getStatus()?.aircraft?.job === `jobs/${name}`;
  }

  /** The aircraft's position is relative to the origin of the job that it has loaded. */
  function setHomeAtAircraft() {
    const position = isJobLoaded() && getStatus().aircraft.live?.position_m;
    if (!position) throw new Error("The aircraft has no position in this job. Choose the job under Prepare, and wait for a GPS fix.");
    isChoosingHome = true;
    setHome(position);
  }

  function discardPlan() {
    plan = null;
    renderPlan();
  }

  function updateSite(changes) {
    saveDraft(siteKey, Object.assign(site, changes));
    renderSite();
    discardPlan();
  }

  function renderSite() {
    const chooseHome = () => {
      isChoosingHome = !isChoosingHome;
      renderSite();
      if (isChoosingHome) map.element.scrollIntoView({ block: "center" });
    };
    const homeText = site.homeDeg ? `Take-off at ${site.homeDeg.map((degrees) => degrees.toFixed(6)).join(", ")}` : "No take-off point. Set it, so that the way out and back is routed too.";
    const useElevation = async (files) => updateSite({ elevation: await uploadMapFiles(files, progressArea) });
    siteArea.replaceChildren(
      createElement("p", { class: site.homeDeg ? "hint" : "notice warning" }, isChoosingHome ? "Tap the map where the aircraft takes off." : homeText),
      createElement(
        "div",
        { class: "row" },
        createButton("Set take-off", chooseHome, { class: "small grow", "aria-pressed": String(isChoosingHome) }),
        getMode() !== "laptop" && createButton("At the aircraft", setHomeAtAircraft, { class: "small grow" }),
        site.elevation ? createButton("Remove elevation", () => updateSite({ elevation: null })) : createFileButton("Add elevation", useElevation, { accept: ".tif,.tiff" }),
      ),
    );
  }

  async function planSorties() {
    if (!form.reportValidity()) return;
    const options = { ...readOptions(form, units), home_deg: site.homeDeg, elevation: site.elevation };
    plan = await followTask(await sendRequest("POST", `${jobUrl}/missions`, options), progressArea);
    sortieIndex = 0;
    renderPlan();
    container.scrollIntoView(); // the lanes are at the top
  }

  async function sendSortie(container) {
    const number = sortieIndex + 1;
    const replaced = plan.sorties[sortieIndex].has_fence ? "mission and fence" : "mission";
    if (!(await confirmAction(`Replace the autopilot's ${replaced} with sortie ${number}?`, "Replace"))) return;
    const showOutcome = (kind, text) => container.replaceChildren(createElement("p", { class: `notice ${kind}`, role: "status" }, text));
    container.replaceChildren();
    const task = await sendRequest("POST", `${jobUrl}/missions/${number}/upload`);
    try {
      await followTask(task, container);
    } catch (error) {
      return showOutcome("danger", `${error.message} The autopilot may hold an old or partial mission. Send the sortie again before you fly.`);
    }
    const nextStep = isJobLoaded() ? "Run the preflight under Prepare." : "Choose this job under Prepare, and run the preflight.";
    showOutcome("good", `Sortie ${number} is on the autopilot, and was read back. ${nextStep}`);
  }

  function createSortieButton({ area, volume, products, minutes }, index) {
    const selectSortie = () => {
      const scrollTop = planArea.querySelector(".sorties").scrollTop;
      sortieIndex = index;
      renderPlan();
      planArea.querySelector(".sorties").scrollTop = scrollTop;
    };
    const content = [
      createElement("span", { class: "number" }, String(index + 1)),
      createElement("span", {}, [volume, area].filter(Boolean).join(" on ")),
      createElement("span", {}, `${minutes} min`),
      createElement("span", { class: "hint" }, products.join(", ")),
    ];
    return createButton(content, selectSortie, { "aria-pressed": String(index === sortieIndex) });
  }

  function createPlanCard() {
    const notes = createElement("details", {}, createElement("summary", {}, "Margins, dose and settings"), createElement("ul", { class: "plan-notes hint" }, plan.notes.map((note) => createElement("li", {}, note))));
    if (!plan.sorties.length) return createCard("Nothing is left to treat", notes);
    const { total } = plan;
    const { files, has_fence } = plan.sorties[sortieIndex];
    const createDownloadLink = (label, fileName) => createElement("a", { class: "button small grow", href: getFileUrl(`results/${name}-missions/${fileName}`, { download: true }) }, label);
    const uploadArea = createElement("div", { class: "stack" });
    const warnings = [...plan.warnings];
    if (!plan.options.wind) warnings.push("Planned for calm air. Enter the wind, so that the lanes lie upwind.");
    if (plan.is_flown_since) warnings.push("The job has been flown since this plan. Plan again to cover only what is left.");
    return createCard(
      plan.sorties.length === 1 ? "1 sortie" : `${plan.sorties.length} sorties`,
      createMetrics([["Area", total.area], ["Mix", total.volume], ["Flying", `${total.minutes} min`]]),
      total.products.length > 0 && createElement("p", { class: "notice good" }, `In all: ${total.products.join(", ")}`),
      createNotices(warnings),
      createElement("div", { class: "sorties" }, plan.sorties.map(createSortieButton)),
      getMode() !== "laptop" && createButton(`Send sortie ${sortieIndex + 1} to the autopilot`, () => sendSortie(uploadArea), { class: "primary" }),
      uploadArea,
      createElement("h3", {}, `Download sortie ${sortieIndex + 1}`),
      createElement("div", { class: "row" }, createDownloadLink(".plan", files.plan), createDownloadLink(".waypoints", files.waypoints), has_fence && createDownloadLink("Fence", files.fence)),
      createElement("p", { class: "hint" }, "The .plan is for QGroundControl, and replaces the aircraft's fence and rally points. The others are for Mission Planner. RTL flies straight, over any obstacle."),
      notes,
    );
  }

  function renderPlan() {
    const sortie = plan?.sorties[sortieIndex];
    const home = site.homeDeg ? projection.toMetres([...site.homeDeg].reverse()) : plan?.home;
    map.setLayer("otherLanes", plan && { ...STYLES.otherLanes, lines: plan.sorties.flatMap(({ lanes }) => lanes) });
    map.setLayer("transits", sortie && { ...STYLES.transits, lines: sortie.transits });
    map.setLayer("lanes", sortie && { ...STYLES.lanes, lines: sortie.lanes });
    map.setLayer("home", home && { ...STYLES.home, points: [home], draw: (context) => drawHomeLabel(context, map, home) });
    map.fitPoints([...job.outline.flat(2), ...(home ? [home] : [])]);
    planArea.replaceChildren(...(plan ? [createPlanCard()] : []));
  }

  map.setLayer("mosaic", null);
  map.setLayer("outline", { ...STYLES.boundary, polygons: job.outline });
  map.setLayer("coverage", job.coverage && (await decodeCoverage(job.coverage)));
  for (const kind of ["overfly", "no_fly", "sensitive"]) map.setLayer(kind, { ...STYLES[kind], polygons: job[kind] });
  const legend = createLegend([
    ["Spray leg", STYLES.lanes.stroke, "line"],
    ["Valve closed", STYLES.transits.stroke, "line dashed"],
    job.coverage && ["Treated", MAP_STYLES.sprayed.fill],
    job.no_fly.length && ["No-fly", STYLES.no_fly.stroke],
    job.overfly.length && ["No spray", STYLES.overfly.stroke],
    job.sensitive.length && ["Sensitive", STYLES.sensitive.stroke, "dashed"],
  ]);
  form.addEventListener("input", discardPlan);
  const editLink = job.draft && createElement("a", { class: "button small", href: `#jobs/edit/${encodeURIComponent(name)}` }, "Edit");
  container.append(
    createHeading(job.name, "#jobs", editLink),
    createElement(
      "div",
      { class: "split" },
      createElement("div", { class: "stack job-map" }, map.element, legend),
      createElement("div", { class: "stack" }, createProgressCard(job, units), planArea, createCard("Plan what is left", form, siteArea, createButton("Plan sorties", planSorties, { class: "primary" }), progressArea)),
    ),
  );
  renderSite();
  renderPlan();
  const mosaic = await loadJobMosaic(name).catch(() => null); // it is only a backdrop
  map.setLayer("mosaic", mosaic && createMosaicLayer(mosaic, projection, { isFaded: true }));
}
