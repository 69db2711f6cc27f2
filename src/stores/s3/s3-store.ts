import { hash, randomUUID } from "node:crypto";
import type { Readable } from "node:stream";
import type { _Object, CompletedPart, HeadObjectOutput, S3Client } from "@aws-sdk/client-s3";
import { closeAfter } from "../../runtime/awaitable.ts";
import type { S3Options } from "../built-in.ts";
import { blocksIn } from "../digest.ts";
import type { FileEntry, FileStore, OpenFile, Publication, Seal, StageOptions, Stager } from "../file-store.ts";
import { globOf } from "../globs.ts";
import { sendInParts } from "../remote/parts.ts";
import { RemoteFile } from "../remote/remote-file.ts";
import { Interruption, type Attempt, type Transfers } from "../remote/transfers.ts";
import { inFolder, isStagedBefore, stagedName, stagedPrefix } from "../staged-names.ts";
import { notFound, replaced, stagedFileLost, taken } from "../store-errors.ts";
import { DEADLINE_SECONDS, serverTimeOf, withDeadline } from "./deadline.ts";
import {
  clientOf,
  ifFound,
  isRefusal,
  objectAt,
  Refusal,
  sdk,
  senderOf,
  type S3Object,
  type Send,
} from "./s3-client.ts";

const MIB = 1024 * 1024;
const [SMALLEST_PART, COPIED_PART, MOST_PARTS] = [5 * MIB, 128 * MIB, 10_000];

/** The metadata by which an object is known to be that of one upload. */
const TOKEN = "batchwright-id";

/** What a seal's ticket holds. `parts` is a digest of their ETags. */
type Ticket = [uploadId: string, token: string, parts: string, witnessId: string];

type Headers = Pick<HeadObjectOutput, "Metadata">;

/** `isComplete` is false while a request may have begun an upload whose id no reply has told. */
type Note = [key: string, uploadIds: string[], isComplete: boolean];

/**
 * A file is staged as a multipart upload, which can become an object only once. An upload does not tell whose it is, so a
 * note is written first, a small object that is named after its owner and epoch. An upload that is gone has been completed
 * or aborted, and its witness tells which: a second upload for the same key, which whatever aborts old uploads takes too.
 */
export class S3Store implements FileStore {
  readonly #options: S3Options;
  readonly #transfers: Transfers;
  readonly #client: S3Client;
  readonly #bucketsSeen = new Set<string>();

  constructor(options: S3Options, transfers: Transfers) {
    this.#options = options;
    this.#transfers = transfers;
    this.#client = clientOf(options.client);
  }

  stat(path: string): Promise<FileEntry | undefined> {
    const object = objectAt(path);
    return this.#run("read", path, async (send) => {
      const found = object.Key === "" || object.Key.endsWith("/") ? undefined : await head(send, object);
      // A misspelt bucket gives the same reply as a missing file, and must not pass for an empty input.
      if (!found && !this.#bucketsSeen.has(object.Bucket)) {
        const bucket = await ifFound(send(new sdk.HeadBucketCommand({ Bucket: object.Bucket })).catch(ifForbidden));
        if (!bucket) throw new Error("there is no such bucket");
      }
      this.#bucketsSeen.add(object.Bucket);
      return found && entryOf(path, { ...found, Size: found.ContentLength });
    });
  }

  async list(pattern: string): Promise<FileEntry[]> {
    const glob = globOf(pattern);
    const entries: FileEntry[] = [];
    for await (const object of this.#objects(pattern, glob.prefix, glob.isDeep))
      if (glob.matches(object.Key ?? "")) entries.push(entryOf(glob.root + object.Key, object));
    return entries;
  }

  async open(path: string): Promise<OpenFile> {
    const [client, entry] = [this.#client, await this.stat(path)];
    if (!entry) throw notFound(path);
    const { version } = entry;
    async function* range(start: number, end: number, attempt: Attempt): AsyncGenerator<Buffer> {
      const wanted = { ...objectAt(path), Range: `bytes=${start}-${end - 1}`, IfMatch: `"${version}"` };
      const reply = await senderOf(
        client,
        attempt,
      )(new sdk.GetObjectCommand(wanted)).catch((error: unknown) => {
        throw [404, 412, 416].some((status) => isRefusal(error, status)) ? replaced(path) : error;
      });
      const body = reply.Body as Readable;
      try {
        if (unquoted(reply.ETag) !== version) throw replaced(path);
        if (reply.ContentLength !== end - start)
          throw new Error("the service did not send the range that was asked for");
        yield* body;
      } finally {
        body.destroy();
      }
    }
    return new RemoteFile(entry, { range }, this.#transfers);
  }

  async remove(paths: readonly string[]): Promise<void> {
    for (const path of paths)
      await this.#run("remove", path, (send) => send(new sdk.DeleteObjectCommand(objectAt(path))));
  }

  removeVersion({ path, version }: Pick<FileEntry, "path" | "version">): Promise<boolean> {
    const object = objectAt(path);
    // Some services refuse the condition, and a bucket's policy may refuse the deadline.
    let [hasCondition, hasDeadline] = [true, true];
    /** The deadline of the last try, if that was refused. */
    let refusedUntil = NaN;
    const remove = async (send: Send): Promise<boolean> => {
      const look = new sdk.HeadObjectCommand(object);
      const now = serverTimeOf(look);
      const ETag = (await ifFound(send(look)))?.ETag;
      if (unquoted(ETag) !== version) return ETag === undefined;
      const until = refusedUntil;
      refusedUntil = NaN;
      if (now() >= until) throw new Interruption(`the request to delete it took over ${DEADLINE_SECONDS} seconds`);
      if (now() < until || Number.isNaN(now())) hasDeadline = false;
      const command = new sdk.DeleteObjectCommand({ ...object, IfMatch: hasCondition ? ETag : undefined });
      try {
        await ifFound(send(hasDeadline ? withDeadline(command, this.#client, now()) : command));
        return true;
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        if (error.status === 412) return false;
        if (hasCondition && error.status === 501) hasCondition = false;
        else if (hasDeadline) refusedUntil = now() + DEADLINE_SECONDS * 1000;
        else throw error;
        return remove(send);
      }
    };
    return this.#run("remove", path, remove);
  }

  stage(path: string, blocks: AsyncIterable<Uint8Array>, options: StageOptions): Promise<Seal> {
    return this.#send(path, blocks, options, {});
  }

  publish(path: string, { ticket }: Seal, { overwrite = false } = {}): Promise<Publication> {
    const [UploadId, token, digest, witnessId] = JSON.parse(ticket) as Ticket;
    const object = objectAt(path);
    let hasTried = false;
    return this.#run("write", path, async (send) => {
      // In this order, an object that another process completes meanwhile is seen to be ours.
      const Parts = await ifFound(partsOf(send, object, UploadId));
      const found = await head(send, object);
      if (found?.Metadata?.[TOKEN] === token) return "published";
      if (!Parts) {
        const witness = await ifFound(send(new sdk.ListPartsCommand({ ...object, UploadId: witnessId })));
        // A lifecycle rule aborts the uploads that are due one by one, and may not have come to the witness yet.
        if (!witness || Number(witness.AbortDate) <= Date.now()) return "lost";
        return hasTried ? "published" : "collected";
      }
      if (digestOf(Parts) !== digest) throw new Interruption("its upload does not have the parts that were sent");
      if (found && !overwrite) throw taken(path);
      const completion = { ...object, UploadId, MultipartUpload: { Parts }, IfNoneMatch: overwrite ? undefined : "*" };
      const hadTried = hasTried;
      hasTried = true;
      await send(new sdk.CompleteMultipartUploadCommand(completion)).catch(async (error: unknown) => {
        if (![404, 409, 412].some((status) => isRefusal(error, status))) throw error;
        hasTried = hadTried;
        if (!isRefusal(error, 409)) throw new Interruption("another process is writing it");
        // After a conflict the upload is of no use, and may be gone without having been completed.
        await abort(send, object, witnessId);
        throw stagedFileLost(path, "met another write to that name");
      });
      return "published";
    });
  }

  async discard(path: string, stager: Stager): Promise<void> {
    const { Bucket } = objectAt(path);
    const [folder, own] = [this.#notesFolder(), inFolder(path, stager)];
    const isStale = (key: string): boolean => isStagedBefore(key.slice(folder.length), own);
    const listNotes = async (): Promise<string[]> => {
      const keys: string[] = [];
      for await (const { Key = "" } of this.#objects(path, folder + stagedPrefix(own.owner), false)) keys.push(Key);
      return keys;
    };
    for (const Key of (await listNotes()).filter(isStale)) {
      await this.#run("clean up after", path, async (send) => {
        const text = await (await ifFound(send(new sdk.GetObjectCommand({ Bucket, Key }))))?.Body?.transformToString();
        if (text === undefined) return;
        const [target, uploadIds, isComplete] = JSON.parse(text) as Note;
        const object = { Bucket, Key: target };
        for (const id of uploadIds) await abort(send, object, id);
        if (!isComplete) {
          const nameless = await emptyUploadsOf(send, object);
          // If one of those is a later epoch's, its note is there by now. This note then stays for that epoch to find.
          if (!(await listNotes()).every(isStale)) return;
          for (const id of nameless) await abort(send, object, id);
        }
        await send(new sdk.DeleteObjectCommand({ Bucket, Key }));
      });
    }
  }

  async stageCopy(from: Pick<FileEntry, "path" | "version">, to: string, options: StageOptions): Promise<Seal> {
    const source = objectAt(from.path);
    const run = <T>(work: (send: Send) => Promise<T>): Promise<T> => this.#run("copy", from.path, work, options.signal);
    const current = async (send: Send): Promise<HeadObjectOutput> => {
      const found = await head(send, source);
      if (!found || unquoted(found.ETag) !== from.version) throw replaced(from.path);
      return found;
    };
    const { ContentLength: size = 0, ETag: CopySourceIfMatch, ...kept } = await run(current);
    const { ContentType, ContentEncoding, ContentDisposition, ContentLanguage, CacheControl, Metadata } = kept;
    const headers = { ContentType, ContentEncoding, ContentDisposition, ContentLanguage, CacheControl, Metadata };
    // Ceph decodes a copy's source twice, and would take such a key for that of another object.
    if (/[%?+]/.test(source.Key)) {
      return closeAfter(await this.open(from.path), (file) => {
        if (file.version !== from.version) throw replaced(from.path);
        return this.#send(to, blocksIn(file), options, headers);
      });
    }
    const CopySource = `${source.Bucket}/${source.Key.split("/").map(encodeURIComponent).join("/")}`;
    const partSize = Math.max(COPIED_PART, Math.ceil(size / MOST_PARTS));
    return this.#upload(to, options, headers, async (upload, parts) => {
      for (let start = 0; start < size; start += partSize) {
        const CopySourceRange = size > partSize ? `bytes=${start}-${Math.min(start + partSize, size) - 1}` : undefined;
        const request = { ...upload, PartNumber: parts.length + 1, CopySource, CopySourceIfMatch, CopySourceRange };
        const copied = await run((send) =>
          send(new sdk.UploadPartCopyCommand(request)).catch((error: unknown) => {
            throw isRefusal(error, 412) ? replaced(from.path) : error;
          }),
        );
        parts.push({ ETag: copied.CopyPartResult?.ETag });
      }
      if (size === 0)
        parts.push(
          await run((send) => send(new sdk.UploadPartCommand({ ...upload, PartNumber: 1, Body: Buffer.alloc(0) }))),
        );
      // Not every service heeds the condition.
      await run(current);
      return size;
    });
  }

  #send(path: string, blocks: AsyncIterable<Uint8Array>, options: StageOptions, headers: Headers): Promise<Seal> {
    // Twice the room that the estimate needs.
    const size = Math.max(SMALLEST_PART, Math.ceil((2 * (options.size ?? 0)) / MOST_PARTS));
    // A file of no given size is only now being written, and a second part under way keeps its upload from falling behind.
    const buffers = options.size === undefined ? 3 : 2;
    return this.#upload(path, options, headers, (upload, parts) =>
      sendInParts(blocks, { size, buffers }, async (Body, index) => {
        const sendPart = async (send: Send): Promise<CompletedPart> => {
          if (index >= MOST_PARTS) throw new Error(`it has more than ${MOST_PARTS} parts of ${size} bytes`);
          return send(new sdk.UploadPartCommand({ ...upload, PartNumber: index + 1, Body }));
        };
        parts[index] = await this.#run("write", path, sendPart, options.signal);
      }),
    );
  }

  /** `fill` sends the parts, lists them in order, and resolves to their size. */
  async #upload(
    path: string,
    options: StageOptions,
    headers: Headers,
    fill: (upload: S3Object & { readonly UploadId: string }, parts: CompletedPart[]) => Promise<number>,
  ): Promise<Seal> {
    const [object, token, { upload }, { signal }] = [objectAt(path), randomUUID(), this.#options, options];
    const Metadata = { ...headers.Metadata, ...(upload?.Metadata as object | undefined), [TOKEN]: token };
    const note = { Bucket: object.Bucket, Key: this.#notesFolder() + stagedName(inFolder(path, options)) };
    const uploadIds: string[] = [];
    let requests = 0;
    const putNote = (isComplete: boolean): Promise<unknown> => {
      const put = { ...upload, ...note, Body: JSON.stringify([object.Key, uploadIds, isComplete] satisfies Note) };
      return this.#run(
        "write",
        `s3://${note.Bucket}/${note.Key}`,
        (send) => send(new sdk.PutObjectCommand(put)),
        signal,
      );
    };
    const begin = async (): Promise<string> => {
      const create = (send: Send): Promise<{ UploadId?: string }> => {
        requests++;
        return send(new sdk.CreateMultipartUploadCommand({ ...headers, ...upload, ...object, Metadata }));
      };
      const { UploadId = "" } = await this.#run("write", path, create, signal);
      uploadIds.push(UploadId);
      return UploadId;
    };
    try {
      await putNote(false);
      const [witnessId, UploadId] = [await begin(), await begin()];
      await putNote(requests === uploadIds.length);
      // With a part, the witness does not pass for an upload that no note names.
      const part = { ...object, UploadId: witnessId, PartNumber: 1, Body: Buffer.alloc(1) };
      await this.#run("write", path, (send) => send(new sdk.UploadPartCommand(part)), signal);
      const parts: CompletedPart[] = [];
      const size = await fill({ ...object, UploadId }, parts);
      return { size, ticket: JSON.stringify([UploadId, token, digestOf(parts), witnessId] satisfies Ticket) };
    } catch (error) {
      await this.#transfers.tidy(async (attempt) => {
        const send = senderOf(this.#client, attempt);
        for (const id of uploadIds) await abort(send, object, id);
        // A try whose reply was lost has left an empty upload, and the note leads `discard` to that.
        if (requests === uploadIds.length) await send(new sdk.DeleteObjectCommand(note));
      });
      throw error;
    }
  }

  #notesFolder(): string {
    return (this.#options.staging ?? ".batchwright").replace(/\/?$/, "/");
  }

  async *#objects(path: string, Prefix: string, isDeep: boolean): AsyncGenerator<_Object> {
    const listing = { Bucket: objectAt(path).Bucket, Prefix, Delimiter: isDeep ? undefined : "/" };
    let ContinuationToken: string | undefined;
    do {
      const request = { ...listing, ContinuationToken };
      const page = await this.#run("list", path, async (send) => {
        const reply = await send(new sdk.ListObjectsV2Command(request));
        if (reply.IsTruncated && !reply.NextContinuationToken)
          throw new Error("the service gives only a part of the list");
        return reply;
      });
      yield* page.Contents ?? [];
      ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
    } while (ContinuationToken);
  }

  #run<T>(verb: string, path: string, work: (send: Send) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#transfers.run(verb, path, (attempt) => work(senderOf(this.#client, attempt)), signal);
  }
}

function head(send: Send, object: S3Object): Promise<HeadObjectOutput | undefined> {
  return ifFound(send(new sdk.HeadObjectCommand(object)));
}

/** A bucket that may be listed only under some prefix is there all the same. */
function ifForbidden(error: unknown): Promise<true> {
  return isRefusal(error, 403) ? Promise.resolve(true) : Promise.reject(error);
}

function entryOf(path: string, { Size = 0, ETag, LastModified }: _Object): FileEntry {
  // A listing may tell milliseconds, and a HEAD never does.
  return { path, size: Size, version: unquoted(ETag), modified: Math.floor(Number(LastModified) / 1000) * 1000 };
}

function unquoted(etag = ""): string {
  return etag.replaceAll('"', "");
}

function digestOf(parts: readonly CompletedPart[]): string {
  return hash("sha256", parts.map(({ ETag }) => unquoted(ETag)).join(), "hex").slice(0, 32);
}

async function partsOf(send: Send, object: S3Object, UploadId: string): Promise<CompletedPart[]> {
  const parts: CompletedPart[] = [];
  for (let PartNumberMarker: string | undefined; ;) {
    const page = await send(new sdk.ListPartsCommand({ ...object, UploadId, PartNumberMarker }));
    parts.push(...(page.Parts ?? []).map(({ PartNumber, ETag }) => ({ PartNumber, ETag })));
    if (!page.IsTruncated) return parts;
    PartNumberMarker = page.NextPartNumberMarker;
  }
}

async function abort(send: Send, object: S3Object, UploadId: string): Promise<void> {
  await ifFound(send(new sdk.AbortMultipartUploadCommand({ ...object, UploadId })));
}

/** An upload is in no note if its process was killed, or its reply lost, just as it began. Then it has no part either. */
async function emptyUploadsOf(send: Send, object: S3Object): Promise<string[]> {
  const listing = new sdk.ListMultipartUploadsCommand({ Bucket: object.Bucket, Prefix: object.Key });
  const empty: string[] = [];
  for (const { Key, UploadId = "" } of (await send(listing)).Uploads ?? [])
    if (Key === object.Key && (await ifFound(partsOf(send, object, UploadId)))?.length === 0) empty.push(UploadId);
  return empty;
}
