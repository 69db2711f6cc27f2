import { BadValue } from "../../values/bad-value.ts";

const ENTITIES: Readonly<Record<string, string>> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;" };

/** The characters that XML 1.0 has no way to hold. */
const FORBIDDEN = /[^\t\n\r\x20-\uFFFD]/;

const NOT_PLAIN = /[^\x20\x21\x23-\x25\x27-\x3B\x3D\x3F-\uFFFD]/;

/** Text as it must stand between tags. */
export function escapeText(text: string): string {
  return NOT_PLAIN.test(text) ? escape(text, /[&<>\r]/g) : text;
}

/** Text as it must stand between an attribute's double quotes, where a parser turns tabs and line ends into spaces. */
export function escapeAttribute(text: string): string {
  return NOT_PLAIN.test(text) ? escape(text, /[&<>"\t\n\r]/g) : text;
}

function escape(text: string, special: RegExp): string {
  const forbidden = FORBIDDEN.exec(text)?.[0];
  if (forbidden) throw new BadValue(`XML cannot hold the character U+${hexOf(forbidden)}. Take it out in a processor.`);
  return text.replace(special, (character) => ENTITIES[character] ?? `&#${character.charCodeAt(0)};`);
}

export function hexOf(character: string): string {
  return character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");
}
