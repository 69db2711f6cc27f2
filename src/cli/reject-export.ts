import { open, rm, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { messageOf } from "../errors/errors.ts";
import type { Reject } from "../domain/reject.ts";
import { withoutCommaNote } from "../files/csv/comma-note.ts";
import { loadEncoding, UTF_8 } from "../files/text-encoding.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import { UsageError } from "./exit-codes.ts";

export interface RejectExport {
  readonly file: string;
  readonly format: "raw" | "jsonl";
  readonly encoding: string;
  readonly exported: number;
  /** The exported records that may have lost a character: the repository keeps a NUL as U+FFFD. */
  readonly damaged: number;
  /** The records of which nothing was kept that could be exported. */
  readonly missing: number;
}

const BLOCK_LENGTH = 64 * 1024;

/** The name of the step that partitions share, by each partition's own step name. */
type SharedSteps = ReadonlyMap<string, string>;

/** Writes rejects to a new file that their step's reader can read, or as JSON Lines if they have no raw text. */
export async function exportRejects(
  rejects: () => AsyncIterable<Reject>,
  shared: SharedSteps,
  path: string,
): Promise<RejectExport> {
  const file = resolve(path);
  const { first, lastId } = await survey(rejects(), shared);
  const { name: encoding, encode } = await loadEncoding((first.raw !== null && first.encoding) || UTF_8);
  const counts = { exported: 0, damaged: 0, missing: 0 };

  async function* blocks(): AsyncGenerator<Buffer> {
    const bom = encoding.startsWith("utf-16") ? "\uFEFF" : "";
    let block = bom + (first.raw === null || first.header === null ? "" : `${first.header}\n`);
    for await (const reject of rejects()) {
      // A job that is still running may have added rejects of another layout since the survey.
      if (reject.id > lastId) break;
      if (isEmpty(reject)) {
        counts.missing++;
        continue;
      }
      const record = reject.raw ?? JSON.stringify(reject.item);
      counts.exported++;
      if (record.includes("\uFFFD")) counts.damaged++;
      block += `${encoding.startsWith("utf-") ? record : record.replaceAll("\uFFFD", "?")}\n`;
      if (block.length < BLOCK_LENGTH) continue;
      yield encode(block);
      block = "";
    }
    yield encode(block);
  }

  await writeNewFile(file, blocks());
  return { file, format: first.raw === null ? "jsonl" : "raw", encoding, ...counts };
}

function isEmpty({ raw, item }: Reject): boolean {
  return raw === null && item === null;
}

/** Refuses rejects that cannot share a file, and gives the first, whose layout is that of all. */
async function survey(rejects: AsyncIterable<Reject>, shared: SharedSteps): Promise<{ first: Reject; lastId: number }> {
  let first: Reject | undefined;
  let lastId = 0;
  for await (const reject of rejects) {
    lastId = reject.id;
    if (isEmpty(reject)) continue;
    first ??= reject;
    if (!haveOneLayout(first, reject, shared)) throw mixedLayouts(first, reject);
  }
  if (!first) throw new UsageError("There are no rejects to export.");
  return { first, lastId };
}

/** Without a header, nothing shows that two steps read the same kind of record. */
function haveOneLayout(a: Reject, b: Reject, shared: SharedSteps): boolean {
  const isOneStep = (shared.get(a.step) ?? a.step) === (shared.get(b.step) ?? b.step);
  if (!isOneStep && withoutCommaNote(a.header) === undefined) return false;
  return a.header === b.header && a.encoding === b.encoding && (a.raw === null) === (b.raw === null);
}

function mixedLayouts(a: Reject, b: Reject): Error {
  const by = a.step !== b.step ? "step" : a.source !== b.source ? "source" : undefined;
  if (by === undefined) return new UsageError("These rejects differ in layout and fit no one file. Use --json.");
  return new UsageError(`The rejects of "${a[by]}" and "${b[by]}" differ in layout. Choose one ${by} with --${by}.`);
}

async function writeNewFile(path: string, blocks: AsyncIterable<Buffer>): Promise<void> {
  const handle = await open(path, "wx").catch((error: NodeJS.ErrnoException) => {
    const why = error.code === "EEXIST" ? "it is already there, and may hold your corrections" : messageOf(error);
    throw new UsageError(`Cannot export to ${path}: ${why}.`);
  });
  await closeAfter(handle, () => writeFile(handle, blocks)).catch(async (error: unknown) => {
    await rm(path);
    throw error;
  });
}
