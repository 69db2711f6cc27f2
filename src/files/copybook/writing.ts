import { BadValue, show } from "../../values/bad-value.ts";
import type { Output, OutputFormat } from "../output/output-format.ts";
import { betweenControlRecords, type Row } from "../records/record-writer.ts";
import { loadCharset } from "./charset.ts";
import { Encoder } from "./encoder.ts";
import { blockSizeOf, checkOneLine, checkVariable, framingOf, inBlocks, padded } from "./framing.ts";
import { itemsIn } from "./layout.ts";
import type { CopybookWriterOptions } from "./options.ts";
import type { ControlPlan, Plan } from "./plan.ts";

export async function recordsFormat(plan: Plan, options: CopybookWriterOptions): Promise<OutputFormat<never, unknown>> {
  const { recordFormat = "fixed", recordLength, rdw, lineEnd, occurs, floats, littleEndian, overpunch } = options;
  const charset = await loadCharset(options.encoding);
  const framing = framingOf(options, plan.length, charset);
  const isDescribed = recordFormat === "variable" || recordFormat === "blocked";
  const framed = (record: Buffer): Buffer => {
    if (recordFormat !== "lines") return framing.wrap(isDescribed ? checkVariable(record) : record);
    checkOneLine(record, charset);
    return framing.wrap(padded(record, recordLength ?? record.length, charset));
  };

  const encoder = new Encoder(plan.body, plan, charset);
  const lastPrefix = plan.trailer && charset.encode(plan.trailer.prefix);
  const recordOf = (item: unknown): Buffer => {
    const record = encoder.encode(item);
    if (!lastPrefix?.equals(record.subarray(0, lastPrefix.length))) return framed(record);
    throw new BadValue(
      `The record starts with ${show(plan.trailer?.prefix ?? "")}, so it would be read as the trailer.`,
    );
  };
  const printControl = ({ areas, prefix }: ControlPlan, row: Row): Output => {
    const record = new Encoder(areas, plan, charset).encode(row);
    const start = charset.encode(prefix);
    // A field that reaches into the prefix must agree with it.
    if (start.some((byte, at) => record[at] !== byte && record[at] !== charset.space))
      throw new BadValue("Its values do not start with its prefix.");
    start.copy(record);
    return framed(record);
  };

  const places = itemsIn(plan.body).map(({ offset, storage, entry }) => [offset, storage, entry.occurs]);
  const body: OutputFormat<never, null> = {
    layout: [charset.name, recordFormat, plan.length, rdw, lineEnd, occurs, floats, littleEndian, overpunch, places],
    start: () => null,
    encode: (items) => ({ output: Buffer.concat(items.map(recordOf)), state: null }),
    end: () => "",
  };
  const format = { ...betweenControlRecords(body, plan.header, plan.trailer, printControl), isBinary: true };
  if (recordFormat !== "blocked") return format;
  // Blocks are made at the end, so that they do not depend on where chunks and restarts fell.
  const blockSize = blockSizeOf(options, plan.length);
  const blocked: typeof format = {
    ...format,
    // This format gives nothing but buffers.
    convert: (spool, state, scope) =>
      inBlocks((format.convert?.(spool, state, scope) ?? spool) as AsyncIterable<Buffer>, blockSize),
  };
  return blocked;
}
