// Forms are sent without leaving the page, so that an error keeps all that was typed or chosen.
import { ask, element } from "./common.js";

const BUSY_POLL_MS = 400;
const IDLE_POLL_MS = 2000;
let queue = Promise.resolve(); // One request at a time, so that the last change is the one kept.
let isLeaving = false;

const typed = (form) => new URLSearchParams(new FormData(form)).toString();

function fail(form, message) {
  form.querySelector("[data-failure]").textContent = message;
}

// Put the server's drawing of a form in place, and leave the user where they were.
function redraw(form, html) {
  const drawn = new DOMParser().parseFromString(html, "text/html").getElementById(form.id);
  const focused = document.activeElement;
  for (const each of drawn.querySelectorAll("details")) each.open ||= document.getElementById(each.id)?.open;
  const pressed = focused.dataset.control && form.elements[focused.dataset.control]; // A remedy, which will be gone.
  form.replaceChildren(...drawn.children);
  prepare();
  const again = document.getElementById((pressed || focused).id);
  if (!again) return;
  again.focus({ preventScroll: true });
  if (focused.selectionStart != null) again.setSelectionRange(focused.selectionStart, focused.selectionEnd);
}

// A browser will not send a file that was saved again after it was chosen.
async function requireUnchanged(input) {
  try {
    await input?.files[0]?.slice(0, 1).arrayBuffer();
  } catch {
    input.value = "";
    chosen(input);
    throw new Error("That file has changed since you chose it, or is a folder. Choose the file again.");
  }
}

// The answer is a place to go, a file to save, an error, or a new drawing of the form.
async function send(form, url, submitter, isRedrawn) {
  if (isLeaving) return;
  const status = form.querySelector("[data-working]");
  const body = new FormData(form, submitter?.isConnected ? submitter : null);
  const sent = typed(form);
  form.ariaBusy = true;
  status.textContent = status.dataset.working;
  fail(form, "");
  try {
    await requireUnchanged(form.querySelector("[type=file]"));
    const response = await ask(url, { method: "POST", body });
    if (response.headers.get("Content-Type").includes("json")) {
      const { go, name, text } = await response.json();
      if (name) return Object.assign(element("a", ""), { download: name, href: URL.createObjectURL(new Blob([text])) }).click();
      isLeaving = true;
      history.scrollRestoration = "manual";
      if (!go) scrollTo(0, 0);
      return go && go !== location.pathname ? location.assign(go) : location.reload();
    }
    const html = await response.text();
    if (!isRedrawn) return;
    await released;
    // The drawing is out of date if the user went on typing.
    if (typed(form) !== sent) return await send(form, form.dataset.saves, null, isRedrawn);
    redraw(form, html);
  } catch (error) {
    fail(form, error.message);
  } finally {
    if (!isLeaving) {
      form.ariaBusy = false;
      status.textContent = "";
    }
  }
}

// A redrawing between the press of a button and its release would swallow the click.
let released = Promise.resolve();
document.addEventListener("pointerdown", ({ target }) => {
  if (!target.closest("button, label, summary")) return;
  released = new Promise((done) => {
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => setTimeout(done), { once: true });
  });
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.matches("[data-send]")) return;
  event.preventDefault();
  if (form.dataset.sending) return;
  form.dataset.sending = true;
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  queue = queue.then(async () => {
    await send(form, url, submitter, true);
    delete form.dataset.sending;
    if (form.matches("[data-at-once]")) form.reset(); // Or the same file, mended, would not count as a change.
    form.querySelector("[aria-invalid=true]")?.focus();
    form.querySelector(".error:not(:empty)")?.scrollIntoView({ block: "nearest" });
  });
});

document.addEventListener("change", ({ target }) => {
  const form = target.form;
  if (target.matches(".drop input")) return chosen(target);
  if (!form?.dataset.saves) return;
  const isRedrawn = target.matches("[data-redraw], [aria-invalid=true]");
  queue = queue.then(() => send(form, form.dataset.saves, null, isRedrawn));
});

// Enter in a box for reading the file shows the effect, and does not start the study.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("[data-saves] input[data-redraw]")) return;
  event.preventDefault();
  event.target.dispatchEvent(new Event("change", { bubbles: true }));
});

function chosen(input) {
  const [file] = input.files;
  const label = input.form.querySelector("[data-chosen]");
  if (!label) return;
  const isTooLarge = file?.size > input.dataset.most;
  fail(input.form, isTooLarge ? input.dataset.tooLarge : "");
  if (isTooLarge) input.value = "";
  if (input.form.matches("[data-at-once]")) return input.files.length && input.form.requestSubmit();
  label.textContent = input.files[0]?.name ?? "Drop a file here, or choose one";
}

// A file dropped beside the zone would otherwise replace the page.
const zone = document.querySelector(".drop");
for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone?.classList.toggle("over", kind === "dragover");
    if (kind !== "drop" || !zone) return;
    const input = zone.querySelector("input");
    if (event.dataTransfer.files.length !== 1) return fail(input.form, "Drop one file at a time.");
    input.files = event.dataTransfer.files;
    chosen(input);
  });
}

// A remedy's button gives its control a value and shows the effect, or else leads to the control.
function remedy(button) {
  const control = button.form.elements[button.dataset.control];
  if (!button.hasAttribute("value")) {
    control.closest("details")?.toggleAttribute("open", true);
    return control.focus();
  }
  if (control.options && ![...control.options].some(({ value }) => value === button.value)) control.add(new Option(button.value));
  control.value = button.value;
  if (button.form.dataset.saves) control.dispatchEvent(new Event("change", { bubbles: true }));
  else button.form.requestSubmit();
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-control]")) remedy(target.closest("[data-control]"));
  if (target.matches("[data-shows-control]")) showControl();
  if (target.dataset.opens) document.getElementById(target.dataset.opens).showModal();
  if (target.matches("[data-closes]")) target.closest("dialog").close();
});

// The Back button may bring a page out of the browser's cache, as it was when it was left.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

// Finish what the server has drawn.
function prepare() {
  // Going Back, a browser reloads a page's own frames as strangers, without the cookie. Those that a script adds load afresh.
  for (const each of document.querySelectorAll("template")) each.replaceWith(document.importNode(each.content, true));
  for (const each of document.querySelectorAll("[data-control]")) each.hidden = !each.form.elements[each.dataset.control];
}
prepare();

// Each live part is replaced when the server draws it with another `data-live`. If one is gone, so is the page.
async function refresh() {
  const response = await fetch(location.pathname, { headers: { Accept: "text/html" } }).catch(() => null);
  document.getElementById("unreachable").hidden = Boolean(response);
  const drawn = new DOMParser().parseFromString((await response?.text()) ?? "", "text/html");
  await released;
  if (!response || isLeaving || document.querySelector("dialog[open]")) return;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = drawn.getElementById(part.id);
    if (!part.isConnected || next?.dataset.live === part.dataset.live) continue;
    if (!next) return location.reload();
    part.replaceWith(next);
    prepare();
    if (next.id !== "rule") continue;
    document.getElementById("answer")?.classList.add("stale");
    if (!unsaved) tellReport({ choice: JSON.parse(next.dataset.live) });
  }
}

async function stayLive() {
  if (!document.hidden) await refresh();
  setTimeout(stayLive, document.querySelector(".badge.running") ? BUSY_POLL_MS : IDLE_POLL_MS);
}
if (document.querySelector("[data-live]")) setTimeout(stayLive, BUSY_POLL_MS);

// The report holds the one control for the rule. It runs in a sandbox, so the two speak in messages.
const report = document.getElementById("report");
const tellReport = (message) => report?.contentWindow.postMessage(message, "*");
let unsaved = null;

function showControl() {
  report.scrollIntoView();
  report.focus();
  tellReport({ isShown: true });
}

async function saveChoice(choice) {
  if (choice !== unsaved) return; // A later one waits.
  const form = document.getElementById("decide");
  try {
    fail(form, "");
    await ask(form.action, { method: "POST", body: new URLSearchParams({ ...choice, threshold: choice.threshold ?? "" }), keepalive: true });
    await refresh();
  } catch (error) {
    fail(form, `The rule was not saved. ${error.message}`);
  }
  if (choice === unsaved) unsaved = null;
}

addEventListener("message", ({ source, data }) => {
  if (source !== report?.contentWindow) return;
  unsaved = data;
  queue = queue.then(() => saveChoice(data));
});
// The next page must find the rule saved.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || !unsaved) return;
  event.preventDefault();
  queue = queue.then(() => location.assign(link.href));
});
if (report && location.hash) report.addEventListener("load", showControl, { once: true });
