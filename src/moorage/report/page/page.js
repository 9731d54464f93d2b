"use strict";
const box = document.getElementById("filter");
const map = document.getElementById("map");
const entries = Array.from(document.querySelectorAll("[data-entry]"), (element) => {
  const group = element.closest("[data-group]");
  const node = element.classList.contains("node");
  // Every node has a line for cpu, so only its name, state and marks tell it from the others.
  const parts = node ? Array.from(element.querySelectorAll("h4, p")) : [element];
  const words = [element.dataset.words, group?.dataset.words, element.classList.contains("changed") ? "changed" : ""];
  return { element, group, node, text: [...parts.map((part) => part.textContent), ...words].join(" ").toLowerCase() };
});
const groups = new Set(entries.map((entry) => entry.group).filter(Boolean));

function filter() {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  const kept = entries.filter((entry) => words.every((word) => entry.text.includes(word)));
  const shown = new Set(kept.flatMap((entry) => [entry.element, entry.group]));
  for (const element of [...entries.map((entry) => entry.element), ...groups]) {
    if (element.hidden === shown.has(element)) element.hidden = !shown.has(element);
  }
  map?.classList.toggle("dense", kept.filter((entry) => entry.node).length > map.dataset.mostCards);
  const count = `${kept.length.toLocaleString("en")} of ${entries.length.toLocaleString("en")} shown`;
  document.getElementById("matches").value = words.length ? count : "";
}

box.addEventListener("input", filter);
box.parentElement.hidden = !entries.length;

// A square's card opens towards the middle of the window, so that it is never cut off.
for (const type of ["pointerover", "focusin"]) {
  map?.addEventListener(type, (event) => {
    const node = event.target.closest(".dense .node");
    if (!node) return;
    const { left, top } = node.getBoundingClientRect();
    node.classList.toggle("leftwards", left > innerWidth / 2);
    node.classList.toggle("upwards", top > innerHeight / 2);
  });
}
