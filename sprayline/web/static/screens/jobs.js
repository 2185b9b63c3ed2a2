// The Jobs screen. #jobs lists the jobs, #jobs/new and #jobs/edit/NAME edit one, and #jobs/view/NAME plans it.

import { listDirectory } from "../lib/api.js";
import { createCard, createElement, formatTime, loadStylesheet } from "../lib/dom.js";
import { mountEditor } from "./jobs/editor.js";
import { mountPlanner } from "./jobs/planner.js";

loadStylesheet(new URL("jobs/jobs.css", import.meta.url).pathname);

function createJobItem({ name, modified_s }) {
  const link = createElement("a", { class: "job-link", href: `#jobs/view/${encodeURIComponent(name)}` }, createElement("strong", {}, name), createElement("span", { class: "hint" }, formatTime(modified_s)));
  return createElement("li", {}, link);
}

async function mountList(container) {
  const jobs = (await listDirectory("jobs")).filter((entry) => entry.is_directory);
  const introduction = "A job is a field, what to keep away from, and what to spray. Upload a boundary, or draw one on a mosaic.";
  container.append(
    createElement("div", { class: "row" }, createElement("h1", { class: "grow" }, "Jobs"), createElement("a", { class: "button primary", href: "#jobs/new" }, "New job")),
    createCard(null, jobs.length ? createElement("ul", { class: "list job-list" }, jobs.map(createJobItem)) : [createElement("h2", {}, "No jobs yet"), createElement("p", {}, introduction)]),
  );
}

export async function mountScreen(container, { route: [page, name] }) {
  if (page === "view") await mountPlanner(container, name);
  else if (page === "new" || page === "edit") await mountEditor(container, name);
  else await mountList(container);
}
