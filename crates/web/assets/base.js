// What the other scripts use, and the frame of the page. Text from the server is never made into markup here.
"use strict";

/** Listens for an event on all that matches the selector, now or later. */
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

/** Calls `start` once for each element that matches, when the page has loaded and whenever it has changed. */
function each(selector, start) {
  const started = new WeakSet();
  const look = () => {
    for (const element of document.querySelectorAll(selector)) {
      if (!started.has(element)) {
        started.add(element);
        start(element);
      }
    }
  };
  document.addEventListener("DOMContentLoaded", look);
  document.addEventListener("refreshed", look);
}

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const proof = () => ({ "dandori-proof": document.querySelector("main").dataset.proof ?? "" });

/** The sentence in an answer that is no success. */
function problemIn(text) {
  try {
    return JSON.parse(text).error;
  } catch {
    return parse(text).getElementById("problem")?.textContent ?? "The server gave an answer that cannot be read. Try again.";
  }
}

/** As `fetch`, but whatever is no success is thrown, with a sentence and any `status`. */
async function ask(address, options = {}) {
  const response = await fetch(address, { ...options, headers: proof() }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Try again in a moment.");
  });
  if (response.ok) return response;
  throw Object.assign(new Error(problemIn(await response.text())), { status: response.status });
}

/** Shows a sentence at the foot of the window, for a while. */
function tell(text) {
  document.getElementById("news")?.append(make("p", {}, text));
  document.dispatchEvent(new Event("refreshed"));
}

{
  const root = document.documentElement;
  const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);
  document.cookie = `dandori-zone=${zone}; Path=/; Max-Age=31536000; SameSite=Lax`;
  root.dataset.theme = localStorage.theme ?? "";

  each("#news p", (news) => setTimeout(() => news.remove(), 4000 + 50 * news.textContent.length));

  on("click", "#theme", () => {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = usual === "dark" ? "light" : "dark";
    localStorage.theme = root.dataset.theme = root.dataset.theme === other ? "" : other;
  });

  on("click", "#menu", (button) => (button.ariaExpanded = button.ariaExpanded !== "true"));

  on("click", "[data-copies]", async (button) => {
    const text = button.previousElementSibling;
    getSelection().selectAllChildren(text);
    // Only a secure page has a clipboard. Elsewhere the text is left selected.
    if (navigator.clipboard) await navigator.clipboard.writeText(text.textContent).then(() => tell("Copied."));
  });

  on("keydown", "body", (_, event) => {
    const search = document.querySelector("[type=search]");
    if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
      event.preventDefault();
      search.focus();
    }
  });
}
