import type { TextInput } from "../lines/text-input.ts";

/** The most text that the pattern sees at once, which bounds the stack that it needs. */
const REACH = 64 * 1024;

/**
 * Finds how far the lines from `input.at` are each a row, much faster than splitting them. A line is one if each of its
 * quotes opens a value, or doubles a quote, and is closed in that line. Any other is left to the parser.
 */
export function singleLinesFinder(input: TextInput, separator: string, quote: string): (stop: number) => number {
  if (quote === "") return (stop) => stop;
  const [mark, end] = [anyOf([quote]), anyOf([input.newline])];
  const text = `[^${mark}${end}]*`;
  const opening = `(?<![^${anyOf(separator.split(""))}${mark}${end}])${mark}`;
  const lines = new RegExp(`(?:${text}(?:${opening}${text}${mark}${text})*${end})*`, "y");
  return (stop) => {
    const next = input.text.slice(input.at, Math.min(stop, input.at + REACH));
    if (!next.includes(quote)) return input.at + next.lastIndexOf(input.newline) + 1;
    lines.lastIndex = 0;
    lines.test(next);
    return input.at + lines.lastIndex;
  };
}

/** The characters as they may stand anywhere in a pattern. */
export function anyOf(characters: readonly string[]): string {
  return characters.map((character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`).join("");
}
