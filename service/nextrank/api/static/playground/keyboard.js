// A long list is one Tab stop, and the arrow keys move inside it.

const buttonsOf = (list) => [...list.querySelectorAll("button.roving")];

/** Left and right follow the document. Up and down stay among buttons with the same `name`. */
export function rove(list) {
  list.addEventListener("focusin", ({ target }) => target.matches(".roving") && setStop(list, target));
  list.addEventListener("keydown", (event) => {
    const [all, from] = [buttonsOf(list), event.target];
    const column = all.filter((button) => button.name === from.name);
    const place = column.indexOf(from);
    if (place < 0) return;
    const to = {
      ArrowLeft: all[all.indexOf(from) - 1],
      ArrowRight: all[all.indexOf(from) + 1],
      ArrowUp: column[place - 1],
      ArrowDown: column[place + 1],
      Home: column[0],
      End: column.at(-1),
    }[event.key];
    if (!to) return;
    event.preventDefault();
    to.focus();
  });
}

/** Runs `change`, which may replace the list's buttons, and keeps the focus where it was. */
export function keepingFocus(list, change) {
  const focused = document.activeElement;
  const alike = () => buttonsOf(list).filter((button) => button.name === focused.name);
  const place = alike().indexOf(focused);
  change();
  const next = place < 0 ? null : (alike()[place] ?? alike().at(-1));
  setStop(list, next ?? buttonsOf(list)[0]);
  next?.focus({ preventScroll: true });
}

function setStop(list, stop) {
  for (const button of buttonsOf(list)) button.tabIndex = button === stop ? 0 : -1;
}
