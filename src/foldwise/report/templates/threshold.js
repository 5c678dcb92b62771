// The threshold control. The page holds every figure; this only looks them up and prices them.
for (const control of document.querySelectorAll(".control")) {
  const { stops, own, total, positives, costs } = JSON.parse(control.dataset.figures);
  const all = (selector) => control.querySelectorAll(selector);
  const [slider, missCost, alarmCost] = all("input");
  const [cheapest, reset] = all("button");
  const text = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 2 });
  const arePriced = () => [missCost, alarmCost].every((each) => Number.isFinite(each.valueAsNumber));

  const costAt = ([, caught, alarms]) =>
    caught * costs[0] +
    (positives - caught) * missCost.valueAsNumber +
    alarms * alarmCost.valueAsNumber +
    (total - positives - alarms) * costs[3];
  const priced = (stop) => (arePriced() ? text(costAt(stop)) : "–");

  const show = () => {
    const stop = stops[slider.value];
    const [threshold, caught, alarms] = stop;
    const shown = {
      threshold,
      caught: text(caught),
      missed: text(positives - caught),
      alarms: text(alarms),
      flagged: text(caught + alarms),
      cost: priced(stop),
    };
    for (const each of all("[data-shows]")) each.textContent = shown[each.dataset.shows];
    for (const each of all("[data-stop]")) each.textContent = priced(stops[each.dataset.stop]);
    slider.setAttribute("aria-valuetext", threshold);
    const mark = control.querySelector(".mark");
    mark.setAttribute("cx", `${(100 * (caught + alarms)) / total}%`);
    mark.setAttribute("cy", `${100 - (100 * caught) / (positives || 1)}%`);
    cheapest.disabled = !arePriced();
  };
  const choose = (place) => {
    slider.value = place;
    show();
  };

  control.addEventListener("input", show);
  reset.addEventListener("click", () => choose(own));
  cheapest.addEventListener("click", () => {
    const prices = stops.map(costAt);
    const least = Math.min(...prices);
    choose(prices[own] === least ? own : prices.indexOf(least));
  });
  for (const each of all("input")) each.disabled = false;
  for (const each of all("[hidden]")) each.hidden = false;
  show();
}
