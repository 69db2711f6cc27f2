import { cpSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { cleanUps, newBucket, startProxy, startSftp, type AtEnd, type Fault } from "../support/loopback-stores.ts";

/** Where a scenario's files are, as a sender sees them. */
export interface Files {
  /** The file appears whole. */
  put(name: string, content: string): unknown;
  get(name: string): Promise<string | undefined> | string | undefined;
  remove(name: string): unknown;
}

function filesIn(directory: string): Files {
  return {
    put(name, content) {
      const path = join(directory, name);
      mkdirSync(dirname(path), { recursive: true });
      try {
        writeFileSync(`${path}.part`, content);
        renameSync(`${path}.part`, path);
      } finally {
        rmSync(`${path}.part`, { force: true });
      }
    },
    get: (name) => (existsSync(join(directory, name)) ? readFileSync(join(directory, name), "utf8") : undefined),
    remove: (name) => rmSync(join(directory, name), { force: true }),
  };
}

/** Each can say how a job reaches it at a proxy's port, and copy all that it holds into a directory. */
const SERVERS = {
  async s3(atEnd: AtEnd) {
    const bucket = await newBucket(atEnd);
    const get = async (name: string) =>
      (await bucket.keys()).includes(name) ? String(await bucket.get(name)) : undefined;
    async function copyTo(directory: string) {
      for (const key of await bucket.keys()) {
        mkdirSync(dirname(join(directory, key)), { recursive: true });
        writeFileSync(join(directory, key), await bucket.get(key));
      }
      for (const { Key } of await bucket.uploads()) filesIn(directory).put(`.batchwright/open upload of ${Key}`, "");
    }
    const envAt = (port: number) => ({ ...bucket.env(port), ROOT: `${bucket.url}/` });
    return { port: bucket.port, files: { ...bucket, get }, envAt, copyTo };
  },

  async sftp(atEnd: AtEnd) {
    const { port, directory, urlAt, env } = await startSftp(atEnd);
    return {
      port,
      files: filesIn(directory),
      envAt: (through: number) => ({ ...env, ROOT: `${urlAt(through)}/` }),
      copyTo: (other: string) => cpSync(directory, other, { recursive: true }),
    };
  },
};

/** A scenario's files: in `directory`, or on a server behind a proxy, from which `fetch` brings them there. */
export async function openFolder(store: string, directory: string) {
  const { atEnd, end } = cleanUps();
  if (store === "local") return { files: filesIn(directory), remote: undefined, [Symbol.asyncDispose]: end };
  const server = await SERVERS[store as keyof typeof SERVERS](atEnd);
  let next: { readonly fault: Fault; packets: number } | undefined;
  const { port, counts } = await startProxy(atEnd, server.port, {
    judge: () => (next && --next.packets === 0 ? next.fault : undefined),
  });
  const remote = {
    env: server.envAt(port),
    fetch: () => server.copyTo(directory),
    /** Has `fault` befall the `nth` packet from now, if that passes while `wait` lasts. Resolves to whether it did. */
    async disturb(fault: Fault, nth: number, wait: Promise<unknown>) {
      const before = counts.faults;
      next = { fault, packets: nth };
      await wait;
      next = undefined;
      return counts.faults > before;
    },
  };
  return { files: server.files, remote, [Symbol.asyncDispose]: end };
}

export type Remote = Awaited<ReturnType<typeof openFolder>>["remote"];
