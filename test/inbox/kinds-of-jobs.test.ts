// @module-tag slow
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { job, jobStep, lateBound, partitioned, step, type Step } from "batchwright";
import { checkFile, csvReader, field, fileParts } from "batchwright/files";
import { database, tableWriter } from "batchwright/sql";
import { enqueue } from "batchwright/workers";
import * as openpgp from "openpgp";
import { describe, expect, test, vi } from "vitest";
import { describeWithPeers, zipOf } from "../files/packaging/peers.ts";
import { insertItems } from "../support/batch.ts";
import { onEachDatabase, testDatabase } from "../support/databases.ts";
import { describeRedis, localWorker } from "../workers/cluster.ts";
import { csv, loadStep, testInbox } from "./support.ts";

const fields = { n: field.integer() };
const { publicKey, privateKey: key } = await openpgp.generateKey({ userIDs: { name: "us" } });
const decrypt = { key };

async function encrypted(text: string) {
  const [message, encryptionKeys] = [
    await openpgp.createMessage({ text }),
    await openpgp.readKey({ armoredKey: publicKey }),
  ];
  return String(await openpgp.encrypt({ message, encryptionKeys }));
}

type Pack = (text: string, turn: number) => string | Buffer | Promise<string>;

async function expectLoadedOnce(inbox: Awaited<ReturnType<typeof testInbox>>, pack: Pack) {
  for (const [turn, text] of [csv(1, 2, 3), csv(1, 2, 3), csv(4)].entries())
    inbox.send(`${turn}.csv`, await pack(text, turn));
  expect((await inbox.poll()).files).toMatchObject([
    { state: "LOADED" },
    { state: "DUPLICATE", reason: expect.stringMatching(/packaged anew, and has the content that execution 1 /) },
    { state: "LOADED" },
  ]);
  expect([await inbox.items(), await inbox.owed()]).toEqual([[1, 2, 3, 4], []]);
}

onEachDatabase("content that is encrypted anew", (dialect) => {
  test("is a duplicate, unless a person means to load it again", async () => {
    const inbox = await testInbox(dialect, { steps: (file) => [loadStep(file, { decrypt })] });
    await expectLoadedOnce(inbox, encrypted);
    await expect(inbox.run("1.csv")).rejects.toThrow("packaged anew");
    await inbox.run("1.csv", true);
    expect(await inbox.items()).toEqual([1, 1, 2, 2, 3, 3, 4]);
  });
});

describe("content that is packaged anew is a duplicate", () => {
  const late = (file: string) =>
    step("load")
      .read(lateBound(() => csvReader(file, { fields, decrypt })))
      .process(({ n }) => n)
      .write(insertItems);
  test.each<[string, (file: string) => Step[]]>([
    ["a check", (file) => [checkFile("check", csvReader(file, { decrypt })), loadStep(file, { decrypt })]],
    ["an atomic step", (file) => [{ ...loadStep(file, { decrypt }), options: { chunkSize: 1, atomic: true } }]],
    ["a nested job", (file) => [jobStep("nested", job("inner", { steps: [late(file)] }))]],
    ["a partition", (file) => [partitioned("all", { by: () => ({ only: {} }), step: () => late(file) })]],
  ])("when %s is the first to read it", async (_, steps) => {
    await expectLoadedOnce(await testInbox("sqlite", { steps }), encrypted);
  });

  test("as gzip", async () => {
    await expectLoadedOnce(await testInbox("sqlite"), (text, turn) => gzipSync(text, { level: turn }));
  });

  describeWithPeers("as a zip", () => {
    test("whatever its members are named, and not because one of them is the same", async () => {
      const steps = (file: string) => [
        checkFile("rates", csvReader(file, { member: "rates" })),
        loadStep(file, { member: "*.csv" }),
      ];
      await expectLoadedOnce(await testInbox("sqlite", { steps }), (text, turn) =>
        readFileSync(zipOf({ [`${turn}.csv`]: text, rates: csv(9) })),
      );
    });
  });
});

test("an encrypted file that is mended resumes in its business database, and is then known in any wrapping", async () => {
  const business = await testDatabase("sqlite");
  await business.query("create table items (n integer)");
  const inbox = await testInbox("sqlite", {
    steps: (file) => [
      step("load", { chunkSize: 2 })
        .read(csvReader(file, { fields, decrypt }))
        .write(tableWriter("items", { database: database(business.url) })),
    ],
  });
  for (const [name, text] of [
    ["a.csv", csv(1, 2, "x")],
    ["a.csv", csv(1, 2, 3)],
    ["b.csv", csv(1, 2, 3)],
  ] as const) {
    inbox.send(name, await encrypted(text));
    await inbox.poll();
  }
  expect(await inbox.states()).toEqual(["a.csv LOADED", "b.csv DUPLICATE"]);
  expect(await business.column("select n from items")).toEqual([1, 2, 3]);
});

test.each<[string, (file: string) => Step]>([
  ["nested", (file) => jobStep("nested", job("inner", { steps: [loadStep(file)] }))],
  [
    "partitioned",
    (file) => {
      const parts = fileParts(csvReader(file, { fields }), { parts: 1 });
      const load = (part: Parameters<typeof parts.reader>[0]) =>
        step("load", { chunkSize: 2 })
          .read(parts.reader(part))
          .process(({ n }) => n)
          .write(insertItems);
      return partitioned("all", { by: parts, step: load });
    },
  ],
])("a file that takes the name of one that a %s job has half loaded waits for a person", async (_, stepOf) => {
  const inbox = await testInbox("sqlite", { steps: (file) => [stepOf(file)] });
  for (const text of [csv(1, 2, "x"), csv(1, 2, 3)]) {
    inbox.send("a.csv", text);
    await inbox.poll();
  }
  expect([await inbox.states(), await inbox.items()]).toEqual([
    ["a.csv FAILED", "a.csv WAITING"],
    [1, 2],
  ]);
  await inbox.run("a.csv");
  await inbox.poll();
  expect([await inbox.states(), await inbox.items()]).toEqual([["a.csv LOADED"], [1, 2, 3]]);
});

describeRedis("a queued launch", () => {
  test("and a poll load each content once, whatever its name", async () => {
    const inbox = await testInbox("sqlite", { options: { version: 1 } });
    const queue = process.env.BATCHWRIGHT_TEST_REDIS;
    await localWorker(inbox.repository, inbox.job);
    for (const [name, n] of [
      ["a.csv", 1],
      ["a.csv", 2],
      ["b.csv", 1],
    ] as const) {
      inbox.send(name, csv(n));
      await enqueue(inbox.repository, inbox.job, { file: inbox.path(name) }, { queue });
      await vi.waitUntil(async () => (await inbox.column("select 1 from batch_queued_launch")).length === 0, {
        timeout: 60_000,
      });
    }
    await inbox.poll();
    expect(await inbox.states()).toEqual(["a.csv LOADED", "a.csv LOADED", "b.csv DUPLICATE"]);
    expect(await inbox.items()).toEqual([1, 2]);
  });
});
