// Sends forms without leaving the page, and opens dialogs.
{
  const refuse = (form, text) => {
    // A form that is only a button has no room for a sentence.
    if (!form.querySelector(".field, textarea")) return tell(text);
    const refusal = make("p", { className: "notice bad refusal", role: "alert" }, text);
    const buttons = [...form.querySelectorAll(".actions:has(.primary)")].pop();
    if (buttons) buttons.before(refusal);
    else form.append(refusal);
    refusal.scrollIntoView({ block: "nearest" });
  };

  /** Within `data-counts="job"`, a question says how many "the ticked jobs" are. */
  const question = (button) => {
    const noun = button.closest("[data-counts]")?.dataset.counts;
    if (!noun) return button.dataset.confirm;
    const count = button.form.querySelectorAll("tbody :checked").length;
    return button.dataset.confirm.replace(`the ticked ${noun}s`, `${count} ${noun}${count === 1 ? "" : "s"}`);
  };

  on("submit", ".framed form[method=post]", async (form, event) => {
    event.preventDefault();
    const button = event.submitter;
    if (form.ariaBusy || (button?.dataset.confirm && !confirm(question(button)))) return;
    form.querySelector(".refusal")?.remove();
    form.ariaBusy = true;
    try {
      const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
      const response = await ask(address, { method: "POST", body: new URLSearchParams(new FormData(form, button)) });
      form.dispatchEvent(new Event("sent", { bubbles: true }));
      if (response.status === 204) return location.assign(response.headers.get("location"));
      // An answer that can be shown only once, such as a new token.
      document.querySelector("main").replaceWith(parse(await response.text()).querySelector("main"));
      document.querySelector("main").focus();
      document.dispatchEvent(new Event("refreshed"));
    } catch (error) {
      refuse(form, error.message);
    } finally {
      form.ariaBusy = null;
    }
  });

  on("change", "form.filters select, form.filters [type=checkbox]", (control) => control.form.requestSubmit());

  // A box with `data-all="NAME"` ticks all the boxes of that name.
  on("change", "[data-all]", (all) => {
    for (const box of document.getElementsByName(all.dataset.all)) box.checked = all.checked;
  });

  on("click", "[data-opens]", (button) => {
    const dialog = document.getElementById(button.dataset.opens);
    const form = dialog.querySelector("form");
    form?.reset();
    dialog.querySelector(".refusal")?.remove();
    for (const [name, value] of Object.entries(JSON.parse(button.dataset.fill ?? "{}"))) {
      const control = form.elements.namedItem(name);
      control[control.type === "checkbox" ? "checked" : "value"] = value ?? "";
    }
    dialog.showModal();
  });

  on("click", "[data-closes]", (button) => button.closest("dialog").close());
}
