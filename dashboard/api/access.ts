import { decode, replace } from "../browser/route.ts";
import { store } from "../browser/store.ts";

// Two dashboards under one origin may have different tokens.
const KEY = `batchwright.token:${location.pathname}`;

/** It is kept until the tab is closed. */
export const token = store(sessionStorage.getItem(KEY));
token.subscribe((value) => (value === null ? sessionStorage.removeItem(KEY) : sessionStorage.setItem(KEY, value)));

/** Whether the server has refused the token, or its absence. */
export const isLockedOut = store(false);

/** What a header can carry. */
export const TOKEN_PATTERN = /^[ -~]+$/;

export function signIn(value: string): void {
  token.set(value);
  isLockedOut.set(false);
}

export function signOut(): void {
  token.set(null);
  location.reload();
}

/** Takes the token from an address that ends in `#token=…`, and leaves none in the address bar to be shared. */
function takeTokenFromAddress(): void {
  const given = /^#token=(.*)/.exec(location.hash)?.[1];
  if (given === undefined) return;
  if (TOKEN_PATTERN.test(decode(given))) signIn(decode(given));
  replace("#/");
}

takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);
