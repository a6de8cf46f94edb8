// Tells what became of a write, and waits for the service to show it.

const POLL_MS = 400;

export const pathOf = (name) => `scenarios/${encodeURIComponent(name)}`;

/** Says whether a write that failed so may have been stored all the same. */
export const isInDoubt = ({ status, code }) => !(status >= 400 && status < 500) && code !== "store_unavailable";

/** Calls `check` until it returns true, and says whether it did in time. A call that fails is made again. */
export async function eventually(container, patienceS, check) {
  const deadline = Date.now() + patienceS * 1000;
  while (container.isConnected && Date.now() < deadline) {
    if (await check().catch(() => false)) return true;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  return false;
}
