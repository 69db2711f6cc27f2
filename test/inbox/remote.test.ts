import { utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DeleteObjectsCommand } from "@aws-sdk/client-s3";
import { s3Store, sftpStore } from "batchwright/files";
import { poll } from "batchwright/operations";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { range } from "../support/batch.ts";
import { describeS3, describeSftp, testBucket, testSftp, transferProxy } from "../support/file-servers.ts";
import { csv, testInbox } from "./support.ts";

const FILES = Number(process.env.BATCHWRIGHT_TEST_INBOX_FILES ?? 120);
const REALLY_LOADED = 3;

/** Counts the statements that this thread runs on SQLite. */
function countStatements() {
  const database = new Sqlite(":memory:");
  const prototype = Object.getPrototypeOf(database.prepare("select 1"));
  database.close();
  const spies = ["all", "get", "run", "iterate"].map((method) => vi.spyOn(prototype, method));
  onTestFinished(() => spies.forEach((spy) => spy.mockRestore()));
  return () => spies.reduce((sum, spy) => sum + spy.mock.calls.length, 0);
}

interface Server {
  readonly folder: string;
  readonly store: ReturnType<typeof s3Store>;
  readonly put: (name: string, content: string) => unknown;
  /** How often the client has sent anything. */
  readonly requests: () => number;
}

async function pollsWithoutReading({ folder, store, put, requests }: Server) {
  const open = vi.spyOn(store, "open");
  const inbox = await testInbox("sqlite", { files: `${folder}/*.csv`, options: { stores: { [folder]: store } } });
  const send = async (numbers: number[]) => {
    while (numbers.length > 0) await Promise.all(numbers.splice(0, 20).map(async (n) => put(`${n}.csv`, csv(n))));
  };
  await send(range(1, REALLY_LOADED));
  await inbox.poll();
  expect([await inbox.items(), open.mock.calls.length > 0]).toEqual([range(1, REALLY_LOADED), true]);

  // The others are seen by a real poll, and then given the state that a load leaves, to spare a run for each.
  await send(range(REALLY_LOADED + 1, FILES));
  await poll(inbox.repository, { ...inbox.job, inbox: { files: `${folder}/*.csv`, param: "file", ready: "1h" } });
  await inbox.query("update batch_arrival set arrival_state = 'taken'");
  expect(await inbox.column("select count(*) from batch_arrival")).toEqual([FILES]);

  open.mockClear();
  const [statements, before] = [countStatements(), requests()];
  expect(await inbox.poll()).toEqual({ status: "COMPLETED", files: [] });
  const cost = { opened: open.mock.calls.length, requests: requests() - before, statements: statements() };
  if (process.env.BATCHWRIGHT_TEST_INBOX_FILES) console.log(folder, FILES, cost);
  expect(cost.opened).toBe(0);
  // A page of a listing has about 100 names under SFTP, and 1,000 in S3.
  expect(cost.requests).toSatisfy((count: number) => count > 0 && count < 20 + FILES / 50);
  expect(cost.statements).toSatisfy((count: number) => count > 0 && count < 40);

  await put("1.csv", csv(-100));
  await put("again.csv", csv(2));
  expect((await inbox.poll()).files.map(({ state }) => state).sort()).toEqual(["DUPLICATE", "LOADED"]);
}

async function countingProxy(port: number) {
  let requests = 0;
  const proxy = await transferProxy(port, {
    judge({ isReply }) {
      if (!isReply) requests++;
      return undefined;
    },
  });
  return { port: proxy.port, requests: () => requests };
}

const BEHAVIOUR = "is polled without a download, and with no request or query for each file that it has loaded";
const LIMIT = { timeout: 120_000 + FILES * 100 };

describeS3("an inbox in S3", () => {
  test(BEHAVIOUR, LIMIT, async () => {
    const bucket = await testBucket();
    // The bucket's own clean-up takes one request for each object, and has too little time for thousands.
    onTestFinished(async () => {
      for (const keys = await bucket.keys(); keys.length > 0;) {
        const Objects = keys.splice(0, 1000).map((Key) => ({ Key }));
        await bucket.client.send(new DeleteObjectsCommand({ Bucket: bucket.name, Delete: { Objects } }));
      }
    }, LIMIT.timeout);
    const { port, requests } = await countingProxy(bucket.port);
    await pollsWithoutReading({
      folder: bucket.url,
      store: s3Store({ client: bucket.config(port) }),
      put: bucket.put,
      requests,
    });
  });
});

describeSftp("an inbox on an SFTP server", () => {
  test(BEHAVIOUR, LIMIT, async () => {
    const server = await testSftp();
    const { port, requests } = await countingProxy(server.port);
    const put = (name: string, content: string) => writeFileSync(join(server.directory, name), content);
    await pollsWithoutReading({ folder: server.urlAt(port), store: sftpStore(server.options), put, requests });
  });

  test("takes no marker that is older than its file, and learns from a new one of content that a listing hides", async () => {
    const { url, directory, options } = await testSftp();
    const stores = { [url]: sftpStore(options) };
    const inbox = await testInbox("sqlite", { files: `${url}/*.csv`, ready: { marker: ".ok" }, options: { stores } });
    const deliver = async (content: string, markedAt: number) => {
      for (const [name, time] of [
        ["a.csv", 2000],
        ["a.csv.ok", markedAt],
      ] as const) {
        writeFileSync(join(directory, name), content);
        utimesSync(join(directory, name), time, time);
      }
      await inbox.poll();
      await inbox.age();
      await inbox.poll();
      return inbox.items();
    };
    expect(await deliver(csv(1), 1000)).toEqual([]);
    expect(await inbox.owed()).toMatchObject([{ reason: expect.stringMatching(/older than the file/) }]);
    expect(await deliver(csv(1), 3000)).toEqual([1]);
    expect(await deliver(csv(2), 4000)).toEqual([1, 2]);
    expect(await inbox.states()).toEqual(["a.csv LOADED", "a.csv LOADED"]);
  });

  test("learns from the time of access of a delivery with the same name, size and time, and warns without one", async () => {
    const { url, directory, options } = await testSftp();
    const store = sftpStore(options);
    const open = vi.spyOn(store, "open");
    const inbox = await testInbox("sqlite", { files: `${url}/*.csv`, options: { stores: { [url]: store } } });
    const deliver = async (n: number, accessed: number) => {
      writeFileSync(join(directory, "a.csv"), csv(n));
      utimesSync(join(directory, "a.csv"), accessed, 2000);
      return (await inbox.poll()).files.map(({ state }) => state);
    };
    expect([await deliver(1, 2001), await deliver(2, 2002), await deliver(2, 2003)]).toEqual([
      ["LOADED"],
      ["LOADED"],
      [],
    ]);
    open.mockClear();
    await inbox.poll();
    expect([await inbox.items(), open.mock.calls]).toEqual([[1, 2], []]);

    const stat = store.stat.bind(store);
    store.stat = (path) => stat(path).then((entry) => entry && { ...entry, accessed: entry.modified });
    inbox.logged.length = 0;
    await deliver(3, 2004);
    expect(inbox.logged.map(({ message }) => message).join()).toContain("does not record reads");
  });

  test("sees a file that is overwritten at once with one of the same size, and knows a local copy of it", async () => {
    const { url, directory, options } = await testSftp();
    const inbox = await testInbox("sqlite", {
      files: `${url}/*.csv`,
      options: { stores: { [url]: sftpStore(options) } },
    });
    // Past the size up to which local and remote digests are alike.
    const content = (n: number) => `n,padding\n${`${n},${"x".repeat(600_000)}\n`.repeat(2)}`;
    for (const n of [1, 2]) {
      writeFileSync(join(directory, "a.csv"), content(n));
      await inbox.poll();
    }
    inbox.send("copy.csv", content(2));
    await expect(inbox.run("copy.csv")).rejects.toMatchObject({ code: "ALREADY_COMPLETE" });
    expect(await inbox.items()).toEqual([1, 1, 2, 2]);
  });
});
