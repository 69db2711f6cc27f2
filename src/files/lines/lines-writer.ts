import { JobDefinitionError, ValidationError } from "../../errors/errors.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { badValue } from "../../values/bad-value.ts";
import { checkChoice } from "../../values/option-checks.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter, type TextWriterOptions } from "../output/file-writer.ts";

export interface LinesWriterOptions extends TextWriterOptions {
  /** Text for above each file's first line, and for below its last. Either may have several lines. */
  readonly header?: string | undefined;
  readonly footer?: string | undefined;
  /** The default is a line feed. */
  readonly lineEnd?: "\n" | "\r\n" | undefined;
}

/** Writes each string as one line. One that holds a line end is an error, since it would pass for several items. */
export function linesWriter(path: string, options: LinesWriterOptions = {}): ItemWriter<string> {
  checkOptionNames("lines", options);
  checkChoice(options.lineEnd, "lineEnd", ["\n", "\r\n"]);
  const { lineEnd = "\n" } = options;
  const linesOf = (option: "header" | "footer"): string => {
    const text = options[option];
    if (text === undefined) return "";
    if (typeof text !== "string") throw new JobDefinitionError(`linesWriter's \`${option}\` must be a string.`);
    return text.replace(/\r?\n/g, lineEnd) + lineEnd;
  };
  const [opening, closing] = [linesOf("header"), linesOf("footer")];
  return fileWriter<string, { readonly begun: boolean }>(path, options, "lines", () => ({
    layout: lineEnd,
    start: () => ({ begun: false }),
    encode(items, { begun }) {
      items.forEach(checkLine);
      return { output: (begun ? "" : opening) + items.join(lineEnd) + lineEnd, state: { begun: true } };
    },
    end: ({ begun }) => (begun ? "" : opening) + closing,
  }));
}

function checkLine(item: unknown): void {
  if (typeof item !== "string")
    throw new ValidationError(`A line is written from a string, and this item is of type ${typeof item}.`);
  if (/[\r\n]/.test(item)) throw badValue(item, "holds a line end, and an item is one line");
}
