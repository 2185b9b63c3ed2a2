// Building the page. Strings always become text nodes: never assign innerHTML.

const TOAST_DURATION_MS = { good: 3500, danger: 10_000 };

/** `attributes` takes `onclick`-style listeners and booleans. `children` may be nested, null or false. */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

/** Unchanged text is left alone, so that the browser has nothing to lay out. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function createCard(title, ...children) {
  return createElement("section", { class: "card" }, title && createElement("h2", {}, title), children);
}

/** A labelled input. `attributes` are the input's; `options`, as [value, text] pairs, make it a select. */
export function createField(label, { hint, options, ...attributes }) {
  const control = options
    ? createElement("select", attributes, options.map(([value, text]) => new Option(text, value)))
    : createElement("input", { step: attributes.type === "number" && "any", ...attributes });
  const hintElement = hint && createElement("small", { class: "hint" }, hint);
  return createElement("label", { class: "field" }, createElement("span", {}, label), control, hintElement);
}

/** Runs `action`, with `control` disabled meanwhile, and shows its error if it fails. */
export async function runAction(control, action) {
  control.disabled = true;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    showError(error);
  } finally {
    control.disabled = false;
    control.ariaBusy = null;
  }
}

/** `attributes.class` may be "primary", "danger" or "small". */
export function createButton(label, action, attributes = {}) {
  const button = createElement("button", { type: "button", ...attributes }, label);
  button.addEventListener("click", () => runAction(button, action));
  return button;
}

/** A button that opens the file picker, and passes the chosen files to `action` as an array. */
export function createFileButton(label, action, { accept, multiple = false } = {}) {
  const input = createElement("input", { type: "file", class: "visually-hidden", accept, multiple });
  input.addEventListener("change", async () => {
    const files = [...input.files];
    if (files.length) await runAction(input, () => action(files));
    input.value = "";
  });
  return createElement("label", { class: "button" }, label, input);
}

export function showToast(message, kind = "good") {
  const toast = createElement("div", { class: `toast ${kind}`, onclick: () => toast.remove() }, message);
  document.querySelector("#toasts").replaceChildren(toast);
  setTimeout(() => toast.remove(), TOAST_DURATION_MS[kind]);
}

export function showError(error) {
  if (error.name !== "AbortError") showToast(error.message, "danger");
}

/** Resolves to whether the user agreed. It is not modal, because a modal dialog would block the stop button. */
export function confirmAction(question, confirmLabel) {
  return new Promise((resolve) => {
    const close = (isConfirmed) => {
      backdrop.remove();
      resolve(isConfirmed);
    };
    const cancelButton = createButton("Cancel", () => close(false));
    const confirmButton = createButton(confirmLabel, () => close(true), { class: "danger" });
    const dialog = createCard(null, createElement("p", {}, question), createElement("div", { class: "row" }, cancelButton, confirmButton));
    dialog.role = "alertdialog";
    dialog.ariaLabel = question;
    const backdrop = createElement("div", { class: "backdrop" }, dialog);
    document.querySelector("#screen").append(backdrop);
    addEventListener("hashchange", () => close(false), { once: true });
    cancelButton.focus();
  });
}

/** Adds a screen's own stylesheet. Call it at the top of the screen's module. */
export function loadStylesheet(url) {
  document.head.append(createElement("link", { rel: "stylesheet", href: url }));
}

export function formatBytes(sizeBytes) {
  if (sizeBytes >= 1e9) return `${(sizeBytes / 1e9).toFixed(1)} GB`;
  return sizeBytes >= 1e6 ? `${(sizeBytes / 1e6).toFixed(1)} MB` : `${Math.ceil(sizeBytes / 1e3)} kB`;
}

export function formatTime(unixTimeS) {
  return new Date(unixTimeS * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}
