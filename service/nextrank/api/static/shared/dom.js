export const byId = (id) => document.getElementById(id);

/** Strings among the children become text nodes, so item text can never be markup. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const text = (tag, className, ...children) => element(tag, { className }, ...children);

export const counted = (count, noun, format = String) => `${format(count)} ${noun}${count === 1 ? "" : "s"}`;

export function say(id, message, isError = false) {
  byId(id).textContent = message;
  byId(id).classList.toggle("error", isError);
}

/** Runs `work`, and ends the wait with what it returns or with why it failed. */
export async function narrate(id, waiting, work) {
  say(id, waiting);
  try {
    say(id, (await work()) ?? "");
  } catch (error) {
    say(id, error.message, true);
  }
}

export function onSubmit(id, act) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    act();
  };
}

export function debounced(act, waitMs) {
  let timer;
  const cancel = () => clearTimeout(timer);
  const soon = () => {
    cancel();
    timer = setTimeout(act, waitMs);
  };
  return Object.assign(soon, { cancel });
}
