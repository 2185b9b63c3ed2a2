// Requests to the JSON API. A failure throws an ApiError, whose message can be shown to the user.

const REQUEST_TIMEOUT_MS = 130_000;
const NO_CONNECTION = "No connection to the console. What you entered is kept; try again.";

export class ApiError extends Error {
  /** `status` is the HTTP status, or 0 if there was no response. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

function parseError(text, status) {
  try {
    return new ApiError(JSON.parse(text).detail, status);
  } catch {
    return new ApiError(`The console failed with HTTP status ${status}.`, status);
  }
}

/** Returns the parsed JSON, a Blob for other content, or null for none. With `withHeaders`: `{ content, headers }`. */
export async function sendRequest(method, url, body, { timeoutMs = REQUEST_TIMEOUT_MS, withHeaders = false } = {}) {
  const options = { method, signal: AbortSignal.timeout(timeoutMs) };
  if (body !== undefined) {
    options.body = JSON.stringify(body);
    options.headers = { "Content-Type": "application/json" };
  }
  let response, content;
  try {
    response = await fetch(url, options);
    const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
    if (!response.ok) content = await response.text();
    else if (response.status === 204) content = null;
    else content = await (isJson ? response.json() : response.blob());
  } catch {
    throw new ApiError(NO_CONNECTION, 0);
  }
  if (response.status === 401 && url !== "/api/session") location.reload();
  if (!response.ok) throw parseError(content, response.status);
  return withHeaders ? { content, headers: response.headers } : content;
}

export function encodePath(path) {
  return path.split("/").map(encodeURIComponent).join("/");
}

/** `path` is relative to the data directory, such as "results/flight-1/report.html". */
export function getFileUrl(path, { download = false } = {}) {
  return `/api/files/${encodePath(path)}${download ? "?download=true" : ""}`;
}

export function listDirectory(path) {
  return sendRequest("GET", `/api/directories/${encodePath(path)}`);
}

/** Stores a File or Blob at `path`, under uploads/ or models/, and returns `path`. */
export function uploadFile(path, file, { overwrite = false, onProgress, signal } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest(); // fetch reports no upload progress
    request.open("PUT", `${getFileUrl(path)}?overwrite=${overwrite}`);
    request.upload.onprogress = (event) => onProgress?.(event.loaded, event.total);
    request.onload = () => (request.status === 201 ? resolve(path) : reject(parseError(request.response, request.status)));
    request.onerror = () => reject(new ApiError(NO_CONNECTION, 0));
    request.onabort = () => reject(new DOMException("Cancelled.", "AbortError"));
    signal?.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}
