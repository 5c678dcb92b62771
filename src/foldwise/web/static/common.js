// The cookie holds the token from now on, so keep it out of the history and of copied links.
if (new URLSearchParams(location.search).has("token")) history.replaceState(null, "", location.pathname);

// Fetch, and throw an Error with a sentence for the user unless the server agrees.
export async function ask(url, options) {
  let response;
  try {
    response = await fetch(url, options);
  } catch {
    throw new Error("Foldwise does not answer. Start it again, and open the address that it prints.");
  }
  if (response.ok) return response;
  const fault = { detail: "Foldwise met a fault of its own. The terminal that runs it says more." };
  const { detail, column } = await response.json().catch(() => fault);
  throw Object.assign(new Error(detail), { column, status: response.status });
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}
