// A bucket or an SFTP server, and proxies in front of it. They have a process of their own, since the benchmark blocks
// while it times a job. It answers each message of its parent, and cleans up when that disconnects.
import { createHash } from "node:crypto";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createJiti } from "jiti";

const support = await createJiti(import.meta.url).import("../test/support/loopback-stores.ts");
const { atEnd, end } = support.cleanUps();

const STORES = {
  async s3() {
    const bucket = await support.newBucket(atEnd);
    return { ...bucket, through: (port) => ({ url: bucket.url, env: bucket.env(port) }) };
  },
  async sftp() {
    const { port, directory, urlAt, env } = await support.startSftp(atEnd);
    return {
      port,
      through: (other) => ({ url: urlAt(other), env }),
      put: (name, content) => writeFileSync(join(directory, name), content),
      get: (name) => readFileSync(join(directory, name)),
      remove: (name) => rmSync(join(directory, name), { force: true }),
    };
  },
};

const starting = STORES[process.argv[2]]();
const REQUESTS = {
  /** How a job reaches the store: directly, or through a proxy that adds `delay` to each round trip. */
  reach: async ({ through, port }, delay) =>
    through(delay === undefined ? port : (await support.startProxy(atEnd, port, { delay })).port),
  async put(store, name, path) {
    await store.put(name, readFileSync(path));
  },
  /** Removes a file, and gives its md5. */
  async take(store, name) {
    const md5 = createHash("md5").update(await store.get(name));
    await store.remove(name);
    return md5.digest("hex");
  },
};

process.on("message", ([request, ...args]) => {
  starting
    .then((store) => REQUESTS[request](store, ...args))
    .then(
      (result) => process.send({ result }),
      (error) => process.send({ error: String(error) }),
    );
});
process.on("disconnect", () => void end());
