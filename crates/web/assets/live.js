// Keeps a live page up to date.

/** Makes `old` like `fresh`, and keeps the elements that both have, with their focus, scrolling and contents. */
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[data-own], dialog[open], [aria-busy]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  // A row with an id stays that row when others come and go, so a tick never moves to another job.
  const key = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? node.getAttribute?.("action") ?? ""}`;
  const isRefusal = (node) => node.classList?.contains("refusal");
  const spare = Map.groupBy([...old.childNodes].filter((node) => !isRefusal(node)), key);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    while (next && isRefusal(next)) next = next.nextSibling;
    if (kept) morph(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
  }
}

/** Asks for this page again, and shows what has changed. */
async function refresh() {
  const [main, address] = [document.querySelector("main"), location.href];
  const page = parse(await (await ask(address)).text());
  if (!main.isConnected || address !== location.href) return;
  morph(main, page.querySelector("main"));
  document.title = page.title;
  document.dispatchEvent(new Event("refreshed"));
}

each("body", async () => {
  const lost = make("div", { className: "notice warn" });
  for (let rest = 2000; ; ) {
    await pause(rest);
    if (document.hidden || !document.querySelector("main[data-live]")) continue;
    const start = performance.now();
    try {
      await refresh();
      lost.remove();
    } catch (error) {
      lost.textContent = `This page is not up to date. ${error.message}`;
      document.getElementById("news").append(lost);
    }
    // A busy server is asked less often.
    rest = Math.min(Math.max(2000, 20 * (performance.now() - start)), 30000);
  }
});
