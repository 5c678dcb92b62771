// The form for one row, which speaks the same JSON as any other caller.
import { ask, element } from "./common.js";

const MOST_CLASSES = 8;
const form = document.getElementById("row");
const answer = document.getElementById("answer");
const failure = form.querySelector(".error");
const controls = new Map([...form.querySelectorAll("[data-column]")].map((c) => [JSON.parse(c.dataset.column), c]));
let latest = 0;

function note(control, text, isError = false) {
  const place = document.getElementById(`${control.id}-note`);
  place.textContent = text;
  place.className = isError ? "error" : "note";
  control.ariaInvalid = isError;
}

function percent(share) {
  return share > 0.999 ? "over 99.9%" : share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(1)}%`;
}

function show({ prediction, probabilities, reasons, points }, warnings) {
  const likeliest = Object.entries(probabilities).sort((a, b) => b[1] - a[1]).slice(0, MOST_CLASSES);
  const bars = likeliest.map(([name, share]) => {
    const bar = Object.assign(element("progress", ""), { value: share, ariaHidden: true });
    return element("li", "", element("span", "", name), element("b", "", percent(share)), bar);
  });
  answer.replaceChildren(
    element("h2", "eyebrow", "Prediction"),
    element("p", "figure", String(prediction)),
    ...(points === undefined ? [] : [element("p", "", element("b", "", `${points} points`))]),
    ...warnings.map(({ message }) => element("p", "note", message)),
    element("ul", "shares", ...bars),
  );
  if (probabilities[prediction] < likeliest[0][1]) {
    answer.append(element("p", "hint", "This is not the likeliest class: the model’s threshold or costs decide."));
  }
  if (reasons.length) {
    const items = reasons.map((reason) => element("li", "", reason));
    answer.append(element("h2", "eyebrow", "Strongest reasons"), element("ol", "reasons", ...items));
  }
}

async function predict(reasons) {
  const row = Object.fromEntries([...controls].map(([name, control]) => [name, control.value.trim() || null]));
  const headers = { "Content-Type": "application/json" };
  try {
    return await (await ask(form.action, { method: "POST", headers, body: JSON.stringify({ rows: [row], reasons }) })).json();
  } catch (error) {
    // Some older models give no reasons.
    return reasons && error.status === 422 && !error.column ? predict(0) : { error };
  }
}

form.addEventListener("input", () => answer.classList.add("stale"));
form.addEventListener("click", ({ target }) => {
  if (!target.matches(".seen button")) return;
  target.closest(".field").querySelector("input").value = target.value;
  answer.classList.add("stale");
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const turn = ++latest;
  form.ariaBusy = true;
  const { error, predictions, warnings } = await predict(4);
  if (turn !== latest) return;
  form.ariaBusy = false;
  failure.textContent = "";
  controls.forEach((control) => note(control, ""));
  if (error) {
    answer.replaceChildren();
    const control = controls.get(error.column);
    if (!control) return void (failure.textContent = error.message);
    note(control, error.message, true);
    return control.focus();
  }
  answer.classList.remove("stale");
  show(predictions[0], warnings);
  for (const { column, message } of warnings) {
    if (controls.has(column)) note(controls.get(column), message);
  }
  answer.scrollIntoView({ block: "nearest" });
});
