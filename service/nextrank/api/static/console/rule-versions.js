// A scenario's earlier versions, in plain words.

import { lookUp } from "../shared/catalog.js";
import { counted, element, text } from "../shared/dom.js";
import { button } from "../shared/fields.js";
import { objectiveWords } from "../shared/objective.js";
import { timeWords } from "../shared/rules/dates.js";
import { idsNamed, sentenceOf } from "../shared/rules/words.js";
import { editable, haveSameRules } from "./rule-drafts.js";

/** Returns a list of sentences, which gains the items' titles as they arrive. */
export function summaryOf(settings) {
  const { cards, objective, top_n } = editable(settings);
  const list = text("ul", "rule-summary");
  function draw() {
    const sentences = [
      ...(cards.length ? cards.map(sentenceOf) : ["No rules."]),
      objective && `Order by ${objectiveWords(objective)}.`,
      top_n && `Show ${counted(top_n, "result")}.`,
    ];
    list.replaceChildren(...sentences.filter(Boolean).map((sentence) => text("li", "", sentence)));
  }
  draw();
  lookUp(cards.flatMap(idsNamed)).then(draw, () => {}); // without titles the ids stay
  return list;
}

export const versionWords = ({ version, time }) =>
  version ? `version ${version}${time ? `, of ${timeWords(time)}` : ""}` : "the version in the configuration file";

/** `restore` puts a version's settings into the draft. */
export function versionList(live, restore) {
  const entries = live.versions.map((each, at) => {
    const before = live.versions[at + 1]?.settings;
    const remark = !each.settings ? "deleted" : before && haveSameRules(before, each.settings) && "same rules as before";
    const words = versionWords(each).replace(/^./, (letter) => letter.toUpperCase());
    const remarks = [at === 0 && each.settings && "live", remark].filter(Boolean);
    const title = text("summary", "", words, remarks.length > 0 && text("small", "", ` (${remarks.join(", ")})`));
    const entry = element("details", {}, title);
    entry.ontoggle = () => {
      if (entry.children.length > 1) return;
      if (!each.settings) return entry.append(text("p", "note", "The published rules were removed."));
      entry.append(summaryOf(each.settings), at > 0 ? button("Use as the draft", () => restore(each)) : "");
    };
    return entry;
  });
  return entries.length ? entries : [text("p", "note", "Nothing has been published yet.")];
}
