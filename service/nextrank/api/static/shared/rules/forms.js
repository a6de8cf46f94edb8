// The controls of each kind of card, which read as a sentence. `changed(target, fields)` stores an edit.

import { element, text } from "../dom.js";
import { choice, numberField } from "../fields.js";
import { itemPicker, picker } from "../picker.js";
import { attributeChoice, conditionList } from "./conditions.js";
import { isDay, secondsOf } from "./dates.js";
import { boostWords, diversityWords } from "./words.js";

const FACTORS = [1000, 10, 5, 3, 2, 1.5, 0.5, 0.2, 0.001];
const AMOUNTS = [0.15, 0.3, 0.5, 0.8];

const row = (...children) => text("div", "row", ...children.map((each) => (each.nodeType ? each : text("span", "", each))));

export function formOf(card, page, changed) {
  const setter = (field) => (value) => changed(card, { [field]: value });
  const whole = (label, field, more) => numberField(label, card[field], setter(field), { min: 1, ...more });
  const preset = (label, field, values, words) =>
    choice(label, values.map((value) => [value, words(value)]), card[field], setter(field), words);
  const conditions = () => conditionList(card.conditions, page, changed);
  const items = (label, chosen, onChange, single) => itemPicker({ label, chosen, onChange, single, others: page.candidates });
  const places = () => row("in any", whole("Number of places", "window", { placeholder: "all" }), "places in a row");
  const dates = () =>
    text("div", "dates", dateField("First day", "From", card.from, setter("from")), dateField("Last day", "Until", card.until, setter("until")));

  const forms = {
    filter: () => [row("Show only the items where"), conditions()],
    exclude: () => [items("Items to hide", card.ids, setter("ids"))],
    exclude_seen: () => [row("Hide the items of the user’s history. To hide only some, choose their events:"), typePicker(card.types, page, setter("types"))],
    boost: () => [row("Move", preset("How far", "by", FACTORS, boostWords), "the items where"), conditions(), dates()],
    pin: () => [
      items("Item to pin", [card.id ?? []].flat(), ([id = null]) => changed(card, { id }), true),
      row("goes to place", whole("Place", "position")),
      dates(),
    ],
    max_per: () => [
      row("At most", whole("Number of items", "count"), "with the same", attributeChoice(page.attributes.map(({ name }) => name), card.attribute, setter("attribute"))),
      places(),
    ],
    max_seen: () => [row("At most", whole("Number of items", "count", { min: 0 }), "from the user’s history"), places()],
    diversity: () => [row("Spread similar items", preset("How much", "amount", AMOUNTS, diversityWords))],
  };
  return forms[card.kind]();
}

function typePicker(chosen, { event_types }, onChange) {
  async function find(phrase) {
    const offers = event_types.filter((type) => type.includes(phrase.toLowerCase())).map((type) => ({ value: type, words: type }));
    return phrase && !event_types.includes(phrase) ? [...offers, { value: phrase, words: phrase, note: "as typed" }] : offers;
  }
  return picker({ label: "Events", placeholder: "Such as purchase", chosen, find, wordsFor: String, onChange });
}

/** A time of day gets a control that shows it. The value keeps its spelling until it is edited, and is false while half typed. */
function dateField(dayLabel, timeLabel, time, onChange) {
  const moment = new Date(secondsOf(time) * 1000);
  const input = element("input", { type: "date", max: "9999-12-31" });
  if (isDay(time)) input.value = time.trim();
  else if (!Number.isNaN(+moment)) Object.assign(input, { type: "datetime-local", max: "9999-12-31T23:59", value: moment.toISOString().slice(0, 16) });
  else if (time) Object.assign(input, { type: "text", value: time });
  let shown = input.value || null;
  // A date that is half typed fires no input event.
  input.oninput = input.onkeyup = input.onblur = () => {
    const value = input.validity.badInput ? false : input.value || null;
    if (value !== (time === false ? time : shown)) onChange((time = shown = value));
  };
  return element("label", {}, `${input.type === "date" ? dayLabel : timeLabel} (UTC)`, input);
}
