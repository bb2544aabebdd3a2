// Keeps the page current: it hears of changes, fetches the page again, and says when it can't.
import { guarding } from "./aim.js";
import { CONTROL, heldForms, isTypedIn, noteWhatWasSeen, warnIfStale } from "./holds.js";
import { morph } from "./morph.js";
import { localize } from "./times.js";

const SILENCE_MS = 7000;
const RETRY_MS = 1000;
// Ages and live notes change without an event, so the page also refreshes on a timer.
const REFRESH_MS = 5000;
// After a refresh, the page waits this many times as long as that took, within these bounds.
const PACE = 4;
const SHORTEST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 15000;

export const parse = (html) => new DOMParser().parseFromString(html, "text/html");
export const asksToSignIn = (reply) => reply.redirected && new URL(reply.url).pathname.endsWith("/sign-in");

const banner = document.getElementById("offline");
const LOST = banner.textContent;
let signedOut = false;

function showOffline(offline) {
  if (signedOut) return;
  if (banner.textContent !== LOST) banner.textContent = LOST;
  banner.hidden = !offline;
}

// Goes to the sign-in page, unless that would lose typed text or a token that is shown only once.
function showSignedOut(address) {
  if (signedOut) return;
  signedOut = true;
  const wouldLose = heldForms().some(isTypedIn) || document.querySelector("[data-token]");
  if (!wouldLose) return location.assign(address + location.hash);
  const link = Object.assign(document.createElement("a"), { href: address, target: "_blank" });
  link.append("Sign in again");
  banner.replaceChildren("You are signed out, so this page may be out of date. ", link);
  banner.hidden = false;
}

// Another tab has signed in to another workspace. This one must not take its pages, nor its forms' secret.
const isElsewhere = ({ body: { dataset } }) => dataset.me && dataset.workspace !== document.body.dataset.workspace;

function wayBack() {
  const { root, workspace = "default" } = document.body.dataset;
  const query = new URLSearchParams(location.search);
  query.set("workspace", workspace);
  return `${root}sign-in?${new URLSearchParams({ next: `/${location.pathname.slice(root.length)}?${query}` })}`;
}

// Where each box has been scrolled to. A box forgets that when it is moved.
const scrolled = new Map();
document.addEventListener(
  "scroll",
  ({ target }) => target instanceof Element && scrolled.set(target, null),
  true,
);

function keepingPlaces(change) {
  const isOnScreen = (box) => box.bottom > 0 && box.top < innerHeight;
  const form = heldForms().find((each) => isOnScreen(each.getBoundingClientRect()));
  const top = form?.getBoundingClientRect().top;
  for (const box of scrolled.keys()) {
    if (box.isConnected) scrolled.set(box, [box.scrollLeft, box.scrollTop]);
    else scrolled.delete(box);
  }
  change();
  for (const [box, place] of scrolled) if (!box.scrollLeft && !box.scrollTop) box.scrollTo(...place);
  const shift = form?.isConnected ? form.getBoundingClientRect().top - top : 0;
  if (shift) scrollBy(0, shift);
}

function show(page) {
  document.title = page.title;
  document.body.dataset.me = page.body.dataset.me;
  localize(page);
  noteWhatWasSeen();
  guarding(() =>
    keepingPlaces(() => {
      for (const part of ["body > header", "main"]) morph(document.querySelector(part), page.querySelector(part));
      document.querySelectorAll(CONTROL).forEach(warnIfStale);
      document.dispatchEvent(new Event("refreshed"));
    }),
  );
}

let refreshing = null;
let wanted = false;
let refreshedAt = performance.now();
let pause = 0;
let paced = null;

// Resolves once the page shows all that was committed before the call.
export function refresh() {
  if (!document.body.dataset.live) return Promise.resolve();
  wanted = true;
  return (refreshing ??= catchUp());
}

async function catchUp() {
  let started;
  try {
    while (wanted) {
      wanted = false;
      started = performance.now();
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
      if (asksToSignIn(reply)) return showSignedOut(reply.url);
      const page = parse(await reply.text());
      if (isElsewhere(page)) return showSignedOut(wayBack());
      signedOut = false;
      showOffline(reply.status >= 500);
      if (reply.ok) show(page);
    }
  } catch {
    showOffline(true);
  } finally {
    refreshing = null;
    refreshedAt = performance.now();
    pause = Math.min(Math.max(PACE * (refreshedAt - started), SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
  }
}

// Refreshes as soon as the pause after the last refresh is over.
function refreshInTurn() {
  paced ??= (async () => {
    await refreshing;
    await new Promise((resolve) => setTimeout(resolve, refreshedAt + pause - performance.now()));
    paced = null;
    refresh();
  })();
}

let stream = null;
let timer = null;

export function follow() {
  document.addEventListener("visibilitychange", follow);
  stream?.close();
  const later = (action, delay) => {
    clearTimeout(timer);
    timer = setTimeout(action, delay);
  };
  // A browser has only six connections to a server, so a hidden tab polls instead of streaming.
  if (document.hidden || signedOut) {
    if (!document.hidden) refresh();
    return later(() => refresh().then(follow), 3 * REFRESH_MS);
  }
  const lost = () => {
    stream.close();
    showOffline(true);
    later(() => refresh().then(follow), RETRY_MS);
  };
  stream = new EventSource(document.body.dataset.live);
  stream.onerror = lost;
  stream.onmessage = ({ data }) => {
    later(lost, SILENCE_MS);
    if (data === "changed" || performance.now() - refreshedAt > REFRESH_MS) refreshInTurn();
  };
  later(lost, SILENCE_MS);
}
