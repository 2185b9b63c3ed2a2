// Records: flights, jobs and every other stored file; free space, the support bundle and shutting down.

import { encodePath, getFileUrl, listDirectory, sendRequest } from "../lib/api.js";
import { confirmAction, createButton, createCard, createElement, createFileButton, formatBytes, formatTime, showToast } from "../lib/dom.js";
import { followTask, uploadWithProgress } from "../lib/tasks.js";

const PAGE_SIZE = 30;
const VIEWABLE_NAME = /\.(html|png|jpe?g)$/i;
const AREAS = {
  records: { title: "Flights", empty: "No flights yet. Each flight is recorded here." },
  jobs: { title: "Jobs", empty: "No jobs yet. Make one under Jobs, or import one from another console." },
  results: { title: "Results", empty: "Reports and application records appear here once you have opened them." },
  models: { title: "Models", empty: "No models yet. Make one under Teach, or upload one." },
  uploads: { title: "Uploads", empty: "Upload a rig as rig.yaml, photographs, maps, or flight records from the aircraft." },
};

function getRouteHash(path) {
  return `#records/${encodePath(path)}`;
}

function createLink(text, href, attributes = {}) {
  return createElement("a", { class: "button small", href, ...attributes }, text);
}

function createEntry(entry, refresh, signal) {
  const tasks = createElement("div", { class: "stack" });
  const isJob = /^jobs\/[^/]+$/.test(entry.path) && entry.is_directory;
  const createResultButton = (label, url, pageName) => {
    const openResult = async () => {
      const directory = await followTask(await sendRequest("POST", url, { path: entry.path }), tasks);
      if (!signal.aborted) location.hash = getRouteHash(`${directory}/${pageName}`);
    };
    return createButton(label, openResult, { class: "small primary" });
  };
  const deleteEntry = async () => {
    const consequence = isJob ? " It holds the only record of what was sprayed, so download it first." : "";
    if (!(await confirmAction(`Delete ${entry.name} for good?${consequence}`, "Delete"))) return;
    await sendRequest("DELETE", getFileUrl(entry.path));
    await refresh();
  };
  let openControl = null;
  if (isJob) openControl = createResultButton("Record", "/api/application-records", "record.html");
  else if (entry.name.endsWith(".mcap")) openControl = createResultButton("Report", "/api/flight-reports", "report.html");
  else if (entry.is_directory || VIEWABLE_NAME.test(entry.name)) openControl = createLink("Open", getRouteHash(entry.path));
  const details = createElement("p", { class: "hint" }, `${formatTime(entry.modified_s)} · ${formatBytes(entry.size_bytes)}`);
  return createElement(
    "li",
    {},
    createElement("div", { class: "grow" }, createElement("strong", {}, entry.name), details),
    createElement(
      "div",
      { class: "row entry-actions" },
      openControl,
      createLink("Download", getFileUrl(entry.path, { download: true }), { download: true }),
      createButton("Delete", deleteEntry, { class: "small danger" }),
    ),
    tasks,
  );
}

function createUploadButton(path, tasks, refresh) {
  const importJob = async ([file]) => {
    const archivePath = await uploadWithProgress(`uploads/${file.name}`, file, tasks, { overwrite: true });
    await followTask(await sendRequest("POST", "/api/job-imports", { path: archivePath }), tasks);
    await refresh();
  };
  const uploadFiles = async (files) => {
    for (const file of files) {
      await uploadWithProgress(`${path}/${file.name}`, file, tasks);
      await refresh();
    }
  };
  if (path === "jobs") return createFileButton("Import a job", importJob, { accept: ".zip" });
  return /^(uploads|models)\b/.test(path) && createFileButton("Upload", uploadFiles, { multiple: true });
}

async function createDirectoryCard(path, signal) {
  const area = AREAS[path];
  const list = createElement("ul", { class: "list" });
  const tasks = createElement("div", { class: "stack" });
  let shownCount = PAGE_SIZE;
  const showMore = () => {
    shownCount += PAGE_SIZE;
    return refresh();
  };
  const moreButton = createButton("Show more", showMore);
  async function refresh() {
    const entries = (await listDirectory(path)).filter((entry) => path !== "records" || entry.name.endsWith(".mcap"));
    list.replaceChildren(...entries.slice(0, shownCount).map((entry) => createEntry(entry, refresh, signal)));
    if (!entries.length) list.append(createElement("li", { class: "hint" }, area?.empty ?? "This directory is empty."));
    moreButton.hidden = entries.length <= shownCount;
  }
  await refresh();
  const heading = createElement("h2", { class: "grow" }, area?.title ?? path.split("/").pop());
  return createCard(null, createElement("div", { class: "row" }, heading, createUploadButton(path, tasks, refresh)), tasks, list, moreButton);
}

async function createSystemCard() {
  const system = await sendRequest("GET", "/api/system");
  const shutDown = async () => {
    if (!(await confirmAction("Shut the onboard computer down? To start it again, power the aircraft off and on.", "Shut down"))) return;
    await sendRequest("POST", "/api/shutdown");
    showToast("Shutting down. Wait 20 seconds before you unplug the battery.");
  };
  const signOut = async () => {
    await sendRequest("DELETE", "/api/session");
    location.reload();
  };
  return createCard(
    "This computer",
    createElement("p", {}, createElement("strong", {}, `${formatBytes(system.free_bytes)} free`), ` of ${formatBytes(system.total_bytes)}`),
    createElement("progress", { value: 1 - system.free_bytes / system.total_bytes, "aria-label": "Space used" }),
    createElement(
      "div",
      { class: "row" },
      createLink("Support bundle", "/api/support-bundle", { download: true }),
      createButton("Sign out", signOut, { class: "small" }),
      system.can_shut_down && createButton("Shut down", shutDown, { class: "small danger" }),
    ),
    createElement("p", { class: "hint" }, "The support bundle holds versions, settings and logs, with no passwords, keys or pictures."),
  );
}

/** The file is framed, so that the stop button stays in reach. */
function createViewer(path) {
  const name = path.split("/").pop();
  const url = getFileUrl(path);
  return [
    createElement(
      "div",
      { class: "row" },
      createButton("Back", () => history.back(), { class: "small" }),
      createLink("All files", getRouteHash(path.slice(0, -name.length - 1))),
      createLink("Open to print", url, { target: "_blank" }),
    ),
    name.endsWith(".html") ? createElement("iframe", { class: "viewer", src: url, title: name }) : createElement("img", { src: url, alt: name }),
  ];
}

export async function mountScreen(container, { signal, route }) {
  const path = route.join("/") || "records";
  if (VIEWABLE_NAME.test(path)) return container.append(...createViewer(path));
  const createTab = ([name, { title }]) =>
    createButton(title, () => (location.hash = getRouteHash(name)), { "aria-pressed": String(path.split("/")[0] === name) });
  const tabs = createElement("div", { class: "segmented" }, Object.entries(AREAS).map(createTab));
  const [directoryCard, systemCard] = await Promise.all([createDirectoryCard(path, signal), createSystemCard()]);
  container.append(createElement("div", { class: "split" }, createElement("div", { class: "stack" }, tabs, directoryCard), systemCard));
}
