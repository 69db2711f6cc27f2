import { hideCredentials } from "../../src/secrets/credentials.ts";

// The address and the browser's storage outlast the page, so nothing that looks like a credential goes into them.

/** A URL whose password is still being typed. */
const UNFINISHED_URL = /:\/\/[^\s:/]*:(?!\d*(?:[/?#\s]|$))/;

export function holdsCredential(text: string): boolean {
  const tight = text.replace(/\s*([=:])\s*/g, "$1");
  return UNFINISHED_URL.test(text) || hideCredentials(text) !== text || hideCredentials(tight) !== tight;
}

/** A `name=value` with stars for its credentials, which is also how the repository has it. */
export function asStored(name: string, value: string): string {
  return holdsCredential(`${name}=x`) ? `${name}=***` : `${name}=${hideCredentials(value)}`;
}
