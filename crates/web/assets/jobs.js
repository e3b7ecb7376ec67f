// Follows a job's output, and counts ticked jobs.
{
  /** The characters that the log may hold. */
  const MOST = 250000;

  const isAtEnd = (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  const toEnd = (log) => (log.scrollTop = log.scrollHeight);

  function add(log, { gap, rewinds, text }) {
    if (gap) log.append(make("span", { className: "gap" }, gap));
    const last = log.lastChild;
    if (last?.nodeType !== Node.TEXT_NODE) return text && log.append(text);
    const start = rewinds ? last.data.lastIndexOf("\n") + 1 : last.length;
    last.replaceData(start, last.length - start, text);
  }

  /** Drops the oldest text, and cuts at the end of a line if there is one near. */
  function trim(log) {
    let excess = log.textContent.length - MOST;
    if (excess <= 0) return;
    for (excess += MOST / 4; excess > 0 && log.firstChild; ) {
      const first = log.firstChild;
      const { length } = first.textContent;
      if (length <= excess || first.nodeType !== Node.TEXT_NODE) first.remove();
      else first.deleteData(0, excess + first.data.slice(excess, excess + 1000).indexOf("\n") + 1);
      excess -= length;
    }
    log.prepend(make("span", { className: "gap" }, "Earlier output is in the download."));
  }

  /** One long poll. A browser has few connections to a server, so a hidden tab gives its own up. */
  async function poll(address) {
    const stop = new AbortController();
    const signal = AbortSignal.any([stop.signal, AbortSignal.timeout(60000)]);
    document.addEventListener("visibilitychange", () => stop.abort(), { signal });
    try {
      return await (await ask(address, { signal })).json();
    } finally {
      stop.abort();
    }
  }

  each("#log", async (log) => {
    const [button, trouble] = ["#to-end", "#log-trouble"].map((id) => log.parentNode.querySelector(id));
    // The parser cuts long text into several nodes.
    log.normalize();
    toEnd(log);
    log.addEventListener("scroll", () => (button.hidden = isAtEnd(log)));
    button.addEventListener("click", () => (toEnd(log), log.focus()));
    for (let next = log.dataset.next, rest = 0; next && log.isConnected; await pause(rest)) {
      rest = 400;
      // Text is never taken from under someone who has scrolled up to read it.
      if (document.hidden || (!isAtEnd(log) && log.textContent.length > MOST)) continue;
      try {
        const more = await poll(next);
        const wasAtEnd = isAtEnd(log);
        add(log, more);
        if (wasAtEnd) trim(log), toEnd(log);
        next = more.next;
        trouble.textContent = "";
      } catch (error) {
        if (error.name === "AbortError") continue;
        trouble.textContent = `The output is not up to date. ${error.message}`;
        if ([400, 403, 404, 410].includes(error.status)) return;
        rest = 2000;
      }
    }
  });

  const count = () => {
    const label = document.getElementById("ticked");
    if (label) label.textContent = `${document.querySelectorAll("[name=job]:checked").length} ticked`;
  };
  on("change", "[name=job], [data-all=job]", count);
  document.addEventListener("refreshed", count);
}
