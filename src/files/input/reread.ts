import type { StepScope } from "../../domain/scope.ts";
import { ParseError, type Origin } from "../../errors/errors.ts";
import type { Batch, RejectedRecord } from "../../item/item-reader.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import { namesMany } from "../../stores/inputs.ts";
import { spellingLine } from "../csv/spelling-line.ts";
import { maskingSensitive } from "../fields/sensitive.ts";
import { loadEncoding } from "../text-encoding.ts";
import { validateBatch, type FileSource, type RecordAlone } from "./file-reader.ts";
import { InputFile } from "./input-file.ts";

/** Parses a rejected record as the only one of a file in memory, with the reader's own format, fields and schema. */
export async function rereadRecord(
  { path, options, format }: FileSource,
  record: RejectedRecord,
  scope: StepScope,
): Promise<Batch<unknown>> {
  if (Reflect.get(options, "headerRecord") && (options.member || (await namesMany(path, scope)))) {
    throw new ParseError("The step has kept the header record of its last file only. Load this record from a file.");
  }
  const alone: RecordAlone<unknown> = (await format.alone?.(record)) ?? { format };
  const content = alone.content ?? contentOf(record);
  const bytes = typeof content === "string" ? (await loadEncoding(record.encoding)).encode(content) : content;
  const read = async (into: Uint8Array, at: number): Promise<number> => bytes.copy(into, 0, at);
  const masking = maskingSensitive(
    { ...format, open: (file, _, given) => alone.format.open(file, alone.state, given) },
    options,
  );

  // The name is not the source's, whose ending may say that it is compressed.
  return closeAfter(await InputFile.over("The record", { size: bytes.length, read }), async (file) =>
    closeAfter(await masking.open(file, undefined, scope), async (open) => {
      const records: unknown[] = [];
      const origins: (Origin | undefined)[] = [];
      for (let batch; (batch = await open.read(BATCH_SIZE));) {
        for (const [at, each] of batch.records.entries()) {
          records.push(each);
          origins.push(batch.origin?.(at));
        }
      }
      const all = { records, origin: (at: number) => origins[at] };
      return options.schema ? validateBatch(all, options.schema) : all;
    }),
  );
}

const BATCH_SIZE = 16;

/** The record below its header, and below a line that says what the other rows of its file showed. */
function contentOf({ raw, header, spelling }: RejectedRecord): string | Buffer {
  if (spelling?.hex) {
    const digits = raw.replace(/\s/g, "");
    if (/^([\da-f]{2})*$/i.test(digits)) return Buffer.from(digits, "hex");
    throw new ParseError("The record is bytes, and must be written in pairs of hexadecimal digits.");
  }
  return [...linesAbove(header, spelling?.separator === undefined ? undefined : spellingLine(spelling)), raw, ""].join(
    "\n",
  );
}

/** The lines of a header, with a line of spellings after the empty ones that stand for those which the reader skips. */
export function linesAbove(header: string | null | undefined, spelling: string | undefined): string[] {
  const lines = header?.split("\n") ?? [];
  const skipped = lines.findIndex((line) => line !== "");
  return spelling === undefined ? lines : lines.toSpliced(skipped < 0 ? lines.length : skipped, 0, spelling);
}
