import { hideSecret } from "../../definition/parameter-texts.ts";
import { printable } from "./format.ts";

/** A command that a POSIX shell reads back as `args`, except that passwords are shown as `***`. */
export function commandLine(args: readonly string[]): string {
  const program = process.env.npm_command === undefined ? "batchwright" : "npx batchwright";
  return [program, ...args.map((argument) => quote(hideSecret(argument)))].join(" ");
}

function quote(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (printable(word) === word) return `'${word.replaceAll("'", "'\\''")}'`;
  return `$'${printable(word.replace(/['\\]/g, "\\$&"))}'`;
}
