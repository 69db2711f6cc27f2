import type { UserStatement } from "../driver.ts";
import { controlOf, remembering, splitScript } from "../script.ts";

/** Comments, strings and quoted names. A comment that starts with `!` or `M!` is code to the server, and is not one. */
const QUOTED =
  /#[^\n]*|--(?=\s|$)[^\n]*|\/\*(?!M?!)[^]*?\*\/|'[^'\\]*(?:\\[^][^'\\]*)*'|"[^"\\]*(?:\\[^][^"\\]*)*"|`[^`]*`/g;

/** The text at its own length, with blanks for its comments and zeros for its strings and quoted names. */
function mask(text: string): string {
  return text.replace(QUOTED, (token) => (/^['"`]/.test(token) ? "0" : " ").repeat(token.length));
}

/** What the server reads as code, in lower case and with single spaces. */
export function codeOf(text: string): string {
  return mask(text)
    .replace(/\/\*M?!\d*|\*\//g, " ")
    .replace(/\s+/g, " ")
    .trim()
    .toLowerCase();
}

/** The text around each `?` that stands outside strings and comments. */
export const splitAtPlaceholders = remembering((text): string[] => {
  let start = 0;
  return mask(text)
    .split("?")
    .map(({ length }) => text.slice(start, (start += length + 1) - 1));
});

const COMPOUND = /^\s*(begin\s+not\s+atomic|(create|alter)\b[^(]*\b(trigger|procedure|function|event))\b/i;
const BLOCK_WORD = /(?<![.@])\b(?:end(?:\s+(?:if|loop|while|repeat|for|case))?|begin|case)\b/gi;

function isInsideBlock(code: string): boolean {
  if (!COMPOUND.test(code)) return false;
  const words = code.match(BLOCK_WORD) ?? [];
  const count = (pattern: RegExp): number => words.filter((word) => pattern.test(word)).length;
  return count(/^(begin|case)$/i) > count(/^end(\s+case)?$/i);
}

export const parseScript = remembering((script): UserStatement[] => {
  return splitScript(script, mask, isInsideBlock).map((text) => {
    const code = codeOf(text);
    return { text, control: controlOf(code, false), altersSession: altersSession(code), refusal: refusalOf(code) };
  });
});

/** A variable, a temporary table, a prepared statement and a named lock each outlast a commit and a rollback. */
export function altersSession(code: string): boolean {
  return /^(set (?!statement )|use |prepare |handler |create (or replace )?temporary )|(?<!@)@(?!@)|\bget_lock\b/.test(
    code,
  );
}

const SESSION_CHANGE =
  /^(use|xa)\b|^set (?:(?:session|local) )?(names|charset|character set|transaction)\b|^set (?:.*?[ ,.])?(?:@@)?(sql_mode|time_zone|autocommit|completion_type|character_set_\w+|(?:tx|transaction)_(?:isolation|read_only)) ?:?=/;

/** Why user code may not run a statement, if it would undo a setting on which exact values and commits depend. */
function refusalOf(code: string): string | undefined {
  const [, statement, option, variable] = SESSION_CHANGE.exec(code) ?? [];
  const what = statement ?? (option ?? variable)?.replace(/^/, "set ");
  if (what === undefined) return undefined;
  return (
    `${what.toUpperCase()} is not allowed here: Batchwright keeps the session in its own transaction and database, ` +
    "in strict mode, UTC and utf8mb4. Name another database's tables in full, and use CONVERT_TZ for another zone."
  );
}
