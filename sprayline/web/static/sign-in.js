import { sendRequest } from "./lib/api.js";

const form = document.querySelector("form");
const notice = form.querySelector(".notice");

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await sendRequest("POST", "/api/session", { password: form.elements.password.value });
    location.reload();
  } catch (error) {
    notice.textContent = error.message;
    notice.hidden = false;
  }
});
