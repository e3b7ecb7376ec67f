// Uploads, the guard of the editors, and the control that chooses from the workspace.
{
  const LANES = 3;
  const MOST_FAILURES = 10;
  const within = (folder, name) => (folder ? `${folder}/${name}` : name);
  const address = (route, query) => `/files/${route}?${new URLSearchParams(query)}`;
  const button = (text, onclick, className = "") => make("button", { type: "button", onclick, className }, text);
  let unfinished = 0;

  function size(bytes) {
    const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
    return `${Math.round((10 * bytes) / 1024 ** power) / 10}${"BKMGT"[power]}`;
  }

  /** It has no time limit, since the server may take long over its last write. */
  function send(file, query, signal, progress) {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const request = new XMLHttpRequest();
      const abort = () => request.abort();
      request.open("POST", address("upload", query));
      request.setRequestHeader(...Object.entries(proof())[0]);
      request.upload.onprogress = (event) => progress(event.loaded);
      request.onloadend = () => {
        signal.removeEventListener("abort", abort);
        if (request.status === 200) resolve();
        else if (request.status) reject(new Error(problemIn(request.responseText)));
        else reject(new Error("The upload broke off. Try again."));
      };
      signal.addEventListener("abort", abort);
      request.send(file);
    });
  }

  /**
   * Uploads items, each a `name` beneath the folder and a `file`, or none for an empty folder. It shows how that
   * goes in `place`, and gives the names that are stored.
   */
  async function upload(place, folder, items) {
    const stop = new AbortController();
    const [words, bar] = [make("span"), make("i", { style: "width:0" })];
    const [meter, close] = [make("span", { className: "meter" }, bar), button("Cancel", () => stop.abort(), "small")];
    const panel = make("div", { className: "transfer" }, make("div", {}, words, close), meter);
    const total = items.reduce((sum, item) => sum + (item.file?.size ?? 0), 0);
    const what = items.length === 1 ? items[0].name : `${items.length} files`;
    const [waiting, stored] = [items.values(), []];
    let [sent, failures, mayReplace] = [0, 0, undefined];

    const show = () => {
      bar.style.width = `${(100 * sent) / (total || 1)}%`;
      words.textContent = sent < total ? `Uploading ${what}: ${size(sent)} of ${size(total)}` : `Storing ${what}…`;
    };
    const store = async ({ name, file }, progress) => {
      const path = within(folder, name);
      if (!file) return ask("/files/folder", { method: "POST", body: new URLSearchParams({ folder, name }) });
      const { is_taken, room, refusal } = await (await ask(address("room", { path }))).json();
      if (is_taken) {
        const others = items.length > 1 ? ", and any others that are" : "";
        mayReplace ??= confirm(`${name} is there already. Replace it${others}?`);
        if (!mayReplace) return;
      }
      if (file.size > room) throw new Error(refusal);
      await send(file, { path, is_new: !is_taken }, stop.signal, progress);
      stored.push(name);
    };
    const lane = async () => {
      for (const item of waiting) {
        let counted = 0;
        const progress = (bytes) => {
          [sent, counted] = [sent + bytes - counted, bytes];
          show();
        };
        await store(item, progress).catch((error) => {
          if (stop.signal.aborted) return;
          panel.append(make("p", { className: "notice bad", role: "alert" }, `${item.name}: ${error.message}`));
          if (++failures === MOST_FAILURES) stop.abort();
        });
        if (stop.signal.aborted) return;
        progress(item.file?.size ?? 0);
      }
    };

    place.append(panel);
    show();
    unfinished++;
    await Promise.all(Array.from({ length: LANES }, lane));
    unfinished--;
    const files = items.filter((item) => item.file).length;
    const part = stored.length < files ? `${stored.length} of ` : "";
    words.textContent = `Uploaded ${part ? `${part}${files} file${files === 1 ? "" : "s"}` : what}.`;
    meter.remove();
    close.replaceWith(button("Close", () => panel.remove(), "small"));
    if (!failures) {
      panel.remove();
      tell(words.textContent);
    }
    return stored;
  }

  function takeFrom(input) {
    const items = [...input.files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
    input.value = "";
    return items;
  }

  /** All that is in a file or folder that was dropped. */
  async function unfold(entry) {
    const name = entry.fullPath.slice(1);
    if (entry.isFile) return [{ name, file: await new Promise((...ends) => entry.file(...ends)) }];
    const [reader, items] = [entry.createReader(), []];
    for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
      for (const child of some) items.push(await unfold(child));
    }
    return items.length ? items.flat() : [{ name }];
  }

  async function uploadHere(items) {
    const place = document.getElementById("uploads");
    if (items.length) await upload(place, place.dataset.folder, items);
    // If this fails, the next look of the live page says so.
    await refresh().catch(() => {});
  }

  on("click", "[data-browses]", (opener) => document.getElementById(opener.dataset.browses).click());
  on("change", "#uploads input", (input) => uploadHere(takeFrom(input)));

  const isOffered = (event) => document.getElementById("uploads") && event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => {
    if (!isOffered(event)) return;
    event.preventDefault();
    document.body.classList.add("dropping");
  });
  document.addEventListener("dragleave", () => document.body.classList.remove("dropping"));
  document.addEventListener("drop", async (event) => {
    if (!isOffered(event)) return;
    event.preventDefault();
    document.body.classList.remove("dropping");
    const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? unfold(entry) : [{ name: file.name, file }];
    });
    await Promise.all(dropped).then((items) => uploadHere(items.flat()), () => tell("What was dropped cannot be read."));
  });

  let isEdited = false;
  on("input", "#editor, #app-file", () => (isEdited = true));
  on("sent", "form:has(#editor, #app-file)", () => (isEdited = false));
  on("keydown", "#editor, #app-file", (editor, event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    editor.form.requestSubmit();
  });
  addEventListener("beforeunload", (event) => (unfinished || isEdited) && event.preventDefault());

  const fieldsOf = (picker) => [...picker.querySelectorAll("input")];

  function addField(picker, value) {
    const field = Object.assign(fieldsOf(picker)[0].cloneNode(), { value, ariaLabel: "Another path" });
    field.removeAttribute("id");
    picker.firstElementChild.append(field);
  }

  /** An empty field is not posted, and where many can be chosen there is always one more. */
  function tidy(picker) {
    if ("many" in picker.dataset && fieldsOf(picker).at(-1).value) addField(picker, "");
    for (const field of fieldsOf(picker)) field.name = field.value ? picker.dataset.name : "";
  }

  function setChoice(picker, paths) {
    const [first, ...others] = fieldsOf(picker);
    for (const field of others) field.remove();
    first.value = paths[0] ?? "";
    for (const path of paths.slice(1)) addField(picker, path);
    tidy(picker);
    first.dispatchEvent(new Event("change", { bubbles: true }));
  }

  each(".picker", tidy);
  // Before any form that listens reads the fields.
  for (const type of ["input", "change"]) {
    document.addEventListener(type, ({ target }) => target.matches(".picker input") && tidy(target.closest(".picker")), true);
  }

  on("click", "[data-picks]", (opener) => {
    const picker = opener.closest(".picker");
    const takesMany = "many" in picker.dataset;
    const chosen = new Set(fieldsOf(picker).map((field) => field.value).filter(Boolean));
    const [trail, list, uploads] = [make("nav", { className: "trail", ariaLabel: "Folders" }), make("ul"), make("div")];
    const input = make("input", { type: "file", multiple: takesMany, hidden: true });
    let folder = "";

    const choose = (path, isChosen) => {
      if (!takesMany) chosen.clear();
      chosen[isChosen ? "add" : "delete"](path);
    };
    const link = (text, path) => make("a", { href: "#", onclick: () => (open(path).then(focusList), false) }, text);
    const focusList = () => (list.querySelector("input") ?? trail.lastChild).focus();
    const row = ({ name, is_folder, size: bytes }) => {
      const path = within(folder, name);
      const box = make("input", { type: takesMany ? "checkbox" : "radio", name: "choice", id: `choice-${encodeURIComponent(name)}` });
      Object.assign(box, { checked: chosen.has(path), ariaLabel: name, onchange: () => choose(path, box.checked) });
      const label = is_folder ? link(`${name}/`, path) : make("label", { htmlFor: box.id }, name);
      return make("li", {}, box, label, make("small", {}, size(bytes)));
    };
    const open = async (path, after) => {
      try {
        const { items, next } = await (await ask(address("list", { path, limit: 200, ...(after && { after }) }))).json();
        const names = (folder = path).split("/").filter(Boolean);
        trail.replaceChildren(link("Files", ""), ...names.map((name, at) => link(name, names.slice(0, at + 1).join("/"))));
        if (after) list.lastChild.remove();
        else list.replaceChildren();
        list.append(...items.map(row));
        if (next) list.append(make("li", {}, button("Show more", () => open(path, next), "small")));
        if (!list.firstChild) list.append(make("li", { className: "faint" }, "Nothing is here yet. Upload a file."));
      } catch (error) {
        list.replaceChildren(make("li", { className: "notice bad", role: "alert" }, error.message));
      }
    };
    input.onchange = async () => {
      const into = folder;
      for (const name of await upload(uploads, into, takeFrom(input))) choose(within(into, name), true);
      await open(folder);
    };

    const accept = () => {
      setChoice(picker, [...chosen]);
      dialog.close();
    };
    const title = takesMany ? "Choose files or folders" : "Choose a file or folder";
    const buttons = [button("Choose", accept, "primary"), button("Close", () => dialog.close()), button("Upload…", () => input.click())];
    const dialog = make("dialog", { className: "chooser", ariaLabel: title, onclose: () => dialog.remove() });
    dialog.append(make("h2", {}, title), trail, list, uploads, input, make("div", { className: "actions" }, ...buttons));
    list.onkeydown = (event) => {
      if (event.key !== "Enter" || !event.target.matches("input")) return;
      event.preventDefault();
      if (!takesMany || !chosen.size) event.target.click();
      accept();
    };
    document.body.append(dialog);
    dialog.showModal();
    open("").then(focusList);
  });
}
