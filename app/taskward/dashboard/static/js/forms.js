// Sends a control's form without leaving the page, and says what came of it.
import { guarding, rest } from "./aim.js";
import { CONTROL, acceptChange, inUse, isTypedIn, noteTyping, release, seenAtFirst } from "./holds.js";
import { asksToSignIn, parse, refresh } from "./live.js";
import { readerOf } from "./memory.js";
import { mention, sayDone, sayDoneOnNextPage } from "./status.js";
import { forgetTokens, showToken } from "./tokens.js";

// A second Enter this soon after the reply belongs to the first.
const REPEAT_MS = 1000;

const answeredAt = new WeakMap();

function labelOf(field) {
  const group = ["checkbox", "radio"].includes(field.type) && field.closest("fieldset")?.querySelector("legend");
  const label = field.labels?.[0];
  return (group || label?.querySelector("span") || label)?.textContent.trim() ?? field.ariaLabel;
}

// The refusal's words, with each field called by the label that this form gives it.
function explain(form, refusal) {
  for (const name of refusal.querySelectorAll("[data-field]")) {
    const field = [...form.elements].find((each) => each.name === name.dataset.field && labelOf(each));
    if (!field) continue;
    name.textContent = `“${labelOf(field)}”`;
    field.ariaInvalid = "true";
  }
  form.querySelector("[aria-invalid]")?.focus();
  return refusal.textContent;
}

function showFault(form, words) {
  const alert = form.querySelector("[role=alert]");
  if (alert) guarding(() => (alert.textContent = words));
  else if (words) mention(words);
}

async function post(form, body) {
  const reply = await fetch(form.getAttribute("action"), { method: "POST", body });
  const page = parse(await reply.text());
  // A sign-in in another tab changes the CSRF token, and the refusal's page has the new one.
  const csrf = reply.status === 403 && page.querySelector("input[name=csrf]")?.value;
  if (!csrf || csrf === body.get("csrf")) return [reply, page];
  const me = readerOf(page);
  if (me !== readerOf(document) && !form.hasAttribute("data-signs-out")) {
    page.getElementById("refusal").textContent = `Another tab has signed you in as ${me}. Nothing was done.`;
    return [reply, page];
  }
  body.set("csrf", csrf);
  return post(form, body);
}

async function refused(form, reply, page) {
  const refusal = page.getElementById("refusal");
  const words = refusal ? explain(form, refusal) : `The server could not do this (error ${reply.status}).`;
  // The page first shows how things stand now. Only then does another try apply to that.
  await refresh();
  if (refusal?.dataset.code === "state_mismatch") guarding(() => acceptChange(form));
  showFault(form, words);
}

async function succeeded(form, page, done) {
  guarding(() => {
    form.reset();
    release(form);
    form.closest("details[data-step]")?.removeAttribute("open");
  });
  sayDone(done);
  const token = page.querySelector("#secret > [data-token]");
  if (token) showToken(token);
  await refresh();
  // If its subject asks something new at once, that is a fresh question, and no change to an unanswered one.
  guarding(() => acceptChange(form));
  if (document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
}

// Resolves to whether the browser is leaving this page.
async function send(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  if (body.has("seen")) body.set("seen", seenAtFirst(form));
  const done = submitter?.dataset.done ?? form.dataset.done ?? "Done.";
  const [reply, page] = await post(form, body);
  if (form.hasAttribute("data-signs-out") && reply.ok) {
    forgetTokens();
    location.assign(reply.url);
    return true;
  }
  if (asksToSignIn(reply)) {
    showFault(form, "You are signed out. Sign in again to see where this stands.");
    await refresh();
  } else if (!reply.ok && !reply.redirected) {
    // A redirect means that it was done, whatever became of the page that it led to.
    await refused(form, reply, page);
  } else if (form.hasAttribute("data-leaves") && reply.redirected && reply.url !== location.href.split("#")[0]) {
    sayDoneOnNextPage(done);
    location.assign(reply.url);
    return true;
  } else {
    await succeeded(form, page, done);
  }
  return false;
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (!form.matches(CONTROL)) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  if (performance.now() - answeredAt.get(form) < REPEAT_MS) return mention("That was sent a moment ago.");
  form.ariaBusy = "true";
  inUse.add(form);
  sayDone("");
  showFault(form, "");
  for (const field of form.querySelectorAll("[aria-invalid]")) field.ariaInvalid = null;
  try {
    if (await send(form, submitter)) return;
  } catch {
    showFault(form, "The server did not answer. This may or may not have been done.");
  }
  form.ariaBusy = null;
  answeredAt.set(form, performance.now());
  form.querySelectorAll("button:not([type=button])").forEach(rest);
});

document.addEventListener("input", ({ target: { form } }) => {
  if (!form || form.ariaBusy) return;
  answeredAt.delete(form);
  noteTyping(form);
  if (isTypedIn(form) || !form.hasAttribute("data-gone")) return;
  inUse.delete(form);
  refresh();
});

// A step that was kept open after its subject had gone leaves when it is closed.
document.addEventListener(
  "toggle",
  ({ target }) => {
    const form = !target.open && target.querySelector(":scope > form[data-gone]");
    if (!form) return;
    form.reset();
    release(form);
    refresh();
  },
  true,
);

// A refused form with nothing typed in it keeps its message until its user turns to something else.
for (const type of ["click", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    for (const form of inUse) if (!form.ariaBusy && !form.contains(target)) inUse.delete(form);
  });
}

// A page that was left by a form, and is brought back from the browser's cache, still has that form busy.
addEventListener("pageshow", ({ persisted }) => persisted && inUse.size && location.reload());
