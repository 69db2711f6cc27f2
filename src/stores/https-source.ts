import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { open, rm, type FileHandle } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { get, type Agent } from "node:https";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { closeAfter, closeOnError } from "../runtime/awaitable.ts";
import type { HttpsOptions } from "./built-in.ts";
import type { FileEntry, FileSource, OpenFile } from "./file-store.ts";
import { RemoteFile } from "./remote/remote-file.ts";
import { Interruption, isBusy, type Attempt, type Transfers } from "./remote/transfers.ts";
import { notFound, replaced } from "./store-errors.ts";

const MOST_REDIRECTS = 10;

/**
 * Reads by ranges where the server gives them, and says which version each is of. Otherwise two replies might be of two
 * files, so the whole is fetched in one, into a temporary file.
 */
export class HttpsSource implements FileSource {
  readonly #options: HttpsOptions;
  readonly #transfers: Transfers;

  constructor(options: HttpsOptions, transfers: Transfers) {
    this.#options = options;
    this.#transfers = transfers;
  }

  async stat(path: string): Promise<FileEntry | undefined> {
    const probed = await this.#probe(path);
    if (!probed || probed.entry) return probed?.entry;
    const { size, version, modified } = await closeAfter(await this.#download(path), (file) => file);
    return { path, size, version, modified };
  }

  /** A server has no list of its files, so an address matches only itself. */
  async list(path: string): Promise<FileEntry[]> {
    const entry = await this.stat(path);
    return entry ? [entry] : [];
  }

  async open(path: string): Promise<OpenFile> {
    const probed = await this.#probe(path);
    if (!probed) throw notFound(path);
    const { entry, hasRanges } = probed;
    if (!entry || !hasRanges) return this.#download(path, entry);
    const range = (start: number, end: number, attempt: Attempt): AsyncIterable<Buffer> =>
      this.#range(entry, start, end, attempt);
    return new RemoteFile(entry, { range }, this.#transfers);
  }

  /** Asks for one byte, since an address that is signed for GET refuses HEAD. */
  #probe(path: string): Promise<{ entry: FileEntry | undefined; hasRanges: boolean } | undefined> {
    return this.#transfers.run("read", path, async (attempt) => {
      const reply = await this.#get(path, { range: "bytes=0-0" }, attempt);
      const hasRanges = reply.statusCode === 206;
      if (hasRanges) await once(reply.resume(), "end");
      else reply.destroy();
      // An empty file has no first byte.
      return isAbsent(reply)
        ? undefined
        : { entry: reply.statusCode === 416 ? undefined : entryOf(path, reply), hasRanges };
    });
  }

  async *#range(
    { path, size, version }: FileEntry,
    start: number,
    end: number,
    attempt: Attempt,
  ): AsyncGenerator<Buffer> {
    const reply = await this.#get(path, { range: `bytes=${start}-${end - 1}` }, attempt);
    try {
      if (entryOf(path, reply)?.version !== version) throw replaced(path);
      if (!new RegExp(`^bytes ${start}-\\d+/${size}$`).test(reply.headers["content-range"] ?? ""))
        throw new Error("the server did not send the range that was asked for");
      yield* reply;
    } finally {
      reply.destroy();
    }
  }

  /** Without a `known` version, the content's hash is the version. */
  async #download(path: string, known?: FileEntry): Promise<OpenFile> {
    const scratch = join(tmpdir(), `batchwright-${randomUUID()}`);
    return closeOnError(await open(scratch, "wx+", 0o600), async (handle) => {
      // It lasts as long as it is open, so a kill leaves nothing.
      await rm(scratch);
      const entry = await this.#transfers.run("read", path, (attempt) => this.#fetchInto(handle, path, known, attempt));
      return {
        ...entry,
        read: async (buffer, position) =>
          (await handle.read(buffer, 0, Math.max(0, Math.min(buffer.length, entry.size - position)), position))
            .bytesRead,
        currentVersion: () => entry.version,
        close: () => handle.close(),
      };
    });
  }

  async #fetchInto(
    handle: FileHandle,
    path: string,
    known: FileEntry | undefined,
    attempt: Attempt,
  ): Promise<FileEntry> {
    const reply = await this.#get(path, {}, attempt);
    if (reply.statusCode !== 200 || (known && entryOf(path, reply)?.version !== known.version)) throw replaced(path);
    if (!reply.headers["content-length"] && !reply.headers["transfer-encoding"])
      throw new Error("the server does not say where the file ends, so a cut would pass for its end");
    const hash = createHash("sha256");
    let size = 0;
    for await (const block of reply as AsyncIterable<Buffer>) {
      for (let at = 0; at < block.length;) {
        attempt.signal.throwIfAborted();
        at += (await handle.write(block, at, block.length - at, size + at)).bytesWritten;
      }
      attempt.heard();
      hash.update(block);
      size += block.length;
    }
    return known ?? { path, size, version: hash.digest("base64url"), modified: modifiedOf(reply) };
  }

  /** Follows redirects, and throws for any status but those of a file, an empty one and a missing one. */
  async #get(path: string, own: Record<string, string>, attempt: Attempt): Promise<IncomingMessage> {
    const { ca, agent } = this.#options;
    const first = new URL(path);
    for (let url = first, redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      if (url.protocol !== "https:") throw new Error("it leads to an address that is not https");
      const headers = {
        ...(url.origin === first.origin && this.#options.headers),
        "accept-encoding": "identity",
        ...own,
      };
      const reply = await new Promise<IncomingMessage>((resolve, reject) => {
        const request = get(url, { headers, ca, agent: agent as Agent | undefined }, resolve).on("error", reject);
        attempt.signal.addEventListener("abort", () => request.destroy());
      });
      attempt.heard();
      const [status, { location }] = [reply.statusCode ?? 0, reply.headers];
      if ([200, 206, 416].includes(status) || isAbsent(reply)) return reply;
      reply.destroy();
      if (isBusy(status)) throw new Interruption(`the server answers HTTP ${status}`);
      if (!location || status < 300 || status >= 400) throw new Error(`the server answers HTTP ${status}`);
      url = new URL(location, url);
    }
    throw new Error(`it is redirected more than ${MOST_REDIRECTS} times`);
  }
}

function isAbsent({ statusCode }: IncomingMessage): boolean {
  return statusCode === 404 || statusCode === 410;
}

function modifiedOf({ headers }: IncomingMessage): number {
  return Date.parse(headers["last-modified"] ?? "") || 0;
}

/** Undefined unless the reply tells both the file's size and its version. A weak ETag says nothing of the bytes. */
function entryOf(path: string, reply: IncomingMessage): FileEntry | undefined {
  const { etag, "content-range": range, "content-length": length } = reply.headers;
  const [size, modified] = [Number(reply.statusCode === 206 ? range?.split("/")[1] : length), modifiedOf(reply)];
  if (!Number.isSafeInteger(size)) return undefined;
  if (etag && !etag.startsWith("W/")) return { path, size, version: etag, modified };
  return modified ? { path, size, version: `${size}/${modified}`, isWeak: true, modified } : undefined;
}
