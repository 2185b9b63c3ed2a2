// Pans and zooms the map, and switches its layers. The content security policy allows this script by its hash.
const map = document.querySelector(".map");
const scale = document.querySelector(".scale");
const [left, boundsTop, width, height] = map.getAttribute("viewBox").split(" ").map(Number);
const pointers = new Map();
let x, y, zoom;  // the centre of the view in metres, and its magnification relative to the whole map

const getMetresPerPixel = () => Math.max(width / map.clientWidth, height / map.clientHeight) / zoom;
const clampValue = (value, low, high) => Math.min(Math.max(value, low), high);

function updateView() {
  x = clampValue(x, left - width, left + 2 * width);
  y = clampValue(y, boundsTop - height, boundsTop + 2 * height);
  map.setAttribute("viewBox", [x - width / zoom / 2, y - height / zoom / 2, width / zoom, height / zoom].join(" "));
  const maxMetres = 120 * getMetresPerPixel(), decade = 10 ** Math.floor(Math.log10(maxMetres));
  const metres = decade * ([5, 2].find(step => step * decade <= maxMetres) || 1);
  scale.firstChild.textContent = Number(metres.toPrecision(1)) + " m, north up";
  scale.lastChild.style.width = metres / getMetresPerPixel() + "px";
}

function fitView() {
  [x, y, zoom] = [left + width / 2, boundsTop + height / 2, 1];
  updateView();
}

function panView(right, down) {
  x += right * getMetresPerPixel();
  y += down * getMetresPerPixel();
  updateView();
}

// The ground under `point`, or by default under the centre, stays at the same screen position.
function zoomView(factor, point) {
  const box = map.getBoundingClientRect(), before = getMetresPerPixel();
  zoom = clampValue(zoom * factor, 0.25, Math.max(width, height) / 2);
  if (point) {
    x += (point.x - box.x - box.width / 2) * (before - getMetresPerPixel());
    y += (point.y - box.y - box.height / 2) * (before - getMetresPerPixel());
  }
  updateView();
}

function measurePointers() {
  const [a, b = a] = pointers.values();
  return {x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, spread: Math.hypot(a.x - b.x, a.y - b.y)};
}

map.onpointerdown = event => {
  if (event.button) return;
  map.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
};
map.onpointerup = map.onpointercancel = event => pointers.delete(event.pointerId);
map.onpointermove = event => {
  if (!pointers.has(event.pointerId)) return;
  const before = measurePointers();
  pointers.set(event.pointerId, event);
  const after = measurePointers();
  panView(before.x - after.x, before.y - after.y);
  if (before.spread && after.spread) zoomView(after.spread / before.spread, after);
};
map.addEventListener("wheel", event => {
  event.preventDefault();
  zoomView(2 ** (-event.deltaY / (event.deltaMode ? 8 : 300)), event);
}, {passive: false});
map.ondblclick = event => zoomView(2, event);

const keyActions = {
  ArrowLeft: () => panView(-60, 0), ArrowRight: () => panView(60, 0), ArrowUp: () => panView(0, -60), ArrowDown: () => panView(0, 60),
  "+": () => zoomView(2), "=": () => zoomView(2), "-": () => zoomView(0.5), "0": fitView,
};
map.onkeydown = event => {
  if (!keyActions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keyActions[event.key]();
};
for (const [id, key] of [["in", "+"], ["out", "-"], ["fit", "0"]]) document.getElementById(id).onclick = keyActions[key];

document.querySelector(".layer-controls").onchange = event => {
  for (const input of event.currentTarget.querySelectorAll("input")) {
    document.getElementById(input.value)?.classList.toggle("hidden", !input.checked);
  }
};
fitView();
new ResizeObserver(updateView).observe(map.parentNode);
matchMedia("print").onchange = updateView;
