// One scenario: its draft in the editor, the preview, and the ways to publish it or go back.

import { counted, element, text } from "../shared/dom.js";
import { button, numberField } from "../shared/fields.js";
import { objectiveChoice } from "../shared/objective.js";
import { ruleEditor } from "../shared/rules/editor.js";
import { draftOf, draftOn, drafts, editable, haveSameRules, isEdited, isPending, keepDrafts, obstacleOf, settingsOf } from "./rule-drafts.js";
import { preview } from "./rule-preview.js";
import { beforeLastChange, publish } from "./rule-publishing.js";
import { summaryOf, versionList, versionWords } from "./rule-versions.js";

const SPREAD_MS = 1000; // every worker has a change by then
const NEEDS_STATE = "You can try rules here, but not publish them: that needs a service that was started with --state.";

/** `catalog` is the answer of GET /attributes. `onChange` is called when a draft or the scenario has changed. */
export function workbench(live, service, catalog, onChange) {
  let [draft, warnings, isBusy] = [draftOn(live), 0, false];
  const [fields, versions, facts, standing] = [element("fieldset"), text("div", "versions"), text("p", "note"), text("p", "standing")];
  const outcome = element("div", { className: "outcome", role: "status", tabIndex: -1 });
  const publishing = button("Publish", () => publishDraft(draft.base), { className: "primary", disabled: !service.state });
  const discarding = button("Discard the draft", () => replaceDraft(draftOf(live), "The draft is discarded."));
  const undoing = button("Undo the last change to the rules", undo);
  const previewing = preview(service, () => ({ draft, live }));

  function drawFields() {
    const set = (name) => (value) => {
      draft[name] = value;
      edited();
      editor.check(); // a pin may now lie beyond the last result
    };
    const onChecked = (count) => {
      warnings = count;
      drawStanding();
    };
    const editor = ruleEditor(draft.cards, { ...catalog, onChange: edited, onChecked, topN: () => draft.top_n });
    const ordering = text("label", "", "Order by", objectiveChoice(catalog.attributes, draft.objective, set("objective")));
    const count = numberField("Number of results", draft.top_n, set("top_n"), { min: 1, placeholder: "not set" });
    fields.replaceChildren(editor.node, text("div", "ordering", ordering, text("label", "", "Number of results", count)));
  }

  function drawStanding() {
    const caution = warnings ? ` ${counted(warnings, "rule")} ${warnings === 1 ? "has" : "have"} a warning.` : "";
    const againstLive = { ...draft, base: live }; // someone may have published since the draft began
    const state = isPending(againstLive) ? "This draft is not live until you publish it." : "This is what is live.";
    standing.textContent = `${service.state ? state : NEEDS_STATE}${caution}`;
    publishing.disabled = !service.state || !isPending(againstLive);
    discarding.hidden = !isEdited(againstLive);
    undoing.hidden = !service.state || isEdited(againstLive) || !beforeLastChange(live);
  }

  function drawLive() {
    const testing = live.split ? " A test is running here. Publishing keeps it, and the rules hold for all of its arms." : "";
    facts.textContent = live.isNew ? "Once it is published, your site can ask for it by this name." : `Live is ${versionWords(live)}.${testing}`;
    const restore = (each) => replaceDraft({ base: live, ...editable(each.settings) }, `The draft is now ${versionWords(each)}.`);
    versions.replaceChildren(...versionList(live, restore));
  }

  function edited() {
    outcome.replaceChildren();
    drafts.set(live.name, draft);
    keepDrafts();
    drawStanding();
    previewing.refresh();
    onChange();
  }

  /** The button that was pressed may be gone by now, so the message takes the focus. */
  function tell(level, words, ...more) {
    outcome.replaceChildren(text("p", level, words), ...more);
    outcome.focus();
  }

  /** Edits that are replaced can be brought back, until the next edit. */
  function replaceDraft(next, words, wasPublished = false) {
    const lost = !wasPublished && isEdited(draft) && draft;
    draft = next;
    drawFields();
    edited();
    tell("done", words, lost ? button("Bring my edits back", () => replaceDraft(lost, "Your edits are back.")) : "");
  }

  function publishDraft(base) {
    if (obstacleOf(draft)) return tell("error", `Nothing was published. ${obstacleOf(draft)}`);
    return send(base, settingsOf(draft), "Published.", "Your draft is kept.");
  }

  function undo() {
    return send(live, settingsOf(editable(beforeLastChange(live))), "The rules are as they were before their last change. Undoing again brings that change back.", "");
  }

  async function send(base, settings, done, kept) {
    if (isBusy) return;
    isBusy = fields.disabled = true;
    tell("note", "Publishing…");
    const result = await publish(base, settings);
    isBusy = fields.disabled = false;
    if (result.failure) return tell("error", `Publishing failed. ${result.failure} ${kept}`);
    live = result.live ?? result.theirs;
    drawLive();
    if (result.theirs) return conflict();
    replaceDraft(draftOf(live), `${done} Version ${live.version} is live.`, true);
    setTimeout(() => outcome.isConnected && previewing.refresh(), SPREAD_MS);
  }

  function conflict() {
    if (!isEdited(draft)) return replaceDraft(draftOf(live), "Someone else changed this scenario first, so nothing was changed. This is their version.");
    previewing.refresh();
    const ways = [
      button("Replace theirs with my draft", () => publishDraft(live)),
      button("Start again from theirs", () => replaceDraft(draftOf(live), "This is their version.")),
    ];
    const words = "Someone else changed this scenario while you were editing, so your draft is not published. It is kept. This is live now:";
    tell("warning", words, summaryOf(live), text("div", "row ways", ...ways));
  }

  drawFields();
  drawLive();
  drawStanding();
  previewing.refresh();
  if (!haveSameRules(draft.base, live)) outcome.append(text("p", "warning", "Someone else has changed this scenario since you began this draft."));
  const actions = text("div", "publishing", standing, outcome, text("div", "row", publishing, discarding, undoing));
  const editing = element("section", { className: "card editing", ariaLabel: "Rules" }, text("h2", "", "Rules"), facts, fields, actions);
  const history = element("section", { className: "card history", ariaLabel: "Versions" }, text("h2", "", "Versions"), versions);
  return text("div", "workbench", editing, previewing.node, history);
}
