import type { StandardSchemaV1 } from "@standard-schema/spec";
import { JobDefinitionError } from "../../errors/errors.ts";
import type { ItemReader } from "../../item/item-reader.ts";
import { badValue } from "../../values/bad-value.ts";
import { checkCount } from "../../values/option-checks.ts";
import { field, type Fields, type Spelling, type TextFieldOptions } from "../fields/field.ts";
import { bindByPosition, itemBuilder } from "../fields/bindings.ts";
import { fixedWidthSyntax } from "../fixed-width/fixed-width.ts";
import { fileReader, type FileReaderOptions, type InputPath } from "../input/file-reader.ts";
import { NEEDS_MORE, NO_RECORD, SINGLE_LINES } from "../lines/line-format.ts";
import type { TextInput } from "../lines/text-input.ts";
import { checkOptionNames } from "../option-names.ts";
import { numberDoubtOf, type NumberDoubt } from "../records/number-doubt.ts";
import { recordFormat, type RecordOptions } from "../records/record-format.ts";
import type { LineClassifier, NextRecord, ReadItem, ReadRecord } from "../records/record-layout.ts";

export interface RegexReaderOptions<Record = never>
  extends FileReaderOptions, RecordOptions<Record>, Spelling, TextFieldOptions {
  /** Has a named group for each value. A record that it does not match is unreadable. */
  readonly pattern: RegExp;
  /** The groups to read, with their types. Without it, every group is read as text. */
  readonly fields?: Fields | undefined;
  /** For records of several lines: matches the first line of each. `pattern` sees the lines joined by line feeds. */
  readonly recordStart?: RegExp | undefined;
  /** For records of several lines: how many each has, blank ones aside. */
  readonly linesPerRecord?: number | undefined;
}

/** Reads lines, or runs of lines, through a regular expression. Header and trailer records are of fixed width. */
export function regexReader<
  F extends Fields | undefined = undefined,
  Schema extends StandardSchemaV1 | undefined = undefined,
>(
  path: InputPath,
  options: { readonly fields?: F; readonly schema?: Schema } & Omit<
    RegexReaderOptions<NoInfer<ReadRecord<F, undefined>>>,
    "fields" | "schema"
  >,
): ItemReader<ReadItem<F, undefined, undefined, Schema>>;
export function regexReader(path: InputPath, options?: RegexReaderOptions): ItemReader<unknown> {
  checkOptionNames("regex", options);
  if (!(options?.pattern instanceof RegExp))
    throw new JobDefinitionError("regexReader needs `pattern`, a regular expression such as /(?<name>.+)/.");
  checkCount(options.linesPerRecord, "linesPerRecord");
  if (options.recordStart && options.linesPerRecord)
    throw new JobDefinitionError("regexReader takes `recordStart` or `linesPerRecord`, not both.");
  // A global or sticky pattern would carry its place from one record to the next.
  const pattern = new RegExp(options.pattern.source, options.pattern.flags.replace(/[gy]/g, ""));
  const groups = Object.keys(new RegExp(`|${pattern.source}`, pattern.flags).exec("")?.groups ?? {});
  const fields = options.fields ?? Object.fromEntries(groups.map((name) => [name, field.text()]));
  const names = Object.keys(fields);
  const absent = names.length === 0 ? "name" : names.find((name) => !groups.includes(name));
  if (absent !== undefined)
    throw new JobDefinitionError(`regexReader's \`pattern\` needs a named group, as in (?<${absent}>…).`);

  const cellsOf = (text: string): string[] | undefined => {
    const found = pattern.exec(text)?.groups;
    return found && names.map((name) => found[name] ?? "");
  };
  const parser = (input: TextInput, classifier: LineClassifier, doubt: NumberDoubt): NextRecord => {
    const build = itemBuilder(bindByPosition(fields), { ...options, ...doubt });
    return () => {
      const text = takeRecord(input, options, classifier);
      if (typeof text !== "string") return text;
      const cells = cellsOf(text);
      if (!cells) throw badValue(text, `does not match ${pattern}`);
      return build(cells);
    };
  };
  const isSingle = !options.recordStart && (options.linesPerRecord ?? 1) === 1;
  const format = recordFormat<NumberDoubt>("regex", options, async (input) => ({
    syntax: await fixedWidthSyntax(input, { ...options, unit: "characters" }),
    async open(stored, classifier) {
      const doubt = stored ?? (await numberDoubtOf(input, fields, options, cellsOf));
      return { ...(isSingle && SINGLE_LINES), next: parser(input, classifier, doubt), state: () => doubt };
    },
  }));
  return fileReader(path, options, format);
}

function takeRecord(
  input: TextInput,
  { recordStart, linesPerRecord = recordStart ? Infinity : 1 }: RegexReaderOptions,
  classifier: LineClassifier,
): string | typeof NO_RECORD | typeof NEEDS_MORE {
  const { at, line } = input;
  const lines = [input.takeLine()];
  if (classifier.isFiller(lines[0] ?? "")) return NO_RECORD;
  while (lines.length < linesPerRecord) {
    if (input.at === input.text.length) {
      if (input.ended) break;
      input.rewind(at, line);
      return NEEDS_MORE;
    }
    const next = input.peekLine();
    if (classifier.isTrailer(next) || (recordStart && next.search(recordStart) >= 0)) break;
    input.takeLine();
    // A blank line inside a message is a part of it.
    if (!classifier.isFiller(next) || (recordStart && next.trim() === "")) lines.push(next);
  }
  input.checkRecordSize(input.at, at, line);
  const text = lines.slice(0, lines.findLastIndex((each) => each.trim() !== "") + 1).join("\n");
  if (recordStart || lines.length === linesPerRecord) return text;
  throw badValue(text, `has ${lines.length} of the ${linesPerRecord} lines of a record`);
}
