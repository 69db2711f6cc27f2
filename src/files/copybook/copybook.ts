import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { ItemReader } from "../../item/item-reader.ts";
import type { ItemWriter } from "../../item/item-writer.ts";
import { checkChoice } from "../../values/option-checks.ts";
import { fileReader, type InputPath } from "../input/file-reader.ts";
import type { LineFormat } from "../lines/line-format.ts";
import { checkOptionNames } from "../option-names.ts";
import { fileWriter } from "../output/file-writer.ts";
import { whyIndivisible } from "../records/record-layout.ts";
import type { CopybookItem, CopybookReaderOptions, CopybookWriterOptions } from "./options.ts";
import { planOf, withSensitiveViews, type Plan } from "./plan.ts";
import type { RecordsState } from "./reading.ts";

/** What control totals are given. Unless the items' type is stated, the compiler cannot know which keys they have. */
// oxlint-disable-next-line typescript/no-explicit-any
type Totalled<Item> = string extends keyof Item ? any : Item;

/** Reads the records that a COBOL copybook describes. `batchwright copybook FILE` prints the type of its items. */
export function copybookReader<Schema extends StandardSchemaV1>(
  path: InputPath,
  options: CopybookReaderOptions<Totalled<CopybookItem>> & { readonly schema: Schema },
): ItemReader<StandardSchemaV1.InferOutput<Schema>>;
export function copybookReader<Item = CopybookItem>(
  path: InputPath,
  options: CopybookReaderOptions<Totalled<NoInfer<Item>>>,
): NoInfer<ItemReader<Item>>;
export function copybookReader(path: InputPath, options: CopybookReaderOptions): ItemReader<unknown> {
  checkOptionNames("copybook", options ?? null);
  const plan = planOf(options);
  const format: LineFormat<unknown, RecordsState> = {
    kind: `copybook, ${options.recordFormat ?? "fixed"} of ${plan.length} bytes`,
    indivisible: whyIndivisible(options, "Copy its items to another file in an earlier step, and split that."),
    open: openWith(plan),
    alone: () => ({ format: { open: openWith({ ...plan, header: undefined, trailer: undefined }) } }),
  };
  const masking = { ...options, fields: withSensitiveViews(plan) };
  return fileReader(path, masking, format);
}

function openWith(plan: Plan): LineFormat<unknown, RecordsState>["open"] {
  return async (file, state, scope) => (await import("./reading.ts")).openRecords(plan, file, state, scope);
}

/** Writes the records that a COBOL copybook describes. A value that does not fit is an error, and is never cut. */
export function copybookWriter<Item = CopybookItem>(
  path: string,
  options: CopybookWriterOptions<Totalled<NoInfer<Item>>>,
): ItemWriter<Item>;
export function copybookWriter(path: string, options: CopybookWriterOptions): ItemWriter<never> {
  checkOptionNames("copybook", options ?? null);
  checkChoice(options.lineEnd, "lineEnd", ["\n", "\r\n"]);
  const plan = planOf(options);
  return fileWriter(path, options, "copybook", async () => (await import("./writing.ts")).recordsFormat(plan, options));
}
