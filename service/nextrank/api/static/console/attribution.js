// Explains how the overview's figures are counted.

import { element, text } from "../shared/dom.js";
import { card } from "./parts.js";

const EXTRA = [
  "Many of these users would have bought anyway. To measure the extra, start a ",
  element("a", { href: "#tests" }, "test against no personalisation"),
  ".",
];
const TERMS = [
  ["Attributed money is not extra money", ...EXTRA],
  [
    "Which ranking an event belongs to",
    "A ranking is one list that nextrank ordered for your shop. An event belongs to the ranking whose ranking_id it carries. " +
      "Without one, it belongs to the latest ranking that showed the item to that user in the 30 minutes before.",
  ],
  ["A click", "A click is a shown item that the user acted on. It counts once for each ranking, however often they acted on it."],
  [
    "Where a purchase's money goes",
    "A bought item's money goes to the ranking that the purchase names. Failing that, it goes to the user's latest click on that item " +
      "in the 7 days before, and failing that, to a ranking that showed it in the 30 minutes before.",
  ],
  ["An order counts once", "An order counts in one scenario only, however many lines it has."],
  ["Money and days", "Money is before returns, in whatever currency your shop sends. Days run from midnight to midnight UTC."],
];

export function attribution() {
  const entry = ([term, ...meaning]) => element("div", {}, element("dt", {}, term), element("dd", {}, ...meaning));
  return card("How these figures are counted", text("dl", "terms", ...TERMS.map(entry)));
}
