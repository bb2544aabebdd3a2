// What a tab carries from one page to the next. It is gone when the tab closes or its user signs out.

// Another Taskward may live under another path of the same host.
const keyOf = (name) => `taskward ${document.body.dataset.root} ${name}`;

// Each workspace has its own names, so its `admin` is not another's.
export const readerOf = ({ body: { dataset } }) => (dataset.workspace ? `${dataset.me} of ${dataset.workspace}` : dataset.me);

export function remember(name, value) {
  sessionStorage.setItem(keyOf(name), JSON.stringify(value));
}

export const recall = (name) => JSON.parse(sessionStorage.getItem(keyOf(name)));

export function take(name) {
  const value = recall(name);
  sessionStorage.removeItem(keyOf(name));
  return value;
}
