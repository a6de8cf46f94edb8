// The controls for the conditions of a filter or a boost: an attribute, a test and its values.

import { valuesOf } from "../catalog.js";
import { counted, text } from "../dom.js";
import { button, choice, numberField } from "../fields.js";
import { itemPicker, picker } from "../picker.js";
import { blankCondition } from "./cards.js";
import { attributeWords, existsWords, OPERATORS, valueWords } from "./words.js";

const isListing = (operator) => operator === "in" || operator === "not_in";

export function attributeChoice(names, chosen, onChange) {
  const options = names.map((name) => [name, attributeWords(name)]);
  return choice("Attribute", chosen === null ? [[null, "Choose an attribute…"], ...options] : options, chosen, onChange, attributeWords);
}

export function conditionList(conditions, page, changed) {
  const rows = text("div", "conditions");
  const add = button("+ And another condition", addRow, { className: "quiet" });

  function addRow() {
    conditions.push(blankCondition());
    rows.append(row(conditions.at(-1)));
    rows.lastChild.querySelector("select").focus();
    changed();
  }

  function row(condition) {
    const remove = button("×", removeRow, { className: "quiet remove-condition", ariaLabel: "Remove this condition" });
    const node = text("div", "condition", text("div", "row", ...controls(condition, page, changed)), remove);
    function removeRow() {
      conditions.splice(conditions.indexOf(condition), 1);
      node.remove();
      add.focus();
      changed();
    }
    return node;
  }

  rows.append(...conditions.map(row));
  return text("div", "", rows, add);
}

/** A choice redraws only the controls after it, so that it keeps the focus. */
function controls(condition, page, changed) {
  const [test, value] = [text("span", "slot"), text("span", "slot")];
  const kind = () => page.attributes.find(({ name }) => name === condition.attribute)?.kind;

  function drawTest() {
    if (condition.attribute === null) return [test, value].forEach((slot) => slot.replaceChildren());
    const operators = kind() === "number" ? ["lte", "lt", "gte", "gt", "in", "not_in"] : ["in", "not_in"];
    const options = operators.map((operator) => [operator, OPERATORS[operator]]);
    if (condition.attribute !== "id") options.push([true, existsWords(true)], [false, existsWords(false)]);
    const chosen = condition.operator === "exists" ? condition.operand : condition.operator;
    test.replaceChildren(choice("Test", options, chosen, setTest, (each) => OPERATORS[each] ?? existsWords(each)));
    drawValue();
  }

  function drawValue() {
    const set = (operand) => changed(condition, { operand });
    value.replaceChildren(condition.operator === "exists" ? "" : operandField(condition, kind(), page, set));
  }

  function setAttribute(attribute) {
    condition.attribute = attribute;
    changed(condition, { operator: kind() === "number" ? "lte" : "in", operand: kind() === "boolean" ? [true] : null });
    drawTest();
  }

  function setTest(chosen) {
    const { operator, operand } = condition;
    const fits = operator !== "exists" && isListing(operator) === isListing(chosen);
    if (typeof chosen === "boolean") changed(condition, { operator: "exists", operand: chosen });
    else changed(condition, { operator: chosen, operand: fits ? operand : null });
    drawValue();
  }

  drawTest();
  return [attributeChoice([...page.attributes.map(({ name }) => name), "id"], condition.attribute, setAttribute), test, value];
}

function operandField({ attribute, operator, operand }, kind, page, set) {
  if (!isListing(operator)) return numberField("Value", operand, (number) => set(number === false ? null : number), { step: "any" });
  const settings = { label: "Value", chosen: operand ?? [], onChange: (values) => set(values.length ? values : null) };
  if (attribute === "id") return itemPicker({ ...settings, others: page.candidates });
  if (kind === "boolean") {
    const words = (values) => values?.map(valueWords).join(" or ") ?? "Choose…";
    return choice("Value", [[[true], "yes"], [[false], "no"]], operand, set, words);
  }
  const find = (phrase) => offersOf(attribute, kind, phrase);
  return picker({ ...settings, placeholder: "Choose one or more", find, wordsFor: valueWords });
}

/** What was typed comes last, for a value that the catalog will have later. */
async function offersOf(attribute, kind, phrase) {
  const values = await valuesOf(attribute, phrase);
  const offers = values.map(({ value, items }) => ({ value, words: valueWords(value), note: counted(items, "item") }));
  const typed = kind === "number" ? Number(phrase) : phrase;
  const isNew = phrase && (kind !== "number" || Number.isFinite(typed)) && !values.some(({ value }) => value === typed);
  return isNew ? [...offers, { value: typed, words: phrase, note: "as typed" }] : offers;
}
