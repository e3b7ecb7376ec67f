// Keeps the panel beside an application's form up to date, and numbers the lines of its file.
{
  each("#preview", (panel) => {
    const form = panel.closest("form");
    const filling = () => new URLSearchParams(new FormData(form));
    let [timer, request, shown] = [0, null, String(filling())];

    const show = (fresh) => {
      morph(panel.firstElementChild, fresh);
      for (const [name, text] of Object.entries(JSON.parse(fresh.dataset.usual ?? "{}"))) {
        const control = form.elements.namedItem(name);
        if (control.options) control.options[0].textContent = text;
        else control.placeholder = text;
      }
    };
    const update = async () => {
      request?.abort();
      const { signal } = (request = new AbortController());
      try {
        const answer = await ask(panel.dataset.asks, { method: "POST", body: filling(), signal });
        show(parse(await answer.text()).body.firstElementChild);
      } catch (error) {
        if (signal.aborted) return;
        show(make("div", { className: "expected" }, make("p", { className: "notice warn" }, error.message)));
      }
      panel.classList.remove("stale");
    };
    const changed = () => {
      if (shown === (shown = String(filling()))) return;
      panel.classList.add("stale");
      request?.abort();
      clearTimeout(timer);
      timer = setTimeout(update, 250);
    };

    form.addEventListener("input", changed);
    form.addEventListener("change", changed);
    // A browser may put back what was typed, and the queue moves on by itself.
    addEventListener("pageshow", changed);
    setInterval(() => document.hidden || update(), 15000);
  });

  each(".numbered", (frame) => {
    const [numbers, text] = frame.children;
    const follow = () => (numbers.scrollTop = text.scrollTop);
    const count = () => {
      numbers.textContent = text.value.split("\n").map((_, at) => `${at + 1}\n`).join("") + "\n\n";
      follow();
    };
    text.addEventListener("input", count);
    text.addEventListener("scroll", follow);
    count();

    // Selects the line that a refusal names.
    new MutationObserver((changes) => {
      const refusal = changes.flatMap((change) => [...change.addedNodes]).pop();
      const line = Number(refusal?.textContent.match(/^Line (\d+) of /)?.[1]);
      if (!line) return;
      const lines = text.value.split("\n");
      const start = lines.slice(0, line - 1).reduce((sum, before) => sum + before.length + 1, 0);
      text.focus({ preventScroll: true });
      text.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
      text.scrollTop = ((line - 0.5) / lines.length) * text.scrollHeight - text.clientHeight / 2;
    }).observe(text.form, { childList: true });
  });
}
