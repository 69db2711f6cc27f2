import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { job, step } from "batchwright";
import { csvReader, field, s3Store, sftpStore } from "batchwright/files";
import { describe } from "vitest";
import { failureOf, insertItems, testBatch } from "../../support/batch.ts";
import { scratchDirectory } from "../../support/databases.ts";
import { describeS3, sweepFolder, testBucket, testSftp } from "../../support/file-servers.ts";

export const fields = { n: field.integer() };
export const csv = (...lines) => `n\n${lines.join("\n")}\n`;

export type Kind = "s3" | "sftp" | "disk";

function folderAt(directory: string) {
  return {
    put: async (name, content) => {
      mkdirSync(dirname(join(directory, name)), { recursive: true });
      writeFileSync(join(directory, name), content);
    },
    get: async (name) => readFileSync(join(directory, name)),
    remove: async (name) => rmSync(join(directory, name)),
    sweep: async () => sweepFolder(directory),
    names: async () =>
      readdirSync(directory, { recursive: true, withFileTypes: true })
        .filter((each) => each.isFile())
        .map((each) => join(each.parentPath, each.name).slice(directory.length + 1))
        .sort(),
  };
}

/** An empty place in a real store. `names` has all that is there, staged or not, and `env` is for a child process. */
export async function testPlace(kind: Kind) {
  if (kind === "s3") {
    const bucket = await testBucket();
    const { url, config, put, remove, keys, uploads, sweep, env } = bucket;
    const get = (name) => bucket.get(name);
    const names = async () => [...(await keys()), ...(await uploads()).map(({ Key }) => `${Key} (open)`)];
    return { url, put, get, remove, sweep, names, env: env(), stores: { "s3://": s3Store({ client: config() }) } };
  }
  if (kind === "sftp") {
    const { url, directory, options, env } = await testSftp();
    return { url, ...folderAt(directory), env, stores: { "sftp://": sftpStore(options) } };
  }
  const url = scratchDirectory();
  return { url, ...folderAt(url), env: {}, stores: {} };
}

export function onEachServer(name: string, body: (kind: Kind) => void) {
  describeS3(name, () => describe.each(["s3", "sftp"] as const)("in %s", body));
}

/** A repository in which every `run` is of one instance. `downloaded` is how many bytes were read since it was last asked. */
export async function remoteSteps(kind: Kind, files = {}) {
  const [batch, place] = await Promise.all([testBatch("sqlite"), testPlace(kind)]);
  for (const [name, content] of Object.entries<string | Buffer>(files)) await place.put(name, content);
  let bytes = 0;
  const counting = (store) => ({
    ...store,
    async open(path) {
      const file = await store.open(path);
      const read = file.read.bind(file);
      return Object.assign(file, { read: (...args) => read(...args).then((count) => ((bytes += count), count)) });
    },
  });
  const stores = Object.fromEntries(Object.entries(place.stores).map(([prefix, store]) => [prefix, counting(store)]));
  const at = (name) => `${place.url}/${name}`;
  const run = (...steps) => batch.launcher.run(job("steps", { steps, stores }), {});
  const reader = (name, options?) => csvReader(at(name), { fields, ...options });
  return {
    ...batch,
    ...place,
    stores,
    at,
    run,
    reader,
    downloaded: () => bytes - (bytes = 0),
    failure: async (...steps) => (await failureOf(run(...steps))).message,
    load: (name, from, onItem: (n) => unknown = () => {}, chunkSize = 2) =>
      step(name, { chunkSize })
        .read<{ n: number }>(typeof from === "string" ? reader(from) : from)
        .process(async ({ n }) => (await onItem(n), n))
        .write(insertItems),
  };
}

export function refusing(bad) {
  return (n) => {
    if (n === bad) throw new Error("Not this one.");
  };
}
