// Forms are sent without leaving the page, so that an error keeps all that was typed or chosen.
import { ask, element } from "./common.js";

const POLL_MS = 400;
let queue = Promise.resolve(); // One request at a time, so that the last change is the one kept.
let isLeaving = false;

const typed = (form) => new URLSearchParams(new FormData(form)).toString();

function fail(form, message) {
  form.querySelector("[data-failure]").textContent = message;
  const options = form.querySelector("[data-opens-on-error]");
  if (options && message.includes("“")) options.open = true;
}

// Put the server's drawing of a form in place, and leave the user where they were.
function redraw(form, html) {
  const drawn = new DOMParser().parseFromString(html, "text/html").getElementById(form.id);
  const focused = document.activeElement;
  for (const each of drawn.querySelectorAll("details")) each.open ||= document.getElementById(each.id)?.open;
  form.replaceChildren(...drawn.children);
  const again = focused.id && document.getElementById(focused.id);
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

// The answer is a place to go, an error, or a new drawing of the form.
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
      const { go } = await response.json();
      isLeaving = true;
      history.scrollRestoration = "manual";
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
    if (form.matches("[data-at-once]") && !isLeaving) form.reset(); // Or the same file, mended, would not count as a change.
    form.querySelector("[aria-invalid=true]")?.focus();
    form.querySelector(".error:not(:empty)")?.scrollIntoView({ block: "nearest" });
  });
});

document.addEventListener("change", ({ target }) => {
  const form = target.form;
  if (target.type === "file") return chosen(target);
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

document.addEventListener("click", ({ target }) => {
  if (target.dataset.opens) document.getElementById(target.dataset.opens).showModal();
  if (target.matches("[data-closes]")) target.closest("dialog").close();
});

// The Back button may bring a page out of the browser's cache, as it was when it was left.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

async function follow(bar) {
  const list = document.getElementById("steps");
  const form = bar.parentElement.querySelector("form");
  try {
    const { state, steps, share } = await (await ask(bar.dataset.follows)).json();
    if (state !== "running") return isLeaving || location.reload();
    list.append(...steps.slice(list.children.length - 1).map((step) => element("li", "", step)));
    if (share === null) bar.removeAttribute("value");
    else bar.value = share;
    document.getElementById("share").textContent = share === null ? "" : `${Math.floor(100 * share)}%`;
    fail(form, "");
  } catch (error) {
    fail(form, error.message);
  }
  setTimeout(follow, POLL_MS, bar);
}
document.querySelectorAll("[data-follows]").forEach(follow);
