// JSON that keeps long whole numbers, such as 19-digit ids, which JavaScript would round.

const isLong = (value, source) => typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);

export const fromJson = (written) =>
  JSON.parse(written, (_, value, context) => (isLong(value, context?.source) ? BigInt(context.source) : value));

export const toJson = (data) =>
  JSON.stringify(data, (_, value) => (typeof value === "bigint" ? JSON.rawJSON(`${value}`) : value));
