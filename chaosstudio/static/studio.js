// What HTML and htmx cannot do alone: copying, confirming, and showing only the inputs in use.

async function copy(button) {
  // The clipboard API exists only on HTTPS and on localhost.
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(button.dataset.copy);
  } else {
    const area = Object.assign(document.createElement("textarea"), { value: button.dataset.copy });
    button.after(area);
    area.select();
    document.execCommand("copy");
    area.remove();
    button.focus();
  }
  button.dataset.label ??= button.textContent;
  button.textContent = document.getElementById("announcer").textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.label), 1500);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.copy) copy(button);
  if (button?.dataset.confirm && !confirm(button.dataset.confirm)) event.preventDefault();
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(event.target)) menu.open = false;
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector(".menu[open]")?.removeAttribute("open");
});

function showInputsInUse() {
  for (const group of document.querySelectorAll("[data-decider]")) {
    const name = CSS.escape(group.dataset.decider);
    const decider = group.parentElement.querySelector(`[name=${name}]`);
    group.hidden = group.disabled = !group.dataset.values.split(",").includes(decider.value);
  }
}

document.addEventListener("input", showInputsInUse);
window.addEventListener("pageshow", showInputsInUse);
