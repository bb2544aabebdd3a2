// Shows each new token until it is dismissed, on every page of this tab, and says when it stops working.
import { guarding } from "./aim.js";
import { readerOf, recall, remember, take } from "./memory.js";
import { dismissButton } from "./status.js";

const notice = document.getElementById("notice");
const cards = () => [...notice.querySelectorAll("[data-token]")];

const save = () => remember("tokens", { me: readerOf(document), cards: cards().map((card) => card.outerHTML) });

export const forgetTokens = () => take("tokens");

function makeDismissible(card) {
  const dismiss = () => {
    guarding(() => card.remove());
    save();
  };
  card.querySelector(".dismiss")?.remove();
  card.append(dismissButton(`Dismiss the token of ${card.dataset.owner}`, dismiss));
}

export function showToken(card) {
  guarding(() => {
    for (const old of cards()) if (old.dataset.owner === card.dataset.owner) old.remove();
    notice.append(card);
    makeDismissible(card);
    card.scrollIntoView({ block: "center" });
  });
  save();
}

async function markDead() {
  const shown = cards().filter((card) => card.querySelector(".copy"));
  if (!shown.length) return;
  const query = new URLSearchParams(shown.map((card) => ["id", card.dataset.token]));
  // The page's own refresh reports a lost connection or session, and the next one asks again.
  const reply = await fetch(`${document.body.dataset.tokens}?${query}`, { redirect: "error" }).catch(() => null);
  if (!reply?.ok) return;
  const working = await reply.json();
  for (const card of shown.filter((each) => !working.includes(each.dataset.token))) {
    guarding(() => {
      const words = `The token of ${card.dataset.owner} no longer works: it was replaced, or its owner was disabled.`;
      card.replaceChildren(Object.assign(document.createElement("p"), { textContent: words }));
      makeDismissible(card);
    });
    save();
  }
}

const saved = recall("tokens");
if (saved && saved.me === readerOf(document)) {
  notice.innerHTML = saved.cards.join("");
  cards().forEach(makeDismissible);
} else {
  forgetTokens();
}
document.addEventListener("refreshed", markDead);
