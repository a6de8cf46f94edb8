// Calls to the service. Each ends in an answer or in an error with a plain message.

import { fromJson, toJson } from "./json.js";

const PATIENCE_S = 20;

let key = "";

/** Emits "outage" when the service cannot be reached, and "refused" when the key is not accepted. */
export const connection = new EventTarget();

export function useKey(typed) {
  key = typed.trim();
}

/**
 * Paths are relative, so that the page also works under a proxy's prefix.
 * An error carries the answer's HTTP `status` (0 when no answer came) and its problem `code` (null when it has none).
 */
export async function call(path, body, { method, signal, patienceS = PATIENCE_S } = {}) {
  if (/[^!-~]/.test(key)) throw refused("That API key holds a space or a character that no key has.");
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), patienceS * 1000);
  let response, content;
  try {
    response = await fetch(path, {
      method: method ?? (body ? "POST" : "GET"),
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
      body: toJson(body),
      signal: AbortSignal.any([late.signal, signal].filter(Boolean)),
    });
    content = await response.text();
  } catch (error) {
    if (signal?.aborted) throw error;
    throw outage(late.signal.aborted ? `No answer came within ${patienceS} s.` : "The service did not answer.");
  } finally {
    clearTimeout(timer);
  }
  return answerOf(response, content);
}

function answerOf({ ok, status, headers }, content) {
  if (status === 401) {
    throw refused(key ? "That API key was refused." : "This service needs an API key. Enter it at the top.");
  }
  if (!headers.get("Content-Type")?.includes("json")) {
    const message = `Something in front of the service answered with status ${status}.`;
    throw status >= 500 ? outage(message, status) : failure(message, status);
  }
  const answer = fromJson(content);
  if (ok) return answer;
  throw failure(`${answer.detail ?? "The request failed."} (${status})`, status, answer.code);
}

const failure = (message, status, code = null) => Object.assign(new Error(message), { status, code });

function announced(name, message, status, code) {
  connection.dispatchEvent(new CustomEvent(name, { detail: message }));
  return Object.assign(failure(message, status, code), { announced: true });
}

export const outage = (message, status = 0) => announced("outage", message, status);
const refused = (message) => announced("refused", message, 401, "unauthorized");
const shellQuoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** The key is left as a variable, because commands get pasted into chats and tickets. */
export function curlCommand(body, path = "rerank") {
  const fields = Object.entries(body)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `"${name}": ${toJson(value)}`);
  return [
    `curl ${shellQuoted(new URL(path, location.href).href)}`,
    ...(key ? ['-H "Authorization: Bearer $KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${shellQuoted(`{${fields.join(",\n  ")}}`)}`,
  ].join(" \\\n  ");
}
