// The choice of what a ranking is ordered by.

import { choice } from "./fields.js";
import { attributeWords } from "./rules/words.js";

export function objectiveWords(objective) {
  if (objective == null) return "the user’s likeliest choice";
  return objective === "value" ? "the most money expected" : `likeliness times ${attributeWords(objective.attribute)}`;
}

export function objectiveChoice(attributes, objective, onChange) {
  const numbers = attributes.filter(({ kind }) => kind === "number").map(({ name }) => ({ attribute: name }));
  const options = [null, "value", ...numbers].map((each) => [each, objectiveWords(each)]);
  return choice("Order by", options, objective, onChange, objectiveWords);
}
