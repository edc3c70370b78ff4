// Keeps the page current. The server renders everything, so this only swaps the parts marked data-live.

const PAUSE_MS = 2000;
const DEADLINE_MS = 40000;

/** What the server last sent for each part, by its id. @type {Map<string, string>} */
const sent = new Map();
let requests = 0;

/**
 * Keeps the focus, and the logs that are open.
 * @param {Element} part
 * @param {Element} fresh
 */
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement?.id : undefined;
  const opened = [...part.querySelectorAll("details[open]")].map((details) => details.id);
  sent.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** @returns {Promise<void>} */
async function refresh() {
  const request = ++requests;
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(DEADLINE_MS) }).catch(() => undefined);
  const text = await answer?.text().catch(() => undefined);
  if (request !== requests) return;
  const page = new DOMParser().parseFromString(text ?? "", "text/html");
  document.getElementById("offline")?.toggleAttribute("hidden", page.getElementById("offline") !== null);
  if (!page.getElementById("offline")) return;

  const parts = [...document.querySelectorAll("[data-live]")];
  // The cluster has appeared or gone.
  if (parts.length !== page.querySelectorAll("[data-live]").length) return location.reload();
  const selection = getSelection();
  for (const part of parts) {
    const fresh = page.getElementById(part.id);
    const isBeingCopied = selection?.type === "Range" && part.contains(selection.anchorNode);
    if (fresh && fresh.innerHTML !== sent.get(part.id) && !isBeingCopied) replace(part, fresh);
  }
}

const filter = document.getElementById("filter");
if (filter instanceof HTMLInputElement) {
  filter.addEventListener("input", () => {
    history.replaceState(null, "", `?${new URLSearchParams({ q: filter.value })}`);
    void refresh();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === filter) return;
    event.preventDefault();
    filter.select();
  });
}

for (const part of document.querySelectorAll("[data-live]")) sent.set(part.id, part.innerHTML);
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  if (!document.hidden) await refresh();
}
