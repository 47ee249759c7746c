// Progressive enhancements: every page works without JavaScript.

const PREVIEW_DELAY_MILLISECONDS = 250;
const DRAFT_KEY = "beliefdb draft";

/** Load the version that `slider` selects when it is released. */
function enableSlider(slider) {
  const label = slider.form.querySelector("[data-slider-value]");
  slider.addEventListener("input", () => (label.textContent = slider.value));
  // Submitting on "change" would load a page at each arrow key press.
  slider.addEventListener("pointerup", () => setTimeout(() => slider.form.requestSubmit()));
}

/** Give `form` a new idempotency key after typing, so that only an unedited form is a replay. */
function renewNonceOnInput(form) {
  form.addEventListener("input", () => {
    form.elements.nonce.value = crypto.getRandomValues(new Uint8Array(16)).join("-");
  });
}

/** Post `form` as a preview after each edit, and replace the elements that depend on the edited control. */
function enableLivePreview(form) {
  const staleIds = new Set();
  let timeout, controller;

  async function updatePreview(signal) {
    const body = new URLSearchParams(new FormData(form));
    body.set("do", "preview");
    const response = await fetch(form.action, { method: "POST", body, signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const id of staleIds) {
      const element = page.getElementById(id);
      if (element) document.getElementById(id).replaceChildren(...element.childNodes);
    }
    staleIds.clear();
  }

  form.addEventListener("input", ({ target }) => {
    staleIds.add("preview");
    if (target.dataset.updates) staleIds.add(target.dataset.updates);
    clearTimeout(timeout);
    controller?.abort();
    controller = new AbortController();
    // If the request fails, the Preview button still reports the cause.
    const delay = target.dataset.updates ? 0 : PREVIEW_DELAY_MILLISECONDS;
    timeout = setTimeout(() => updatePreview(controller.signal).catch(() => {}), delay);
  });
}

/** Keep the fields of `form` in this tab while it is sent, in case the session has expired. */
function saveDraftOnSubmit(form) {
  form.addEventListener("submit", () => {
    const controls = form.querySelectorAll("input:not([type=hidden], [type=file]), select, textarea");
    const fields = [...controls].map(({ name, value, checked }) => ({ name, value, checked }));
    sessionStorage.setItem(DRAFT_KEY, JSON.stringify({ path: location.pathname, fields }));
  });
}

/** Refill the form that was sent without a session, on the first page after signing in. */
function restoreDraft() {
  const draft = JSON.parse(sessionStorage.getItem(DRAFT_KEY));
  if (draft && document.querySelector("[data-keeps-draft]")) {
    sessionStorage.setItem(DRAFT_KEY, JSON.stringify({ ...draft, isUnsaved: true }));
    return;
  }
  sessionStorage.removeItem(DRAFT_KEY);
  if (!draft?.isUnsaved || draft.path !== location.pathname) return;
  for (const { name, value, checked } of draft.fields) {
    for (const control of document.querySelectorAll(`main [name="${CSS.escape(name)}"]`)) {
      if (!["radio", "checkbox"].includes(control.type)) control.value = value;
      else if (control.value === value) control.checked = checked;
    }
  }
}

document.querySelectorAll("input[type=range]").forEach(enableSlider);
document.querySelectorAll("form:has([name=nonce])").forEach(renewNonceOnInput);
document.querySelectorAll("form[data-live-preview]").forEach(enableLivePreview);
document.querySelectorAll("form:has([name=csrf])").forEach(saveDraftOnSubmit);
restoreDraft();
document.querySelector("[aria-invalid=true]")?.focus();
// The second click of a double click would cancel the first request and send the form again.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});
