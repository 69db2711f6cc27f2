import { hideSecrets } from "./secrets.ts";

/** The password of a URL, even with an unescaped slash or space in it. Digits alone after the colon are a port. */
const BEFORE_HOST = /(:\/\/[^\s:/[]*:)(?:[^\s/]*|(?!\d+\b)[^@"\n]*)@/g;
const IN_QUERY = /([?&](?:ssl)?password=)[^\s&"']*/gi;
const AS_SETTING = /(=[^\s;=]*[\s;]+password=)(?:'[^']*'|[^\s;"']*)/gi;

/** Hides the password of every URL or connection string in `text`, whether it stands before the host or is named. */
export function hidePasswords(text: string): string {
  return text.replace(BEFORE_HOST, "$1***@").replace(IN_QUERY, "$1***").replace(AS_SETTING, "$1***");
}

/** `text` as it may be shown or stored: without passwords, and without the secrets that this process has read. */
export function redact(text: string): string {
  return hidePasswords(hideSecrets(text));
}
