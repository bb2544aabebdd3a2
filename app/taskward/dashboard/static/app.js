// Keeps the page current, and sends its forms, without ever losing what someone is typing.
"use strict";

const SILENCE_MS = 7000;
const RETRY_MS = 1000;
// Ages and live notes change with no event.
const REFRESH_MS = 5000;

const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const edited = new WeakSet();
const holdsEdits = (node) =>
  node instanceof Element && [node, ...node.querySelectorAll("form")].some((form) => edited.has(form));

// An edited form stays as it is, with what its page showed: if that has changed, the server says so.
function morph(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (edited.has(old) || old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const kind = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""} ${node.getAttribute?.("action") ?? ""}`;
  const unused = new Map();
  for (const child of old.childNodes) {
    if (!unused.has(kind(child))) unused.set(kind(child), []);
    unused.get(kind(child)).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unused.get(kind(child))?.shift();
    if (match) morph(match, child);
    return match ?? child;
  });
  const kept = new Set([...unused.values()].flat().filter((child) => holdsEdits(child) || child.remove()));
  kept.forEach((child) => child.classList.add("outdated"));
  // Moving a node would take the focus from it, so one that has the focus stays, and the rest go around it.
  let place = old.firstChild;
  for (const child of wanted) {
    while (kept.has(place)) place = place.nextSibling;
    if (child === place || (child.parentNode === old && child.contains(document.activeElement))) {
      place = child.nextSibling;
    } else {
      old.insertBefore(child, place);
    }
  }
}

function showOffline(offline) {
  document.getElementById("offline").hidden = !offline;
}

let refreshing = false;
let wanted = false;
let refreshedAt = Date.now();

async function refresh() {
  wanted = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (wanted) {
      wanted = false;
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
      if (reply.redirected) return location.assign(reply.url);
      showOffline(reply.status >= 500);
      if (!reply.ok) continue;
      const page = parse(await reply.text());
      document.title = page.title;
      for (const part of ["nav", "main"]) morph(document.querySelector(part), page.querySelector(part));
    }
  } catch {
    showOffline(true);
  } finally {
    refreshing = false;
    refreshedAt = Date.now();
  }
}

let stream = null;
let timer = null;

function follow() {
  stream?.close();
  clearTimeout(timer);
  const later = (action, delay) => {
    clearTimeout(timer);
    timer = setTimeout(action, delay);
  };
  // A browser has only six connections to a server, so a hidden tab holds none, and looks now and then.
  if (document.hidden) return later(() => refresh().then(follow), 3 * REFRESH_MS);
  const lost = () => {
    stream.close();
    showOffline(true);
    later(() => refresh().then(follow), RETRY_MS);
  };
  stream = new EventSource("/live");
  stream.onerror = lost;
  stream.onmessage = ({ data }) => {
    later(lost, SILENCE_MS);
    if (data === "changed" || Date.now() - refreshedAt > REFRESH_MS) refresh();
  };
  later(lost, SILENCE_MS);
}

async function submit(event) {
  const form = event.target;
  const action = form.getAttribute("action");
  if (!action?.startsWith("/do/")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const alert = form.querySelector("[role=alert]");
  const body = new URLSearchParams(new FormData(form, event.submitter));
  form.ariaBusy = "true";
  edited.add(form);
  alert.textContent = "";
  try {
    const reply = await fetch(action, { method: "POST", body });
    const page = parse(await reply.text());
    if (!reply.ok) {
      const why = page.getElementById("refusal")?.textContent ?? `The server answered ${reply.status}.`;
      alert.textContent = why;
      // Now that they have been told what changed, sending it again means it.
      const now = page.getElementById("refusal")?.dataset.standing;
      if (now && form.elements.seen) form.elements.seen.value = now;
      return;
    }
    if (reply.redirected && reply.url !== location.href.split("#")[0] && form.hasAttribute("data-leaves")) {
      return location.assign(reply.url);
    }
    document.getElementById("notice").replaceChildren(...(page.getElementById("secret")?.childNodes ?? []));
    form.reset();
    edited.delete(form);
    form.closest("details")?.removeAttribute("open");
    await refresh();
    if (document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
  } catch {
    alert.textContent = "The server did not answer. This may or may not have been done.";
  } finally {
    form.ariaBusy = null;
  }
}

if (document.body.hasAttribute("data-live")) {
  document.addEventListener("input", ({ target }) => target.form && edited.add(target.form));
  document.addEventListener("submit", submit);
  document.addEventListener("visibilitychange", follow);
  follow();
}
