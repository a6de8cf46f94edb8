// Every decision is on the page already, marked with the budgets that it holds for.
const field = document.getElementById("budget");
function show() {
  const ms = field.valueAsNumber;
  document.getElementById("budget-problem").hidden = ms > 0;
  if (!(ms > 0)) return;
  for (const part of document.querySelectorAll("[data-from]")) {
    part.hidden = !(Number(part.dataset.from) <= ms && ms < Number(part.dataset.until ?? Infinity));
  }
}
field.disabled = false;
field.addEventListener("input", show);
addEventListener("pageshow", show);
