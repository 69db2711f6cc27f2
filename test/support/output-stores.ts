import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BatchError } from "batchwright";
import { s3Store, sftpStore, type FileStore } from "batchwright/files";
import { sweepFolder, testBucket, testSftp } from "./file-servers.ts";

/** An empty folder in a store, and a view of it that does not go through Batchwright. */
export interface OutputFolder {
  /** Without a final slash. */
  readonly url: string;
  readonly store: FileStore;
  /** Everything that is there: files, hidden files and open uploads. */
  names(): Promise<string[]>;
  get(name: string): Promise<Buffer>;
  put(name: string, content: string): Promise<unknown>;
  readonly remove: (name: string) => Promise<unknown>;
  /** Removes hidden files or open uploads, as a clean-up of the server's would. */
  readonly sweep: () => Promise<unknown>;
}

/** One on a server, which a child process can reach. */
export interface ServedFolder extends OutputFolder {
  readonly env: Record<string, string>;
  readonly port: number;
  /** The same by way of a proxy's port. */
  through(port: number): Pick<ServedFolder, "url" | "env">;
}

export async function s3Folder(): Promise<ServedFolder> {
  const bucket = await testBucket();
  const uploads = async () => (await bucket.uploads()).map(({ Key }) => `.upload of ${Key}`);
  return {
    ...bucket,
    env: bucket.env(),
    through: (port) => ({ url: bucket.url, env: bucket.env(port) }),
    store: s3Store({ client: bucket.config() }),
    names: async () => [...(await bucket.keys()), ...(await uploads())].sort(),
  };
}

export async function sftpFolder(): Promise<ServedFolder> {
  const { url, urlAt, port, directory, options, env } = await testSftp();
  return {
    url,
    env,
    port,
    through: (other) => ({ url: urlAt(other), env }),
    store: sftpStore(options),
    names: async () => readdirSync(directory).sort(),
    get: async (name) => readFileSync(join(directory, name)),
    put: async (name, content) => writeFileSync(join(directory, name), content),
    remove: async (name) => rmSync(join(directory, name)),
    sweep: async () => sweepFolder(directory),
  };
}

/** A store such as a user would write, which keeps its files in a map. */
export async function ownFolder(): Promise<OutputFolder> {
  const url = "own://host";
  const files = new Map<string, { bytes: Buffer; version: string }>();
  const staged = new Map<string, { bytes: Buffer; owner: string; epoch: number }>();
  const fileAt = (path: string) => files.get(path) as { bytes: Buffer; version: string };
  const entryOf = (path: string) => ({
    path,
    size: fileAt(path).bytes.length,
    version: fileAt(path).version,
    modified: 0,
  });
  const published = new Map<string, { owner: string; epoch: number }>();
  const unused = () => Promise.reject(new Error("A writer has no need of this."));
  const store: FileStore = {
    list: unused,
    stat: async (path) => (files.has(path) ? entryOf(path) : undefined),
    async open(path) {
      const { bytes, version } = fileAt(path);
      const read = async (buffer: Uint8Array, position: number) => bytes.copy(buffer, 0, position);
      return { ...entryOf(path), read, currentVersion: () => version, close: async () => {} };
    },
    remove: async (paths) => paths.forEach((path) => files.delete(path)),
    async stage(_path, blocks, { owner, epoch }) {
      const copies = [];
      for await (const block of blocks) copies.push(Buffer.from(block));
      const [ticket, bytes] = [randomUUID(), Buffer.concat(copies)];
      staged.set(ticket, { bytes, owner, epoch });
      return { size: bytes.length, ticket };
    },
    async publish(path, { ticket }, { overwrite } = {}) {
      const file = staged.get(ticket);
      if (!file && !published.has(ticket)) return "lost";
      if (!file) return files.get(path)?.version === ticket ? "published" : "collected";
      if (files.has(path) && !overwrite) throw new BatchError("OUTPUT_EXISTS", `${path} exists.`);
      staged.delete(ticket);
      published.set(ticket, file);
      files.set(path, { bytes: file.bytes, version: ticket });
      return "published";
    },
    async discard(_path, { owner, epoch }) {
      for (const all of [staged, published])
        for (const [ticket, file] of all) if (file.owner === owner && file.epoch < epoch) all.delete(ticket);
    },
  };
  return {
    url,
    store,
    names: async () =>
      [
        ...[...files.keys()].map((path) => path.slice(url.length + 1)),
        ...[...staged.keys()].map((ticket) => `.${ticket}`),
      ].sort(),
    get: async (name) => fileAt(`${url}/${name}`).bytes,
    put: async (name, content) => files.set(`${url}/${name}`, { bytes: Buffer.from(content), version: randomUUID() }),
    remove: async (name) => files.delete(`${url}/${name}`),
    sweep: async () => [staged, published].forEach((all) => all.clear()),
  };
}

/** The text of each file by its name. What is hidden shows by its name alone. */
export async function contentsOf(folder: OutputFolder) {
  const entries = (await folder.names()).map(async (name) => [
    name,
    name.startsWith(".") ? "" : String(await folder.get(name)),
  ]);
  return Object.fromEntries(await Promise.all(entries)) as Record<string, string>;
}
