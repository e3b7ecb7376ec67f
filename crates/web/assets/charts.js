// Tells the `data-tip` of the part of a chart that the pointer or the arrow keys are on.
{
  const tip = make("div", { id: "tip", role: "status" });
  let pointed = null;

  const point = (mark) => {
    pointed?.classList.remove("pointed");
    pointed = mark;
    if (!mark) return tip.remove();
    mark.classList.add("pointed");
    tip.textContent = mark.dataset.tip;
    document.body.append(tip);
    const box = mark.getBoundingClientRect();
    const left = box.right + tip.offsetWidth + 16 < innerWidth ? box.right + 8 : box.left - tip.offsetWidth - 8;
    tip.style.left = `${Math.max(4, left)}px`;
    tip.style.top = `${Math.max(4, Math.min(box.top, innerHeight - tip.offsetHeight - 4))}px`;
  };

  on("pointerover", "html", (_, event) => point(event.target.closest("[data-tip]")));
  on("focusin", "html", (_, event) => point(event.target.closest("[data-tip]")));
  document.addEventListener("scroll", () => point(null), true);
  document.addEventListener("refreshed", () => point(pointed?.isConnected && pointed.dataset.tip ? pointed : null));

  on("keydown", ".plot", (plot, event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const marks = [...plot.querySelectorAll("[data-tip]")];
    if (step) point(marks.at(marks.includes(pointed) ? (marks.indexOf(pointed) + step) % marks.length : -1));
    if (event.key === "Escape") point(null);
  });
}
