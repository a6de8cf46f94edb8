// Which rankings a page may ask for by itself. Any other may be slow or billed, so it waits for a press.

/** Best first. */
export const FREE_TYPES = [
  "fusion", "semantic", "sasrec", "lexical", "dcnv2", "lightgcn",
  "buy-again", "trending", "recent", "popularity", "passthrough",
];
export const NO_PERSONALISATION = "no-personalisation";

/** `service` is the answer of GET /backends. */
export function isFree(service, name) {
  const meant = name === NO_PERSONALISATION ? service.default : name;
  const { type, fallback, tie_break, shortlist } = service.backends.find((each) => each.name === meant) ?? {};
  const helpers = [fallback, tie_break, shortlist?.backend].filter(Boolean);
  return FREE_TYPES.includes(type) && helpers.every((helper) => isFree(service, helper));
}

export const armsOf = (service, { backend, split }) => (split ? Object.keys(split) : [backend ?? service.default]);
