import { isSecretName } from "../../domain/job-parameters.ts";
import { redact } from "../../secrets/redact.ts";
import { printable } from "./format.ts";

/** A command that a POSIX shell reads back as `args`, except that passwords are shown as `***`. */
export function commandLine(args: readonly string[]): string {
  const program = process.env.npm_command === undefined ? "batchwright" : "npx batchwright";
  return [program, ...args.map((argument) => quote(hideSecret(argument)))].join(" ");
}

/** `argument` without the password of a URL, or the value of a `key=value` whose key names a secret, unless that is a `$VARIABLE`. */
export function hideSecret(argument: string): string {
  const name = /^([\w.-]+)=(?!\$[A-Z_][A-Z\d_]*$)./s.exec(argument)?.[1];
  return name !== undefined && isSecretName(name) ? `${name}=***` : redact(argument);
}

/** Whether `argument` was copied from {@link commandLine} with the stars still in the place of its secret. */
export function lacksSecret(argument: string): boolean {
  return argument.includes("***") && hideSecret(argument.replaceAll("***", "x")) === argument;
}

function quote(word: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word;
  if (printable(word) === word) return `'${word.replaceAll("'", "'\\''")}'`;
  return `$'${printable(word.replace(/['\\]/g, "\\$&"))}'`;
}
