import { readdirSync } from "node:fs";
import { S3Client } from "@aws-sdk/client-s3";
import { httpsStore, s3Store, sftpStore, type FileStore } from "batchwright/files";
import { checkStore } from "batchwright/testing";
import { describe, expect, test } from "vitest";
import { localStore } from "../../src/stores/local-store.ts";
import { scratchDirectory } from "../support/databases.ts";
import { describeS3, describeSftp, testBucket, testHttps, testSftp, transferProxy } from "../support/file-servers.ts";
import type { Fault, Passing } from "../support/file-servers.ts";

const MIB = 1024 * 1024;

const filesIn = (directory: string) =>
  readdirSync(directory, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());

/** Cuts a connection or loses a reply at every `period`th passing of bytes that `counts`, by turns. */
function every(period: number, counts: (passing: Passing) => boolean = () => true) {
  let seen = 0;
  return (passing: Passing): Fault | undefined =>
    counts(passing) && ++seen % period === 0 ? ((seen / period) % 2 ? "cut" : "unanswered") : undefined;
}

describe("the local disk", { tags: "slow" }, () => {
  test("keeps the contract of a store", async () => {
    const folder = scratchDirectory();
    await checkStore({ store: () => localStore, folder });
    expect(filesIn(folder)).toEqual([]);
  });
});

describe("checkStore", { tags: "slow" }, () => {
  const broken: Record<string, Partial<FileStore>> = {
    "What an earlier epoch staged is discarded": { discard: async () => undefined },
    "Another file has the name": { publish: (path, seal) => localStore.publish(path, seal, { overwrite: true }) },
    "*.csv is listed": { list: async (pattern) => (await localStore.list(pattern)).slice(1) },
    "A file is moved": { move: async ({ path }) => localStore.remove([path]) },
  };
  test.each(Object.keys(broken))("finds a store that fails at: %s", async (scenario) => {
    const store = () => ({ ...localStore, ...broken[scenario] });
    await expect(checkStore({ store, folder: scratchDirectory(), size: 10 })).rejects.toThrow(`${scenario}:`);
  });
});

describeS3("S3", () => {
  test("keeps the contract of a store, and leaves nothing", async () => {
    const bucket = await testBucket();
    await checkStore({ store: () => s3Store({ client: bucket.config() }), folder: `${bucket.url}/a`, size: 17 * MIB });
    expect([await bucket.keys(), await bucket.uploads()]).toEqual([[], []]);
  });

  test("keeps it with a user's client, while requests are cut and replies lost", async () => {
    const bucket = await testBucket();
    const judge = every(11, ({ bytes, isReply }) => !isReply && /^[A-Z]{3,6} \//.test(bytes.toString("latin1", 0, 8)));
    const proxy = await transferProxy(bucket.port, { judge });
    const client = new S3Client({ ...bucket.config(proxy.port), maxAttempts: 1 });
    await checkStore({ store: () => s3Store({ client }), folder: `${bucket.url}/a` });
    expect([await bucket.keys(), await bucket.uploads()]).toEqual([[], []]);
    expect(proxy.counts.faults).toBeGreaterThan(15);
  });
});

describeSftp("SFTP", () => {
  test("keeps the contract of a store, and leaves nothing", async () => {
    const server = await testSftp();
    await checkStore({ store: () => sftpStore(server.options), folder: server.url, size: 5 * MIB });
    expect(filesIn(server.directory)).toEqual([]);
  });

  test("keeps it while connections are cut and replies lost", async () => {
    const server = await testSftp();
    const proxy = await transferProxy(server.port, { judge: every(53, ({ isReply }) => !isReply) });
    await checkStore({ store: () => sftpStore(server.options), folder: server.urlAt(proxy.port), size: 300_000 });
    expect(filesIn(server.directory)).toEqual([]);
    expect(proxy.counts.faults).toBeGreaterThan(2);
  });
});

describe("HTTPS", { tags: "slow" }, () => {
  test.each(["ranges and ETags", "neither"])("keeps the contract of a source, from a server with %s", async (kind) => {
    const files = new Map<string, Buffer>();
    const server = await testHttps(files, (request, response) => {
      const file = files.get(decodeURIComponent(request.url ?? ""));
      if (kind !== "neither" || !file) return false;
      response.write(file);
      return Boolean(response.end());
    });
    const put = (path: string, content: Buffer) => files.set(path.slice(server.url.length), content);
    const check = checkStore({ store: () => httpsStore({ ca: server.ca }), folder: server.url, put });
    await expect(check).resolves.toBeUndefined();
  });
});
