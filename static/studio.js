// What HTML and htmx cannot do alone.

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
  for (const card of document.querySelectorAll(".injection")) {
    const list = `tool-names-${card.querySelector("[name$='].target']").value}`;
    const tool = card.querySelector("[name$='].tool']");
    if (tool.getAttribute("list") !== list) tool.setAttribute("list", list);
  }
}

// Each trigger, fault or rule has its own copy of an input that they share. All get what is typed.
document.addEventListener("input", ({ target }) => {
  if (!target.name || !target.closest("fieldset[data-decider]")) return;
  for (const twin of target.form.querySelectorAll(`[name=${CSS.escape(target.name)}]`)) {
    const isOffered = !twin.options || [...twin.options].some(({ value }) => value === target.value);
    if (twin === target || !isOffered) continue;
    if (twin.type === "checkbox") twin.checked = target.checked;
    else twin.value = target.value;
  }
});

document.addEventListener("input", showInputsInUse);
window.addEventListener("pageshow", showInputsInUse);

const trouble = document.getElementById("offline");

function showTrouble(reason) {
  trouble.hidden = !reason;
  trouble.firstElementChild.textContent = reason;
}

function reasonIn(contentType, body) {
  return (contentType?.startsWith("text/plain") && body) || "The studio did not answer.";
}

// Signing in again, in any tab, changes the token that every form needs.
async function renewToken() {
  const reply = await fetch(trouble.dataset.tokenUrl).catch(() => null);
  const body = await reply?.text();
  showTrouble(reply?.ok ? "" : reasonIn(reply?.headers.get("Content-Type"), body));
  if (!reply?.ok) return false;
  for (const input of document.getElementsByName("csrfmiddlewaretoken")) input.value = body;
  return true;
}

window.addEventListener("focus", () => trouble.hidden || renewToken());

// A form is sent once, and one with unsaved work asks before it is left.
let isSending = false;
let hasUnsavedWork = false;
window.addEventListener("pageshow", () => {
  isSending = false;
  for (const form of document.forms) form.ariaBusy = null;
  hasUnsavedWork = Boolean(document.querySelector("form[data-keep=typed]"));
  // A reload must not post again, and so make a second key or invitation.
  if (document.querySelector("[data-shown-once]")) history.replaceState(null, "", location.href);
});
document.addEventListener("input", (event) => {
  hasUnsavedWork ||= Boolean(event.target.closest("form[data-keep]"));
});
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post" || event.defaultPrevented) return;
  if (isSending) return event.preventDefault();
  isSending = true;
  if (!hasUnsavedWork || form.ariaBusy) return;
  // Sending it while signed out, or to a studio that is down, would lose the work.
  event.preventDefault();
  form.ariaBusy = true;
  const mayBeSent = await renewToken();
  isSending = false;
  if (mayBeSent) form.requestSubmit(event.submitter?.form ? event.submitter : null);
  if (!isSending) form.ariaBusy = null;
});
window.addEventListener("beforeunload", (event) => {
  if (hasUnsavedWork && !isSending) event.preventDefault();
});

// While the server rearranges a form, anything typed or clicked in it would be undone.
document.addEventListener("htmx:confirm", (event) => {
  if (!event.target.matches("button")) return;
  if (event.detail.triggeringEvent.detail > 1) event.preventDefault();
  else event.target.form.inert = hasUnsavedWork = true;
});
for (const name of ["htmx:beforeSwap", "htmx:afterRequest"]) {
  document.addEventListener(name, (event) => {
    const sender = event.detail.requestConfig.elt;
    if (sender.matches("button") && sender.form) sender.form.inert = false;
    if (name === "htmx:afterRequest") {
      const { successful, xhr } = event.detail;
      showTrouble(successful ? "" : reasonIn(xhr.getResponseHeader("Content-Type"), xhr.responseText));
    }
  });
}
