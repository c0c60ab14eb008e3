"use strict";
// The lines of the corrections file come ready made, so users' text is never handled here.
const cards = [...document.querySelectorAll(".card")];
const saveButton = document.getElementById("save");
let current = 0;
let hasUnsavedChoices = false;

const choiceIn = (card) => card.querySelector(":checked");

function showProgress() {
  const decided = cards.filter(choiceIn).length;
  document.getElementById("progress").textContent = `${decided} of ${cards.length} decided`;
}

function noteChoice() {
  hasUnsavedChoices = true;
  showProgress();
}

function moveTo(index) {
  current = Math.max(0, Math.min(index, cards.length - 1));
  cards[current]?.focus({ preventScroll: true });
  cards[current]?.scrollIntoView({ block: "nearest" });
}

function choose(kind) {
  const input = cards[current]?.querySelector(kind);
  if (!input) return;
  input.checked = true;
  noteChoice();
  moveTo(current + 1);
}

function clearChoice() {
  for (const input of cards[current]?.querySelectorAll("input") ?? []) input.checked = false;
  noteChoice();
}

function save() {
  // An image gets one line. Dropping outranks relabelling, and a later label an earlier one.
  const chosen = new Map();
  for (const input of document.querySelectorAll(".remedy:checked")) {
    const remedy = JSON.parse(input.dataset.remedy);
    if (!chosen.get(remedy.image)?.drops) chosen.set(remedy.image, remedy);
  }
  const lines = [...chosen.values()].map((remedy) => remedy.line);
  const text = JSON.parse(saveButton.dataset.header) + lines.join("");
  const byteOrderMark = /[^\x00-\x7f]/.test(text) ? "\ufeff" : "";
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([byteOrderMark, text], { type: "text/csv" }));
  link.download = "corrections.csv";
  link.click();
  hasUnsavedChoices = false;
}

const next = () => moveTo(current + 1);
const previous = () => moveTo(current - 1);
const KEYS = {
  a: () => choose(".accept"),
  r: () => choose(".reject"),
  d: () => choose(".other"),
  u: clearChoice,
  j: next,
  arrowright: next,
  k: previous,
  arrowleft: previous,
  s: save,
};

document.addEventListener("keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
cards.forEach((card, index) => card.addEventListener("focusin", () => (current = index)));
for (const link of document.querySelectorAll("#toolbar a")) {
  // Else a key would decide on a card that is out of sight.
  link.addEventListener("click", (event) => {
    const first = document.querySelector(`${link.hash} .card`);
    if (!first) return;
    event.preventDefault();
    moveTo(cards.indexOf(first));
    document.querySelector(link.hash).scrollIntoView();
  });
}
for (const button of document.querySelectorAll(".accept-rest")) {
  button.addEventListener("click", () => {
    for (const card of button.closest("section").querySelectorAll(".flagged")) {
      if (!choiceIn(card)) card.querySelector(".accept").checked = true;
    }
    noteChoice();
  });
}
document.addEventListener("change", noteChoice);
saveButton.addEventListener("click", save);
window.addEventListener("beforeunload", (event) => hasUnsavedChoices && event.preventDefault());
showProgress();
// Inside a notebook, the keys belong to the notebook until a card is clicked.
if (location.href !== "about:srcdoc") cards[0]?.focus({ preventScroll: true });
