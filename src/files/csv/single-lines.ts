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
  const restOfLine = new RegExp(`(?:${opening}${text}${mark}${text})+${end}`, "y");
  return (stop) => {
    const next = input.text.slice(input.at, Math.min(stop, input.at + REACH));
    let at = next.indexOf(quote);
    for (; at >= 0; at = next.indexOf(quote, restOfLine.lastIndex)) {
      restOfLine.lastIndex = at;
      if (!restOfLine.test(next)) break;
    }
    return input.at + next.lastIndexOf(input.newline, at < 0 ? next.length : at) + 1;
  };
}

/** The characters as they may stand anywhere in a pattern. */
export function anyOf(characters: readonly string[]): string {
  return characters.map((character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`).join("");
}
