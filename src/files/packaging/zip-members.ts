import type yauzl from "yauzl";
import { BatchError, messageOf } from "../../errors/errors.ts";
import { matcherOf } from "../../stores/globs.ts";
import { inNameOrder } from "../../stores/store-of.ts";
import { listTitles } from "../fields/bindings.ts";
import type { Bytes } from "../input/bytes.ts";
import { unreadableFile } from "../input/input-errors.ts";
import { openZip } from "../input/open-zip.ts";
import { blocksOfEntry } from "./zip-entries.ts";

/** A file in a zip. */
export interface Member {
  readonly name: string;
  /** What errors and rejects call it, such as `in.zip!/orders.csv`. */
  readonly path: string;
  readonly size: number;
  /** Its bytes from the start, each time. It fails at their end if they are damaged. */
  readonly blocks: () => AsyncIterable<Buffer>;
}

/** Each one's entry is kept in memory. */
const MAX_MEMBERS = 100_000;

/** The members that `pattern` names, in the order of their names. As for files, a name that exists is no glob. */
export async function membersOf(
  bytes: Bytes,
  path: string,
  pattern: string,
): Promise<{ members: Member[]; others: string[] }> {
  const { zip, entries } = await directoryOf(bytes, path);
  const names = entries.map(({ fileName }) => fileName);
  const matches = names.includes(pattern) ? (name: string) => name === pattern : matcherOf(pattern);
  const members = new Map<string, Member>();
  for (const entry of entries.filter(({ fileName }) => matches(fileName))) {
    const name = entry.fileName;
    if (members.has(name)) {
      throw unreadableFile(
        path,
        `it has two members named ${name}, and either may be meant. Ask for it to be made anew.`,
      );
    }
    members.set(name, memberOf(zip, entry, `${path}!/${name}`));
  }
  const others = entries
    .filter(({ fileName }) => !members.has(fileName))
    .map((each) => `${each.uncompressedSize}/${each.crc32}`);
  if (members.size > 0) return { members: inNameOrder([...members.values()], ({ name }) => name), others };
  const has = names.length > 0 ? `It has ${listTitles(names)}.` : "It is empty.";
  throw unreadableFile(path, `nothing in it matches \`member: ${JSON.stringify(pattern)}\`. ${has}`);
}

async function directoryOf(bytes: Bytes, path: string): Promise<{ zip: yauzl.ZipFile; entries: yauzl.Entry[] }> {
  try {
    const zip = await openZip(bytes);
    if (zip.entryCount > MAX_MEMBERS)
      throw unreadableFile(path, `it has more than the limit of ${MAX_MEMBERS} members.`);
    const entries = [];
    for await (const entry of zip.eachEntry()) if (!entry.fileName.endsWith("/")) entries.push(entry);
    return { zip, entries };
  } catch (cause) {
    if (cause instanceof BatchError) throw cause;
    const advice = "If it is cut short or damaged, fetch it again. A split archive must be joined first.";
    throw unreadableFile(path, `it cannot be opened as a zip file (${messageOf(cause)}). ${advice}`, { cause });
  }
}

function memberOf(zip: yauzl.ZipFile, entry: yauzl.Entry, path: string): Member {
  if (entry.isEncrypted()) {
    throw unreadableFile(path, "it has a zip password, which is not supported. Ask for PGP in its place.");
  }
  if (!entry.canDecodeFileData()) {
    throw unreadableFile(path, `it is compressed by method ${entry.compressionMethod}. Ask for deflate in its place.`);
  }
  return {
    name: entry.fileName,
    path,
    size: entry.uncompressedSize,
    async *blocks() {
      try {
        yield* blocksOfEntry(zip, entry, 256 * 1024);
      } catch (cause) {
        throw unreadableFile(path, `it is damaged (${messageOf(cause)}). Fetch the zip file again.`, { cause });
      }
    },
  };
}
