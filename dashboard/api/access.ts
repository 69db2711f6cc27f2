import { decode, replace } from "../browser/route.ts";
import { store } from "../browser/store.ts";

/** Two dashboards under one origin share the tab's storage, and may have different tokens and jobs. */
export function storageKey(name: string): string {
  return `batchwright:${location.pathname}#${name}`;
}

const KEY = storageKey("token");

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

/** Forgets the token, and all that was typed with it. */
export function signOut(): void {
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(storageKey(""))) sessionStorage.removeItem(key);
  location.reload();
}

/** Takes the token from an address that ends in `#token=…`, and leaves none in the address bar to be shared. */
function takeTokenFromAddress(): void {
  const [, page, given] = /^(.*?)(?:[#?&]|%23)token=(.*)/.exec(location.hash) ?? [];
  if (given === undefined) return;
  if (TOKEN_PATTERN.test(decode(given))) signIn(decode(given));
  replace(page || "#/");
}

takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);
