// The map of the Fly screen: the field, the sprayed ground, hazards and the aircraft.

import { sendRequest } from "../../lib/api.js";
import { createMosaicLayer, createProjection, loadJobMosaic, MAP_STYLES, MapView } from "../../lib/map.js";

const POLL_INTERVAL_MS = 500;
const STRIPS_PER_PATH = 200; // the time to fill a path grows faster than its size
const SEAM_WIDTH_PX = 0.6; // an outline closes the antialiased seams between paths
const HAZARD_COLOUR = "#d21f14";

function addStrip(path, [startEast, startNorth, endEast, endNorth, widthM]) {
  const angle = Math.atan2(endNorth - startNorth, endEast - startEast);
  const [east, north] = [(-Math.sin(angle) * widthM) / 2, (Math.cos(angle) * widthM) / 2];
  path.moveTo(startEast + east, startNorth + north);
  path.lineTo(endEast + east, endNorth + north);
  path.lineTo(endEast - east, endNorth - north);
  path.lineTo(startEast - east, startNorth - north);
  path.lineTo(startEast + east, startNorth + north);
}

function buildStripPaths(strips) {
  const paths = [];
  strips.forEach((strip, index) => {
    if (index % STRIPS_PER_PATH === 0) paths.push(new Path2D());
    addStrip(paths.at(-1), strip);
  });
  return paths;
}

function drawAircraft(context, map, live) {
  context.lineWidth = 3;
  context.strokeStyle = HAZARD_COLOUR;
  for (const hazard of live.hazards) {
    context.setLineDash(hazard.is_confirmed ? [] : [4, 3]);
    context.beginPath();
    context.arc(...map.toPixel(hazard.position_m), Math.max(hazard.radius_m * map.pixelsPerMetre, 8), 0, 2 * Math.PI);
    context.stroke();
  }
  if (!live.position_m) return;
  context.setLineDash([]);
  context.translate(...map.toPixel(live.position_m));
  context.rotate((live.heading_deg * Math.PI) / 180);
  const arrow = new Path2D("M0 -13L10 11L0 6L-10 11Z");
  Object.assign(context, { fillStyle: "#10201a", strokeStyle: "#fff", lineWidth: 4 });
  context.stroke(arrow);
  context.fill(arrow);
}

/** Returns `{ element, showStatus }`. */
export function createCoverageMap(signal) {
  const map = new MapView({ label: "Map of the sprayed ground" });
  for (const name of ["mosaic", "field", "excluded", "sprayed"]) map.setLayer(name, null);
  let aircraft = null;
  let coverageId = null;
  let nextIndex = 0;
  let hasField = false;
  let sprayedPaths = [];

  function createCoverageLayer(paths) {
    const draw = (context) => {
      context.translate(...map.toPixel([0, 0]));
      context.scale(map.pixelsPerMetre, -map.pixelsPerMetre);
      context.strokeStyle = context.fillStyle;
      context.lineWidth = SEAM_WIDTH_PX / map.pixelsPerMetre;
      for (const path of paths) {
        context.fill(path);
        context.stroke(path);
      }
    };
    return { ...MAP_STYLES.sprayed, draw };
  }

  async function showMosaic(originDeg, id) {
    const jobName = aircraft?.job?.match(/^jobs\/([^/]+)$/)?.[1];
    const mosaic = jobName && (await loadJobMosaic(jobName));
    if (mosaic && id === coverageId) map.setLayer("mosaic", createMosaicLayer(mosaic, createProjection(originDeg[1], originDeg[0]), { isFaded: true }));
  }

  async function loadJob(id) {
    const [job, earlier] = await Promise.all(["field", "coverage/earlier"].map((name) => sendRequest("GET", `/api/${name}`)));
    hasField = job.field.length > 0;
    map.setLayer("field", { ...MAP_STYLES.boundary, polygons: job.field });
    map.setLayer("excluded", { ...MAP_STYLES.exclusion, polygons: job.excluded });
    map.fitPoints(job.field.flat(2));
    sprayedPaths = buildStripPaths(earlier.strips);
    map.setLayer("sprayed", createCoverageLayer(sprayedPaths));
    map.setLayer("mosaic", null);
    nextIndex = 0;
    coverageId = id;
    showMosaic(job.origin_deg, id).catch(() => {}); // it is only a backdrop
  }

  async function updateCoverage() {
    if (aircraft.coverage_id !== coverageId) await loadJob(aircraft.coverage_id);
    const coverage = await sendRequest("GET", `/api/coverage?start=${nextIndex}`, undefined, { timeoutMs: 5000 });
    nextIndex = coverage.next;
    const paths = buildStripPaths(coverage.strips);
    sprayedPaths.push(...paths);
    map.drawIncrement(createCoverageLayer(paths));
    map.element.dataset.stripIndex = nextIndex;
  }

  async function pollCoverage() {
    if (signal.aborted) return;
    if (aircraft?.live) await updateCoverage().catch(() => {}); // the shell reports a lost connection
    setTimeout(pollCoverage, POLL_INTERVAL_MS);
  }

  function showStatus(status) {
    aircraft = status?.aircraft;
    const live = aircraft?.live;
    map.setOverlay(live ? (context) => drawAircraft(context, map, live) : null);
    if (!hasField && live?.position_m && coverageId) {
      const [east, north] = live.position_m;
      map.setHomeBounds([east - 50, north - 50, east + 50, north + 50]);
    }
  }

  setTimeout(pollCoverage);
  return { element: map.element, showStatus };
}
