import { posix } from "node:path";
import type { FileEntryWithStats, Stats } from "ssh2";
import { settled } from "../../runtime/awaitable.ts";
import type { SftpOptions } from "../built-in.ts";
import type {
  FileEntry,
  FileStore,
  HoldingFolder,
  OpenFile,
  Publication,
  Seal,
  StageOptions,
  Stager,
} from "../file-store.ts";
import { globOf } from "../globs.ts";
import { nameOf, parseRemote } from "../paths.ts";
import { sendInParts } from "../remote/parts.ts";
import { RemoteFile } from "../remote/remote-file.ts";
import type { Attempt, Transfers } from "../remote/transfers.ts";
import {
  holdingName,
  inFolder,
  isHoldingName,
  stagedBefore,
  stagedName,
  WITNESS_TEXT,
  witnessOf,
} from "../staged-names.ts";
import { notFound, replaced, stagedFileLost, taken } from "../store-errors.ts";
import { hasStatus, OPEN_MODE, Session, STATUS_CODE } from "./session.ts";

/** What every server takes in one packet. ssh2 would send the rest of a longer request only after the answer. */
const REQUEST_SIZE = 31 * 1024;
/** Eight pieces fill SSH's window of 2 MiB, so a read does not wait for each round trip. */
const [PIECE_SIZE, PIECES_IN_FLIGHT] = [8 * REQUEST_SIZE, 8];

type Work<T> = (session: Session, attempt: Attempt) => Promise<T>;

/** A file is staged under a hidden name and renamed, which can happen to it only once. */
export class SftpStore implements FileStore {
  readonly #options: SftpOptions;
  readonly #transfers: Transfers;
  readonly #sessions = new Map<string, Session>();

  constructor(options: SftpOptions, transfers: Transfers) {
    this.#options = options;
    this.#transfers = transfers;
  }

  async stat(path: string): Promise<FileEntry | undefined> {
    const stats = await this.#run("read", path, (session) => statOf(session, nameAt(path)));
    return stats && isFile(stats) ? entryOf(path, stats) : undefined;
  }

  async list(pattern: string): Promise<FileEntry[]> {
    const glob = globOf(pattern);
    const entries: FileEntry[] = [];
    /** `links` are the real paths of the links that lead to the folder, by which a loop is seen. */
    const walk = async (folder: string, links: readonly string[]): Promise<void> => {
      const url = glob.root + folder;
      for (const { filename, attrs } of await this.#run("list", url, (session) => readFolder(session, nameAt(url)))) {
        const [name, path] = [folder + filename, url + filename];
        if (!glob.matches(name) && !glob.mayHold(name)) continue;
        const [stats, link] = attrs.isSymbolicLink() ? await this.#follow(path) : [attrs];
        if (isFile(stats) && glob.matches(name)) entries.push(entryOf(path, stats));
        else if (stats.isDirectory() && glob.mayHold(name) && !(link && links.includes(link)))
          await walk(`${name}/`, link ? [...links, link] : links);
      }
    };
    await walk(glob.prefix.replace(/[^/]*$/, ""), []);
    return entries;
  }

  async open(path: string): Promise<OpenFile> {
    const handle = new Handle(nameAt(path), OPEN_MODE.READ);
    const close = (): Promise<void> => this.#transfers.tidy(() => handle.close());
    const stats = await this.#run("read", path, (session) => ifFound(handle.stat(session)));
    if (!stats || !isFile(stats)) throw await close().then(() => notFound(path));
    const entry = entryOf(path, stats);
    const versionIn = async (session: Session): Promise<string> => {
      const now = await ifFound(handle.stat(session));
      if (!now) throw replaced(path);
      return entryOf(path, now).version;
    };
    /** The server answers in order, so the version that follows the bytes is theirs, and costs no round trip. */
    const piece = async (session: Session, buffer: Buffer, start: number): Promise<Buffer> => {
      const [bytes, version] = await Promise.all([ifFound(handle.read(session, buffer, start)), versionIn(session)]);
      if (!bytes || version !== entry.version) throw replaced(path);
      return bytes;
    };
    const sessionOf = (): Session => this.#session(path);
    async function* range(start: number, end: number, attempt: Attempt): AsyncGenerator<Buffer> {
      const [session, pieces] = [sessionOf(), [] as Promise<Buffer>[]];
      try {
        await session.join(attempt);
        for (let at = start, spare: Buffer | undefined; at < end || pieces.length > 0;) {
          for (; at < end && pieces.length < PIECES_IN_FLIGHT; at += PIECE_SIZE) {
            const length = Math.min(PIECE_SIZE, end - at);
            pieces.push(piece(session, spare?.subarray(0, length) ?? Buffer.allocUnsafe(length), at));
            spare = undefined;
            void settled(pieces.at(-1));
          }
          yield (spare = await (pieces.shift() as Promise<Buffer>));
        }
      } finally {
        session.leave(attempt);
      }
    }
    const currentVersion = (): Promise<string> => this.#run("read", path, versionIn);
    return new RemoteFile(entry, { range, currentVersion, close }, this.#transfers);
  }

  async remove(paths: readonly string[]): Promise<void> {
    for (const path of paths) await this.#run("remove", path, (session) => unlink(session, nameAt(path)));
  }

  async stage(path: string, blocks: AsyncIterable<Uint8Array>, options: StageOptions): Promise<Seal> {
    // Its own, since Node warns of a leak when one signal has many listeners.
    const signal = options.signal && AbortSignal.any([options.signal]);
    const run = <T>(work: Work<T>): Promise<T> => this.#run("write", path, work, signal);
    const [folder, ticket] = [this.#stagingFolder(path), stagedName(inFolder(path, options))];
    const staged = posix.join(folder, ticket);
    // It is never truncated, so a request that arrives late on a connection that was given up changes nothing.
    const handle = new Handle(staged, OPEN_MODE.WRITE | OPEN_MODE.CREAT);
    try {
      await run(async (session) => {
        for (const each of new Set([folder, posix.dirname(nameAt(path))])) await makeFolder(session, each);
        const witness = new Handle(witnessOf(staged), OPEN_MODE.WRITE | OPEN_MODE.CREAT);
        await witness.write(session, Buffer.from(WITNESS_TEXT), 0);
        await Promise.all([witness.close(), handle.open(session)]);
      });
      const sending = new Set<Attempt>();
      const size = await sendInParts(blocks, { size: PIECE_SIZE, buffers: PIECES_IN_FLIGHT }, (part, index) =>
        run(async (session, attempt) => {
          sending.add(attempt);
          await handle.write(session, part, index * PIECE_SIZE).finally(() => sending.delete(attempt));
          // The pieces behind this one have waited for it, and a cut now is not their failure.
          for (const each of sending) each.hasAdvanced = true;
        }),
      );
      await run(async (session) => {
        await handle.sync(session);
        await handle.close();
        const [stats] = await Promise.all([statOf(session, staged), syncFolder(session, folder)]);
        if (stats?.size !== size) throw new Error(`the server has ${stats?.size ?? 0} of its ${size} bytes`);
      });
      return { size, ticket };
    } catch (error) {
      await this.#transfers.tidy((attempt) =>
        this.#using(path, attempt, async (session) => {
          await settled(handle.close());
          for (const each of [witnessOf(staged), staged]) await unlink(session, each);
        }),
      );
      throw error;
    }
  }

  publish(path: string, { size, ticket }: Seal, { overwrite = false } = {}): Promise<Publication> {
    const [staged, final] = [posix.join(this.#stagingFolder(path), ticket), nameAt(path)];
    let hasTried = false;
    return this.#run("write", path, async (session) => {
      // In this order, a file that another process publishes meanwhile is not taken for a stranger's.
      const [there, found] = await Promise.all([statOf(session, final), statOf(session, staged)]);
      if (found) {
        if (found.size !== size) throw stagedFileLost(path, "has changed");
        if (there && !overwrite) throw taken(path);
        hasTried = true;
        if (await rename(session, staged, path, there !== undefined)) return "published";
      }
      if (!(await statOf(session, witnessOf(staged)))) return "lost";
      return hasTried || (await statOf(session, final))?.size === size ? "published" : "collected";
    });
  }

  discard(path: string, stager: Stager): Promise<void> {
    const [folder, own] = [this.#stagingFolder(path), inFolder(path, stager)];
    return this.#run("clean up after", path, async (session) => {
      const names = (await readFolder(session, folder)).map(({ filename }) => filename);
      for (const name of stagedBefore(names, own).map((each) => posix.join(folder, each))) {
        if (!isHoldingName(name)) await unlink(session, name);
        else if (!(await removeFolder(session, name)))
          throw new Error(`a file that was being moved is in ${name}, and must be taken out`);
      }
    });
  }

  async holdingFolder(path: string, stager: Stager): Promise<HoldingFolder> {
    const folder = posix.join(this.#stagingFolder(path), holdingName(path, inFolder(path, stager)));
    const held = posix.join(folder, nameOf(path));
    const root = path.slice(0, path.length - parseRemote(path).name.length);
    const run = <T>(work: Work<T>): Promise<T> => this.#run("move", path, work);
    return {
      path: root + (posix.isAbsolute(held) ? held : `/~/${held}`),
      make: () => run((session) => isAllowed(makeFolder(session, folder))),
      take: () =>
        run(async (session) => {
          // A try whose reply was lost may have taken one file already.
          if (await statOf(session, held)) return true;
          return isAllowed(ifFound(session.call((sftp, done) => sftp.rename(nameAt(path), held, done))));
        }),
      remove: () => run((session) => removeFolder(session, folder)),
    };
  }

  move({ path, version }: Pick<FileEntry, "path" | "version">, to: string): Promise<void> {
    return this.#run("move", path, async (session) => {
      if (accountAt(path) !== accountAt(to)) throw new Error("its new name is on another server");
      const [there, found] = await Promise.all([statOf(session, nameAt(to)), statOf(session, nameAt(path))]);
      if (!found && !there) throw notFound(path);
      if (!found) return;
      if (entryOf(path, found).version !== version) throw replaced(path);
      if (there) throw taken(to);
      await makeFolder(session, posix.dirname(nameAt(to)));
      await rename(session, nameAt(path), to, false);
    });
  }

  #follow(path: string): Promise<[Stats, string]> {
    return this.#run("list", path, async (session) => {
      const stats = await statOf(session, nameAt(path));
      if (!stats) throw new Error("it is a link that leads nowhere");
      return [stats, await session.call<string>((sftp, done) => sftp.realpath(nameAt(path), done))];
    });
  }

  #stagingFolder(path: string): string {
    return this.#options.staging ?? posix.dirname(nameAt(path));
  }

  #session(path: string): Session {
    const known = this.#sessions.get(accountAt(path));
    if (known && !known.isLost) return known;
    const session = new Session(parseRemote(path), this.#options);
    this.#sessions.set(accountAt(path), session);
    return session;
  }

  async #using<T>(path: string, attempt: Attempt, work: Work<T>): Promise<T> {
    const session = this.#session(path);
    try {
      await session.join(attempt);
      return await work(session, attempt);
    } finally {
      session.leave(attempt);
    }
  }

  #run<T>(verb: string, path: string, work: Work<T>, signal?: AbortSignal): Promise<T> {
    return this.#transfers.run(verb, path, (attempt) => this.#using(path, attempt, work), signal);
  }
}

/** An open file, which is opened again on each new connection. */
class Handle {
  readonly #name: string;
  #flags: number;
  #open: { readonly session: Session; readonly id: Promise<Buffer> } | undefined;
  /** Where the furthest write that the server has confirmed ends. */
  #written = 0;

  constructor(name: string, flags: number) {
    this.#name = name;
    this.#flags = flags;
  }

  async open(session: Session): Promise<void> {
    await this.#idIn(session);
  }

  async stat(session: Session): Promise<Stats> {
    const id = await this.#idIn(session);
    return session.call((sftp, done) => sftp.fstat(id, done));
  }

  /** Resolves to undefined if the file ends before the buffer is full. */
  async read(session: Session, buffer: Buffer, start: number): Promise<Buffer | undefined> {
    const id = await this.#idIn(session);
    const fill = async (at: number, length: number): Promise<boolean> => {
      const count = await session.call<number>((sftp, done) => sftp.read(id, buffer, at, length, start + at, done));
      return count === length || (count > 0 && fill(at + count, length - count));
    };
    return (await inRequests(buffer, fill)).every(Boolean) ? buffer : undefined;
  }

  async write(session: Session, bytes: Buffer, start: number): Promise<void> {
    const id = await this.#idIn(session);
    await inRequests(bytes, (at, length) =>
      session.call((sftp, done) => sftp.write(id, bytes, at, length, start + at, done)),
    );
    this.#written = Math.max(this.#written, start + bytes.length);
  }

  async sync(session: Session): Promise<void> {
    const id = await this.#idIn(session);
    await session.extension((sftp, done) => sftp.ext_openssh_fsync(id, done));
  }

  async close(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    const id = await open?.id;
    if (id) await open?.session.call((sftp, done) => sftp.close(id, done));
  }

  #idIn(session: Session): Promise<Buffer> {
    if (this.#open?.session !== session) this.#open = { session, id: this.#reopen(session) };
    return this.#open.id;
  }

  async #reopen(session: Session): Promise<Buffer> {
    const id = await session.call<Buffer>((sftp, done) => sftp.open(this.#name, this.#flags, done));
    // A file that a successor has removed is not made again.
    this.#flags &= ~OPEN_MODE.CREAT;
    const written = this.#written;
    // A write past the end would leave a hole, and the size would then prove nothing.
    if (written > 0 && (await session.call<Stats>((sftp, done) => sftp.fstat(id, done))).size < written)
      throw new Error("the server has not kept what was uploaded before the connection was lost");
    return id;
  }
}

function inRequests<T>({ length }: Buffer, request: (at: number, length: number) => Promise<T>): Promise<T[]> {
  const starts = Array.from({ length: Math.ceil(length / REQUEST_SIZE) }, (_, index) => index * REQUEST_SIZE);
  return Promise.all(starts.map((at) => request(at, Math.min(REQUEST_SIZE, length - at))));
}

function accountAt(path: string): string {
  const { user, password, host } = parseRemote(path);
  return `${user}:${password}@${host}`;
}

/** A URL's path is absolute, unless it starts with `/~/`, as in curl. */
function nameAt(path: string): string {
  return parseRemote(path).name.replace(/^\/~(?=\/|$)/, ".") || "/";
}

/** Some servers leave the type out of a file's mode. */
function isFile(stats: Stats): boolean {
  return stats.isFile() || (stats.mode & 0o170000) === 0;
}

function entryOf(path: string, { size, mtime, atime }: Stats): FileEntry {
  return { path, size, version: `${size}/${mtime}`, isWeak: true, modified: mtime * 1000, accessed: atime * 1000 || 0 };
}

function ifFound<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) =>
    hasStatus(error, STATUS_CODE.NO_SUCH_FILE) ? undefined : Promise.reject(error),
  );
}

function statOf(session: Session, name: string): Promise<Stats | undefined> {
  return ifFound(session.call<Stats>((sftp, done) => sftp.stat(name, done)));
}

async function readFolder(session: Session, name: string): Promise<FileEntryWithStats[]> {
  const entries = await ifFound(session.call<FileEntryWithStats[]>((sftp, done) => sftp.readdir(name, done)));
  // A name with a slash would lead out of the folder.
  if (entries?.some(({ filename }) => filename.includes("/"))) throw new Error("the server lists a name with a slash");
  return entries ?? [];
}

async function unlink(session: Session, name: string): Promise<void> {
  await ifFound(session.call((sftp, done) => sftp.unlink(name, done)));
}

async function makeFolder(session: Session, name: string): Promise<void> {
  if (posix.dirname(name) === name || (await statOf(session, name))) return;
  await makeFolder(session, posix.dirname(name));
  await session
    .call((sftp, done) => sftp.mkdir(name, done))
    .catch(async (error: unknown) => (await statOf(session, name)) ?? Promise.reject(error));
  await syncFolder(session, posix.dirname(name));
}

/** Resolves to false if it is not empty. */
async function removeFolder(session: Session, name: string): Promise<boolean> {
  try {
    await ifFound(session.call((sftp, done) => sftp.rmdir(name, done)));
    return true;
  } catch (error) {
    if ((await readFolder(session, name)).length > 0) return false;
    // Another process may have emptied it since.
    await ifFound(session.call((sftp, done) => sftp.rmdir(name, done))).catch(() => Promise.reject(error));
    return true;
  }
}

/** Resolves to false if the server answers with a refusal. */
function isAllowed(request: Promise<unknown>): Promise<boolean> {
  const refusals = [STATUS_CODE.PERMISSION_DENIED, STATUS_CODE.FAILURE, STATUS_CODE.OP_UNSUPPORTED];
  return request.then(
    () => true,
    (error: unknown) => (refusals.some((status) => hasStatus(error, status)) ? false : Promise.reject(error)),
  );
}

/** Only OpenSSH can, so a refusal is no fault. */
async function syncFolder(session: Session, name: string): Promise<void> {
  const handle = new Handle(name, OPEN_MODE.READ);
  await settled(handle.sync(session));
  await settled(handle.close());
}

/**
 * The protocol's own rename refuses a name that is taken. To remove that file first is no way round it: a process that
 * wakes after a takeover would remove what its successor has published. It resolves to false if the file has gone.
 */
async function rename(session: Session, from: string, to: string, replaces: boolean): Promise<boolean> {
  const final = nameAt(to);
  let isRenamed = false;
  try {
    if (!replaces) await session.call((sftp, done) => sftp.rename(from, final, done));
    else if (!(await session.extension((sftp, done) => sftp.ext_openssh_rename(from, final, done))))
      throw new Error("a file is there, and this server cannot replace one in a single step");
    isRenamed = true;
  } catch (error) {
    // Another process with the same seal may have renamed it, or a request of ours that came late.
    if (await statOf(session, from)) throw !replaces && (await statOf(session, final)) ? taken(to) : error;
  }
  await syncFolder(session, posix.dirname(final));
  return isRenamed;
}
