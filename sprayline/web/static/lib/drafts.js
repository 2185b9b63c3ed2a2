// Unsaved work is stored in the browser, so that a lost connection or a reload loses none of it.

import { showToast } from "./dom.js";

const KEY_PREFIX = "sprayline:";

export function loadDraft(key, defaultValue = null) {
  try {
    return JSON.parse(localStorage.getItem(KEY_PREFIX + key)) ?? defaultValue;
  } catch {
    return defaultValue;
  }
}

export function saveDraft(key, value) {
  try {
    localStorage.setItem(KEY_PREFIX + key, JSON.stringify(value));
  } catch {
    showToast("This browser cannot store your draft. Save your work before you leave the page.", "danger");
  }
}

export function clearDraft(key) {
  localStorage.removeItem(KEY_PREFIX + key);
}

/** Restores the named controls in `form`, and stores them at every edit. Call it after the selects are filled. */
export function persistForm(form, key) {
  const listControls = () => form.querySelectorAll("[name]:not([type=password], [type=file])");
  const draft = loadDraft(key, {});
  for (const control of listControls()) {
    if (!Object.hasOwn(draft, control.name)) continue;
    const value = draft[control.name];
    if (control.type === "checkbox") control.checked = value;
    else if (control.type === "radio") control.checked = control.value === value;
    else control.value = value;
  }
  form.addEventListener("input", () => {
    const values = {};
    for (const control of listControls()) {
      if (control.type === "checkbox") values[control.name] = control.checked;
      else if (control.type !== "radio" || control.checked) values[control.name] = control.value;
    }
    saveDraft(key, values);
  });
}
