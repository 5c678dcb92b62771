// The control that sets the decision. The page holds every figure; this only looks them up and prices them.
// A choice is a class by its place, a threshold or null for the model's own rule, and the prices as typed.
// The app starts the page from its own choice, and the two tell each other of changes.
const text = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 2 });
const percent = (part, whole) => `${+((100 * part) / (whole || 1)).toFixed(1)}%`;
const ownCounts = document.querySelector("#use .counts");
const panels = [document, ...[...document.querySelectorAll("template")].map((each) => each.content)]
  .flatMap((root) => [...root.querySelectorAll(".control")])
  .map(panelOf);
let shown = panels[0];
let goal = null; // The last box typed in, and its number, which a change of class keeps.

function panelOf(control) {
  const { code, stops, recalls, own, start, total, positives, costs } = JSON.parse(control.dataset.figures);
  const box = Object.fromEntries([...control.querySelectorAll("[name]")].map((each) => [each.name, each]));
  const counts = control.querySelector(".counts");
  const marked = (selector) => [...control.querySelectorAll(selector), ...counts.querySelectorAll(selector)];
  const arePriced = () => Number.isFinite(box.miss.valueAsNumber + box.alarm.valueAsNumber);
  const costAt = ([, caught, alarms]) =>
    caught * costs[0] +
    (positives - caught) * box.miss.valueAsNumber +
    alarms * box.alarm.valueAsNumber +
    (total - positives - alarms) * costs[3];
  const priced = (stop) => (arePriced() ? text(costAt(stop)) : "–");
  const placeOfLeast = (values) => values.indexOf(Math.min(...values));
  const at = (place) => +stops.at(place)[0];
  const thresholdFor = {
    catch: (least) => at(Math.max(0, recalls.findLastIndex((recall) => recall >= least))),
    review: (most) => at(stops.findIndex(([, caught, alarms]) => caught + alarms <= most)),
    threshold: (value) => value,
    slider: at,
  };

  function show(threshold, typedIn) {
    const place = threshold === null ? own : placeOfLeast(stops.map(([each]) => Math.abs(each - threshold)));
    const [, caught, alarms] = stops[place] ?? start;
    const recall = recalls[place] ?? +((100 * caught) / (positives || 1)).toFixed(1);
    const values = { threshold: `${threshold ?? start[0]}`, catch: recall, review: caught + alarms, slider: place ?? stops.length / 2 };
    for (const [name, value] of Object.entries(values)) if (name !== typedIn) box[name].value = value;
    const words = {
      threshold: values.threshold,
      caught: text(caught),
      missed: text(positives - caught),
      alarms: text(alarms),
      cleared: text(total - positives - alarms),
      flagged: text(caught + alarms),
      shares: ` (${percent(caught + alarms, total)}). It catches ${recall}% of the class, and ${percent(caught, caught + alarms)} of its flags are right`,
      cost: priced([null, caught, alarms]),
    };
    for (const each of marked("[data-shows]")) each.textContent = words[each.dataset.shows];
    for (const each of marked("[data-stop]")) each.textContent = priced(stops[each.dataset.stop]);
    for (const each of marked("[data-if], [data-unless]")) each.hidden = "if" in each.dataset === !values.threshold;
    box.slider.setAttribute("aria-valuetext", `Catches ${recall}%, from a probability of ${values.threshold}`);
    box.class.value = code;
    box.cheapest.disabled = !arePriced();
    const mark = control.querySelector(".mark");
    mark.setAttribute("cx", percent(caught + alarms, total));
    mark.setAttribute("cy", `${100 - recall}%`);
    counts.hidden = false;
    document.querySelector("#use .counts")?.replaceWith(threshold === null ? ownCounts : counts);
    for (const each of document.querySelectorAll(".own-rule")) each.hidden = threshold !== null;
    panel.threshold = threshold;
  }

  function choose(threshold, typedIn) {
    show(threshold, typedIn);
    if (parent !== window) parent.postMessage({ positive: code, threshold, miss: box.miss.value, alarm: box.alarm.value }, "*");
  }

  control.addEventListener("input", ({ target: { name, value, valueAsNumber, validity } }) => {
    if (name === "class") {
      const next = open(+value);
      next.box.class.focus();
      const [by, amount] = goal ?? ["threshold", panel.threshold];
      return next.choose(amount === null ? null : next.thresholdFor[by](amount));
    }
    if (!(name in thresholdFor)) return choose(panel.threshold);
    if (value === "" || validity.rangeUnderflow || validity.rangeOverflow) return;
    goal = name === "slider" ? null : [name, valueAsNumber];
    choose(thresholdFor[name](valueAsNumber), name);
  });
  // A box that is left shows what the rule really gives.
  control.addEventListener("focusout", ({ target }) => target.name in thresholdFor && show(panel.threshold));
  control.addEventListener("click", ({ target }) => {
    if (target !== box.own && target !== box.cheapest) return;
    const prices = stops.map(costAt);
    goal = null;
    choose(target === box.own || prices[own] === Math.min(...prices) ? null : at(placeOfLeast(prices)));
  });
  counts.remove();
  box.miss.disabled = box.alarm.disabled = false;
  for (const each of control.querySelectorAll(".on-screen")) each.hidden = false;
  const panel = { code, control, box, show, choose, thresholdFor, threshold: null };
  return panel;
}

function open(code) {
  const next = panels.find((panel) => panel.code === code) ?? panels[0];
  if (next !== shown) shown.control.replaceWith(next.control);
  return (shown = next);
}

function follow({ positive, threshold = null, miss, alarm }) {
  const { box, show } = open(positive);
  box.miss.value = miss ?? box.miss.value;
  box.alarm.value = alarm ?? box.alarm.value;
  show(threshold);
}

document.body.classList.toggle("framed", parent !== window);
if (shown) {
  follow(JSON.parse(document.body.dataset.choice ?? "{}"));
  addEventListener("message", ({ source, data }) => {
    if (source !== parent) return;
    if (data.choice) return follow(data.choice);
    shown.control.scrollIntoView();
    shown.box.catch.focus({ preventScroll: true });
  });
}
