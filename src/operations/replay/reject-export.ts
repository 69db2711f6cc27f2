import { mkdir, open, rm, writeFile } from "node:fs/promises";
import { join, resolve, sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { textOf, type Reject } from "../../domain/reject.ts";
import { needsSpellingLine, spellingLine } from "../../files/csv/spelling-line.ts";
import { linesAbove } from "../../files/input/reread.ts";
import { loadEncoding, UTF_8 } from "../../files/text-encoding.ts";
import { readable } from "../../repository/rows.ts";
import { closeAfter } from "../../runtime/awaitable.ts";
import { revealAll } from "../../secrets/references.ts";

export interface RejectExport {
  readonly file: string;
  readonly format: "raw" | "jsonl" | "messages";
  readonly encoding: string;
  readonly exported: number;
  /** The exported records that may have lost a character: the repository keeps a NUL as U+FFFD. */
  readonly damaged: number;
  /** The records of which nothing was kept that could be exported. */
  readonly missing: number;
  /** The items that release 0.1.0 kept as the writer was given them, and not as they were read. */
  readonly processed: number;
}

const BLOCK_LENGTH = 64 * 1024;
const NO_REJECTS = "There are no rejects to export.";

/** The name of the step that partitions share, by each partition's own step name. */
type SharedSteps = ReadonlyMap<string, string>;

/** Writes rejects to a new file that their step's reader can read, or as JSON Lines if they have no raw text. */
export async function exportRejects(
  rejects: () => AsyncIterable<Reject>,
  shared: SharedSteps,
  path: string,
): Promise<RejectExport> {
  const file = resolve(path);
  if (path.endsWith("/") || path.endsWith(sep)) return exportMessages(rejects(), file);
  const { first, lastId, above } = await survey(rejects(), shared);
  const { name: encoding, encode } = await loadEncoding(first.encoding || UTF_8);
  const counts = { exported: 0, damaged: 0, missing: 0, processed: 0 };

  async function* blocks(): AsyncGenerator<Buffer> {
    const bom = encoding.startsWith("utf-16") ? "\uFEFF" : "";
    let block = bom + above.map((line) => `${line}\n`).join("");
    for await (const reject of rejects()) {
      // A job that is still running may have added rejects of another layout since the survey.
      if (reject.id > lastId) break;
      if (isEmpty(reject)) {
        counts.missing++;
        continue;
      }
      counts.exported++;
      if (reject.spelling?.hex) {
        // The records of a group have a line each.
        yield Buffer.from(recordOf(reject).replace(/\s/g, ""), "hex");
        continue;
      }
      const base64 = reject.spelling?.message?.base64;
      if (base64 && typeof reject.replay?.corrected !== "string") {
        yield Buffer.concat([encode(block), Buffer.from(base64, "base64")]);
        block = "\n";
        continue;
      }
      const record = recordOf(reject);
      if (reject.raw === null && reject.spelling === null && reject.phase === "write") counts.processed++;
      if (!reject.spelling?.message && record.includes("\uFFFD")) counts.damaged++;
      block += `${encoding.startsWith("utf-") ? record : record.replaceAll("\uFFFD", "?")}\n`;
      if (block.length < BLOCK_LENGTH) continue;
      yield encode(block);
      block = "";
    }
    yield encode(block);
  }

  await writeNewFile(file, blocks());
  return { file, format: isJson(first) ? "jsonl" : "raw", encoding, ...counts };
}

/** A line cannot hold every body, nor any header, so each message gets a file for its body and one for the rest. */
async function exportMessages(rejects: AsyncIterable<Reject>, directory: string): Promise<RejectExport> {
  let exported = 0;
  await mkdir(directory).catch((error: NodeJS.ErrnoException) => refuse(directory, error));
  try {
    for await (const { id, step, raw, spelling } of rejects) {
      if (!spelling?.message) {
        throw new BatchError(
          "INVALID_USAGE",
          `Only messages can be exported to a directory, and "${step}" has other rejects. Name a file.`,
        );
      }
      const { base64, ...rest } = spelling.message;
      await writeFile(
        join(directory, `${id}.body`),
        base64 === undefined ? (raw ?? "") : Buffer.from(base64, "base64"),
      );
      await writeFile(join(directory, `${id}.json`), `${JSON.stringify(rest)}\n`);
      exported++;
    }
    if (exported === 0) throw new BatchError("INVALID_USAGE", NO_REJECTS);
  } catch (error) {
    await rm(directory, { recursive: true });
    throw error;
  }
  return { file: directory, format: "messages", encoding: UTF_8, exported, damaged: 0, missing: 0, processed: 0 };
}

/** Whether its source has no text of its own. */
function isJson({ raw, spelling }: Reject): boolean {
  return raw === null || spelling?.json === true;
}

/** A message or an element of an array may be JSON of several lines, and JSON Lines has one for each. */
export function recordOf(reject: Reject): string {
  const { id, header, spelling } = reject;
  const raw = textOf(reject) ?? "";
  if (spelling?.json) return revealAll(raw, `Reject ${id}`);
  return header === null && (spelling === null || spelling.message) && raw.includes("\n") && isOneValue(raw)
    ? raw.replace(/\s*\n\s*/g, " ")
    : raw;
}

function isOneValue(text: string): boolean {
  return readable(false, () => typeof JSON.parse(text) === "object");
}

function isEmpty({ raw, item }: Reject): boolean {
  return raw === null && item === null;
}

interface Survey {
  /** Its layout is that of all. */
  readonly first: Reject;
  readonly lastId: number;
  /** The lines that must stand above the records. */
  readonly above: readonly string[];
}

/** Refuses rejects that cannot share a file. */
export async function survey(rejects: AsyncIterable<Reject>, shared: SharedSteps): Promise<Survey> {
  let first: Reject | undefined;
  let lastId = 0;
  /** The first reject that cannot do without its spelling. */
  let spelled: Reject | undefined;
  const bySpelling = new Map<string, Reject>();
  for await (const reject of rejects) {
    lastId = reject.id;
    if (isEmpty(reject)) continue;
    first ??= reject;
    if (!haveOneLayout(first, reject, shared)) throw mixedLayouts(first, reject);
    const { spelling, header, raw } = reject;
    if (spelling && needsSpellingLine(spelling, header ?? "", raw ?? "")) spelled ??= reject;
    bySpelling.set(JSON.stringify(columnsOf(reject)), reject);
  }
  if (!first) throw new BatchError("INVALID_USAGE", NO_REJECTS);
  if (!spelled?.spelling) return { first, lastId, above: linesAbove(first.header, undefined) };
  const { spelling } = spelled;
  const other = [...bySpelling.values()].find((each) => !isDeepStrictEqual(columnsOf(each), columnsOf(spelled)));
  if (other) throw mixedLayouts(spelled, other);
  return { first, lastId, above: linesAbove(first.header, spellingLine(spelling)) };
}

function columnsOf({ spelling }: Reject): unknown {
  return spelling?.columns ?? {};
}

/** Without a header, nothing shows that two steps read the same kind of record. */
function haveOneLayout(a: Reject, b: Reject, shared: SharedSteps): boolean {
  const isOneStep = (shared.get(a.step) ?? a.step) === (shared.get(b.step) ?? b.step);
  if (!isOneStep && a.header === null) return false;
  if (a.spelling?.separator && b.spelling?.separator && a.spelling.separator !== b.spelling.separator) return false;
  return a.header === b.header && a.encoding === b.encoding && isJson(a) === isJson(b);
}

function mixedLayouts(a: Reject, b: Reject): Error {
  const by = a.step !== b.step ? "step" : a.source !== b.source ? "source" : undefined;
  if (by === undefined)
    return new BatchError("INVALID_USAGE", "These rejects differ in layout and fit no one file. Use --json.");
  return new BatchError(
    "INVALID_USAGE",
    `The rejects of "${a[by]}" and "${b[by]}" differ in layout. Choose one ${by} with --${by}.`,
  );
}

async function writeNewFile(path: string, blocks: AsyncIterable<Buffer>): Promise<void> {
  const handle = await open(path, "wx").catch((error: NodeJS.ErrnoException) => refuse(path, error));
  await closeAfter(handle, () => writeFile(handle, blocks)).catch(async (error: unknown) => {
    await rm(path);
    throw error;
  });
}

function refuse(path: string, error: NodeJS.ErrnoException): never {
  const why = error.code === "EEXIST" ? "it is already there, and may hold your corrections" : messageOf(error);
  throw new BatchError("INVALID_USAGE", `Cannot export to ${path}: ${why}.`);
}
