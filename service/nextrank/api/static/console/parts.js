// The pieces that the console's sections are built from.

import { element, text } from "../shared/dom.js";
import { button } from "../shared/fields.js";

const WIDEST_ON_A_PHONE = 4; // columns

export const card = (title, ...children) => text("section", "card", element("h3", {}, title), ...children);
export const hint = (...words) => text("p", "hint", ...words);
export const fold = (title, ...children) => element("details", {}, element("summary", {}, title), ...children);
export const bullets = (lines) => text("ul", "bullets", ...lines.map((line) => element("li", {}, line)));
export const field = (label, control) => text("label", "field", element("span", {}, label), control);
export const option = (value, label = value) => element("option", { value }, label);

/** `tone` is "good", "bad", "wait" or "plain". */
export const badge = (tone, words) => text("span", `badge ${tone}`, words);

export function heading(title, about, ...controls) {
  return text("div", "heading", element("div", {}, element("h2", {}, title), about), ...controls);
}

/** Each row's first cell names it. On a phone, a wide table's cells stack under their column's name. */
export function table(name, columns, rows) {
  const header = (scope, content) => element("th", { scope }, content);
  const cell = (content, at) => {
    const made = element("td", {}, content);
    made.dataset.label = columns[at + 1];
    return made;
  };
  return element(
    "table",
    { className: columns.length > WIDEST_ON_A_PHONE ? "figures wide" : "figures", ariaLabel: name },
    element("thead", {}, element("tr", {}, ...columns.map((column) => header("col", column)))),
    element("tbody", {}, ...rows.map(([first, ...rest]) => element("tr", {}, header("row", first), ...rest.map(cell)))),
  );
}

/** A figure with smaller lines below it. */
export const figure = (main, ...below) => text("div", "figure", main, ...below.map((line) => line && text("small", "", line)));

/** Returns a line that tells how a change went. It takes the focus, since the button that was pressed may be gone. */
export function statusLine() {
  const line = element("p", { className: "status", role: "status", tabIndex: -1 });
  const tell = (tone, words) => {
    Object.assign(line, { className: `status ${tone}`, textContent: words });
    line.focus();
  };
  return { line, tell };
}

/** Asks in a dialog, and resolves to whether the person pressed `action`. */
export function confirmed(container, title, action, ...children) {
  const dialog = element("dialog", { className: "card question", ariaLabel: title });
  const buttons = text("div", "row", element("button", { className: "primary" }, action), button("Cancel", () => dialog.close()));
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  dialog.append(element("form", { onsubmit }, element("h3", {}, title), ...children, buttons));
  container.append(dialog);
  dialog.showModal();
  // A second press of Enter must not confirm what nobody has read.
  (dialog.querySelector(":checked") ?? buttons.lastChild).focus();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
