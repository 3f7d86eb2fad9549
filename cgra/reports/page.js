"use strict";

const kernels = [...document.querySelectorAll(".kernel")];
const choice = document.getElementById("kernel");
const slot = document.getElementById("slot");
const details = document.getElementById("details");
let tile = null;
let kept = false; // a click keeps the tile while the pointer moves on

const kernel = () => kernels[choice.selectedIndex];

function showKernel() {
  for (const each of kernels) each.hidden = each !== kernel();
  slot.max = kernel().querySelectorAll("[data-slot]").length - 1;
  showSlot();
}

function showSlot() {
  document.getElementById("slot-number").value = `${slot.value} of 0..${slot.max}`;
  for (const layer of kernel().querySelectorAll("[data-slot]")) {
    layer.classList.toggle("shown", layer.dataset.slot === slot.value);
  }
  showTile();
}

function showTile() {
  if (tile === null) return;
  const template = kernel().querySelector(`template[data-for="${tile}"]`);
  details.replaceChildren(template?.content.cloneNode(true) ?? "Unused in this configuration.");
  for (const line of details.querySelectorAll("pre span")) {
    line.classList.toggle("current", line.textContent.split(" ")[0] === slot.value);
  }
}

// Fade every route but that of one word, in all slots.
function follow(word) {
  for (const part of document.querySelectorAll(".followed")) part.classList.remove("followed");
  kernel().classList.toggle("following", word !== undefined);
  for (const part of kernel().querySelectorAll(`[data-word="${word}"]`)) {
    part.classList.add("followed");
  }
}

function pointAt(target) {
  follow(target.closest("[data-word]")?.dataset.word);
  tile = target.dataset.tile ?? tile;
  showTile();
}

const main = document.querySelector("main");
main.addEventListener("mouseover", ({ target }) => kept || pointAt(target));
main.addEventListener("click", ({ target }) => {
  const isPart = target.closest("[data-tile], [data-word]") !== null;
  kept = isPart && !(kept && target.dataset.tile === tile);
  pointAt(target);
});
document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step === undefined || event.altKey || event.target.matches("input, select")) return;
  const slots = Number(slot.max) + 1;
  slot.value = (Number(slot.value) + step + slots) % slots;
  showSlot();
});
choice.addEventListener("change", showKernel);
slot.addEventListener("input", showSlot);
showKernel();
