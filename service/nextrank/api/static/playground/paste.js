// Pasting a list of ids, or a whole case.

import { byId, narrate, say } from "../shared/dom.js";
import { fromJson } from "../shared/json.js";
import { addTo, LISTS, setList } from "./lists.js";
import { showCase } from "./users.js";

let list;

export function openPaste(name, pasted = "") {
  list = name;
  byId("paste-title").textContent = `Paste ${name}`;
  byId("pasted").value = pasted;
  say("paste-note", "");
  byId("paste").showModal();
}

function read(pasted) {
  if (/^\{|^\[\s*["{]/.test(pasted)) {
    try {
      return fromJson(pasted);
    } catch (error) {
      throw new Error(`This is not valid JSON: ${error.message}`);
    }
  }
  const inner = pasted.replace(/^\[(.*)\]$/s, "$1");
  const ids = inner.split(/[\n,;\t]/.test(inner) ? /[\n,;\t]/ : /\s+/);
  return ids.map((id) => id.trim().replace(/^(["'])(.*)\1$/, "$2")).filter(Boolean);
}

const isList = (value) => Array.isArray(value) && value.every((entry) => entry !== null);

async function take(put) {
  const found = read(byId("pasted").value.trim());
  if (isList(found) && found.length) {
    put(list, found);
  } else if (isList(found.retrieved ?? found.candidates) && isList(found.history ?? []) && isList(found.cart ?? [])) {
    say("user-note", await showCase(found));
  } else {
    throw new Error("No ids were found. A case needs a list named `retrieved` or `candidates`.");
  }
  byId("paste").close();
}

for (const name of LISTS) byId(`paste-${name}`).onclick = () => openPaste(name);
byId("paste-replace").onclick = () => narrate("paste-note", "", () => take(setList));
byId("paste-add").onclick = () => narrate("paste-note", "", () => take(addTo));
byId("paste-cancel").onclick = () => byId("paste").close();
