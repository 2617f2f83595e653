// Calls to the server. A session has two halves: a cookie that no script can read, and a proof
// that only this origin can. Browsers send cookies to every port of a host, so one would not do.

const PROOF = "ringfort-proof";
const PATIENCE_MS = 30000;

export class Failure extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasSession = () => localStorage.getItem(PROOF) !== null;

async function call(method, path, body) {
  const proof = localStorage.getItem(PROOF);
  const response = await fetch(path, {
    method,
    headers: { "Content-Type": "application/json", "X-Ringfort-Proof": proof ?? "none" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Failure(0, "the server does not answer");
  });
  const answer = await response.json().catch(() => null);
  if (response.status === 401 && proof !== null && proof === localStorage.getItem(PROOF)) {
    localStorage.removeItem(PROOF);
    dispatchEvent(new Event("sessionended"));
  }
  if (!response.ok || !answer) {
    throw new Failure(response.status, answer?.message ?? `the server answered ${response.status}`);
  }
  return answer;
}

// Leaves out what is empty.
export function queryOf(values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return query && `?${query}`;
}

export const get = (path, values = {}) => call("GET", path + queryOf(values));
export const post = (path, body = {}) => call("POST", path, body);

export async function signIn(token) {
  localStorage.removeItem(PROOF);
  localStorage.setItem(PROOF, (await post("/console/session", { token })).proof);
}

export async function signOut() {
  await call("DELETE", "/console/session");
  localStorage.removeItem(PROOF);
}
