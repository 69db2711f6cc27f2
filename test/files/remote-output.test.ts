import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import { gunzipSync } from "node:zlib";
import { compositeWriter, iterableReader, job, partitioned, step } from "batchwright";
import {
  csvReader,
  csvWriter,
  field,
  fixedWidthWriter,
  jsonLinesWriter,
  jsonWriter,
  linesWriter,
  mergedOutput,
  parquetWriter,
  s3Store,
  sortStep,
  splitWriter,
  verbatim,
  xlsxWriter,
  xmlWriter,
} from "batchwright/files";
import { purge } from "batchwright/operations";
import { database, tableWriter } from "batchwright/sql";
import { checkWriter } from "batchwright/testing";
import { describe, expect, test } from "vitest";
import { failureOf, range, testBatch } from "../support/batch.ts";
import { onEachDatabase, scratchDirectory, SERVER_URLS, testDatabase } from "../support/databases.ts";
import { describeS3, describeSftp, testBucket, transferProxy } from "../support/file-servers.ts";
import { contentsOf, ownFolder, s3Folder, sftpFolder } from "../support/output-stores.ts";
import { describeWith } from "../support/servers.ts";
import { gate } from "../operations/local-runner.ts";
import { failAfter } from "./steps/run-steps.ts";

const rows = (count) => range(1, count).map((n) => ({ n }));
const csv = (first, last) => `n\n${range(first, last).join("\n")}\n`;

const exporting = (writer, options = {}, items = rows(10)) =>
  step("export", { chunkSize: 3, ...options })
    .read(iterableReader(() => items))
    .write(writer);
const interrupted = (name = "export", chunks = 2) => ({ listeners: [failAfter(name, chunks)] });

/** A folder and a repository. `changes` replaces methods of the store, and `params` tells instances apart. */
async function setUp(folderOf = ownFolder, dialect = "sqlite") {
  const [folder, batch] = await Promise.all([folderOf(), testBatch(dialect)]);
  const storesWith = (changes = {}) => {
    const store = new Proxy(folder.store, { get: (real, name) => changes[name] ?? real[name]?.bind(real) });
    return { [folder.url]: store };
  };
  const run = (steps, changes = {}, params = {}) =>
    batch.launcher.run(job("remote", { steps: [steps].flat(), stores: storesWith(changes) }), params);
  return {
    ...batch,
    folder,
    run,
    stores: storesWith(),
    at: (name) => `${folder.url}/${name}`,
    fail: (...args) => failureOf(run(...args)),
    /** The rows that the repository holds for outputs. */
    kept: async () =>
      (await batch.column("select 1 from BATCH_OUTPUT_SEGMENT union all select 1 from BATCH_STAGED_OUTPUT")).length,
  };
}

const down = () => Promise.reject(new Error("The store is down."));

function onEachStore(folderOf) {
  test("nothing is there until a restart has completed, and then only the file", async () => {
    const { run, fail, at, folder, kept } = await setUp(folderOf);
    await fail(exporting(csvWriter(at("out.csv")), interrupted()));
    expect(await folder.names()).toEqual([]);
    const { steps } = await run(exporting(csvWriter(at("out.csv"))));
    expect(steps[0].read).toBe(4);
    expect(await contentsOf(folder)).toEqual({ "out.csv": csv(1, 10) });
    expect(await kept()).toBe(0);
  });

  test("files that were sealed are published by a restart, and one that was collected is not sent again", async () => {
    const { run, fail, at, folder, logged } = await setUp(folderOf);
    const write = exporting(csvWriter(at("{n}.csv"), { itemsPerFile: 4 }));
    const publish = (path, ...rest) => (path.endsWith("3.csv") ? down() : folder.store.publish(path, ...rest));
    await fail(write, { publish });
    await folder.remove("1.csv");
    await run(write, { stage: down });
    expect(await contentsOf(folder)).toEqual({ "2.csv": csv(5, 8), "3.csv": csv(9, 10) });
    expect(logged.filter(({ message }) => message.includes("collected"))).toHaveLength(1);
  });

  test("a sealed file that is swept away is not taken for collected, or for the old file of its size", async () => {
    const { fail, at, folder } = await setUp(folderOf);
    const write = exporting(csvWriter(at("out.csv"), { overwrite: true }));
    await folder.put("out.csv", csv(1, 10).replace("1", "0"));
    await fail(write, { publish: down });
    await folder.sweep();
    expect((await fail(write)).cause).toMatchObject({ code: "STAGING_DAMAGED" });
  });

  test("a restart completes if the file was collected after the clean-up", async () => {
    const { run, fail, at, folder } = await setUp(folderOf);
    const write = exporting(csvWriter(at("out.csv")));
    await fail(write, { discard: (...args) => folder.store.discard(...args).then(down) });
    await folder.remove("out.csv");
    await run(write);
    expect(await folder.names()).toEqual([]);
  });

  test("a file is replaced only with overwrite or by the instance that wrote it, and higher numbers go", async () => {
    const { run, fail, at, folder } = await setUp(folderOf);
    const writer = (options = {}) => csvWriter(at("{n}.csv"), { itemsPerFile: 4, ...options });
    await folder.put("1.csv", "theirs");
    const refusal = await fail(exporting(writer()), { stage: down });
    expect(refusal.cause).toMatchObject({ code: "OUTPUT_EXISTS" });
    const again = step("again")
      .read(iterableReader(() => rows(5)))
      .write(writer());
    await run([exporting(writer({ overwrite: true })), again]);
    expect(await contentsOf(folder)).toEqual({ "1.csv": csv(1, 4), "2.csv": csv(5, 5) });
    await run(exporting(writer({ overwrite: true, writeEmpty: false }), {}, []), {}, { day: 2 });
    expect(await folder.names()).toEqual([]);
  });

  test("a file that comes after the seal is left alone, until it has been moved away", async () => {
    const { run, fail, at, folder } = await setUp(folderOf);
    const write = exporting(csvWriter(at("out.csv")));
    await fail(write, { publish: down });
    await folder.put("out.csv", "theirs");
    expect((await fail(write)).cause).toMatchObject({ code: "OUTPUT_EXISTS" });
    expect(String(await folder.get("out.csv"))).toBe("theirs");
    await folder.remove("out.csv");
    await run(write);
    expect(await contentsOf(folder)).toEqual({ "out.csv": csv(1, 10) });
  });

  test("what a replaced owner begins after the clean-up is removed by any later launch, and by a purge", async () => {
    const { run, fail, at, folder, repository, stores } = await setUp(folderOf);
    const write = exporting(csvWriter(at("out.csv"), { overwrite: true }));
    let wake: () => unknown = down;
    await fail(write, {
      stage(path, _blocks, { owner, epoch }) {
        wake = () => folder.store.stage(path, Readable.from([]), { owner, epoch });
        return down();
      },
    });
    await run(write);
    const chances = [
      () => expect(run(write)).rejects.toThrow("already complete"),
      () => run(write, {}, { day: 2 }),
      () => purge(repository, { olderThan: "0s", stores }),
    ];
    for (const chance of chances) {
      await wake();
      expect(await folder.names()).not.toEqual(["out.csv"]);
      await chance();
      expect(await folder.names()).toEqual(["out.csv"]);
    }
  });

  test("abandoning removes what was staged, and a purge what that could not reach", async () => {
    const { fail, at, folder, kept, operator, repository, stores } = await setUp(folderOf);
    const sealed = (name) => fail(exporting(csvWriter(at(name))), { publish: down }, { name });
    const [first, second] = [await sealed("a.csv"), await sealed("b.csv")];
    const staged = (await folder.names()).length;
    await operator.abandon(first.execution.id, { stores });
    expect(await folder.names()).toHaveLength(staged / 2);

    const unreachable = { [folder.url]: { publish: down, discard: down } };
    await expect(operator.abandon(second.execution.id, { stores: unreachable })).rejects.toThrow("is down");
    const report = await purge(repository, { olderThan: "0s", stores: unreachable });
    expect(report).toMatchObject({ instances: 1, unreached: [expect.stringContaining("b.csv")] });
    expect(await purge(repository, { olderThan: "0s", stores: (name) => ({ remote: stores })[name] })).toMatchObject({
      instances: 1,
    });
    expect([await folder.names(), await kept()]).toEqual([[], 0]);
  });

  // It makes hundreds of requests.
  if (folderOf !== ownFolder && process.env.BATCHWRIGHT_TEST_RUNS === undefined) return;
  test("the writer passes checkWriter", async () => {
    const folder = await folderOf();
    const check = checkWriter({
      writer: () => csvWriter(`${folder.url}/{n}.csv`, { itemsPerFile: 2 }),
      items: rows(3),
      stores: { [folder.url]: folder.store },
      output: () => contentsOf(folder),
      expected: { "1.csv": csv(1, 2), "2.csv": csv(3, 3) },
      reset: async () => Promise.all((await folder.names()).map(folder.remove)),
    });
    await expect(check).resolves.toBeUndefined();
  });
}

describe("in a store of the job's own", () => onEachStore(ownFolder));
describeS3("in S3", () => onEachStore(s3Folder));
describeS3("through a connection that loses replies", () =>
  test("a file is delivered once, without a restart", async () => {
    const [bucket, { launcher }] = await Promise.all([testBucket(), testBatch("sqlite")]);
    // The first request to send a part, and the first to complete the upload.
    const due = new Set([/^PUT .*partNumber=/, /^POST .*uploadId=/]);
    const { port } = await transferProxy(bucket.port, {
      judge({ bytes }) {
        const request = [...due].find((pattern) => pattern.test(bytes.toString("latin1", 0, 300)));
        return request && due.delete(request) ? "unanswered" : undefined;
      },
    });
    const stores = { "s3://": s3Store({ client: bucket.config(port) }) };
    await launcher.run(job("remote", { steps: [exporting(csvWriter(`${bucket.url}/out.csv`))], stores }));
    expect([due.size, await bucket.keys(), await bucket.uploads()]).toEqual([0, ["out.csv"], []]);
    expect(String(await bucket.get("out.csv"))).toBe(csv(1, 10));
  }),
);
describeSftp("over SFTP", () => onEachStore(sftpFolder));

test("every format resumes, and gives the bytes that it gives on a disk", async () => {
  const { run, fail, at, folder } = await setUp();
  const directory = scratchDirectory();
  const fields = { n: field.integer({ width: 4 }) };
  const writers = (path) => [
    csvWriter(path("out.csv"), { bom: true }),
    csvWriter(path("{nn}.csv.gz"), { itemsPerFile: 4 }),
    fixedWidthWriter(path("out.dat"), { fields }),
    jsonWriter(path("out.json")),
    jsonLinesWriter(path("out.jsonl")),
    xmlWriter(path("out.xml"), { root: "all", element: "row" }),
    xlsxWriter(path("out.xlsx")),
    parquetWriter(path("out.parquet")),
    splitWriter({ by: ({ n }) => n % 3, to: (name) => jsonWriter(path(`split-${name}.json`)) }),
  ];
  const writer = compositeWriter([...writers(at), ...writers((name) => join(directory, name))]);
  await fail(exporting(writer, interrupted()));
  await fail(exporting(writer, interrupted("export", 2)));
  await run(exporting(writer));
  const names = readdirSync(directory).sort();
  expect(names).toHaveLength(13);
  expect(await folder.names()).toEqual(names);
  for (const name of names) expect(await folder.get(name), name).toEqual(readFileSync(join(directory, name)));
});

test("a sort resumes in either half on an empty disk", async () => {
  const { run, fail, at, folder } = await setUp();
  const directory = join(scratchDirectory(), "runs");
  const input = join(scratchDirectory(), "in.csv");
  writeFileSync(input, `n\n${range(1, 5000).reverse().join("\n")}\n`);
  const options = { by: [{ number: "n" }], memory: "64KiB", chunkSize: 1000, directory };
  const sort = (more = {}) =>
    sortStep("sort", { ...options, from: csvReader(input), to: verbatim(at("out.csv")), ...more });
  for (const half of ["sort.read", "sort.write"]) {
    await fail(sort(interrupted(half, 3)));
    rmSync(directory, { recursive: true });
  }
  await run(sort());
  expect(await contentsOf(folder)).toEqual({ "out.csv": csv(1, 5000) });
  expect(readdirSync(directory)).toEqual([]);
});

onEachDatabase("a large file", (dialect) => {
  const items = range(1, 24).map((n) => ({ n: String(n).padEnd(500_000, "x") }));

  /** Fails after `chunks` chunks if that is given, and then completes. Resolves to how often the last run has uploaded. */
  async function uploadsFor({ chunks = 0, options = {}, through = (blocks, _isFirst, _lastChunk) => blocks }) {
    const { run, fail, at, folder } = await setUp(ownFolder, dialect);
    const write = (more) => exporting(jsonWriter(at("out.json")), { chunkSize: 2, ...options, ...more }, items);
    if (chunks > 0) await fail(write(interrupted("export", chunks)));
    expect(await folder.names()).toEqual([]);
    const [sizes, lastChunk] = [[], gate()];
    const listeners = [{ afterChunk: ({ totals }) => (totals.read === items.length ? lastChunk.open() : undefined) }];
    const stage = (path, blocks, given) =>
      folder.store.stage(path, through(blocks, sizes.push(given.size) === 1, lastChunk.opened), given);
    await run(write({ listeners }), { stage });
    expect(await folder.names()).toEqual(["out.json"]);
    expect(isDeepStrictEqual(JSON.parse(String(await folder.get("out.json"))), items)).toBe(true);
    return sizes.map((size) => (size > items.length * 500_000 ? "at the seal" : "early"));
  }

  test("is uploaded once, while it is written, also after a restart", async () => {
    expect(await uploadsFor({ chunks: 6 })).toEqual(["early"]);
  });

  test("does not wait for an upload that falls behind", async () => {
    async function* through(blocks, _isFirst, lastChunk) {
      await lastChunk;
      yield* blocks;
    }
    expect(await uploadsFor({ through })).toEqual(["early"]);
  });

  test("is uploaded anew if the early upload fails", async () => {
    async function* through(blocks, isFirst) {
      for await (const block of blocks) yield isFirst ? await down() : block;
    }
    expect(await uploadsFor({ through })).toEqual(["early", "at the seal"]);
  });

  test("is whole after an atomic step", async () => {
    expect(await uploadsFor({ options: { atomic: true } })).toContain("early");
  });
});

describe("a merged output", () => {
  const stepsFor = (output, options = {}, on?) => [
    partitioned("parts", {
      by: () => ({ a: { first: 1, last: 10 }, none: { first: 1, last: 0 }, b: { first: 11, last: 20 } }),
      step: ({ first, last }) => exporting(output.part, options, rows(last).slice(first - 1)),
      workers: 1,
      on,
    }),
    output.merge("merge"),
  ];

  test("keeps its parts out of the store", async () => {
    const { run, fail, at, folder, kept } = await setUp();
    const output = mergedOutput(csvWriter(at("out.csv.gz")));
    await fail(stepsFor(output, interrupted("export:b")));
    await fail(stepsFor(output), { stage: down });
    expect(await folder.names()).toEqual([]);
    await run(stepsFor(output));
    expect(await folder.names()).toEqual(["out.csv.gz"]);
    expect(String(gunzipSync(await folder.get("out.csv.gz")))).toBe(csv(1, 20));
    expect(await kept()).toBe(0);
  });

  test("is refused while a part is unfinished", async () => {
    const { fail, at, folder } = await setUp();
    const output = mergedOutput(csvWriter(at("out.csv")));
    const [parts] = stepsFor(output, interrupted("export:a"), { FAILED: [output.merge("merge")] });
    const { execution } = await fail(parts);
    expect(JSON.stringify(execution.steps.find(({ name }) => name === "merge"))).toContain("partition 1 has not");
    expect(await folder.names()).toEqual([]);
  });
});

onEachDatabase("a remote output's segments", (dialect) => {
  test.each([
    ["with the rows of a table", async (batch) => [batch, {}]],
    ["in an atomic step", async (batch) => [batch, { atomic: true }]],
    [
      "beside a business database",
      async () => {
        const business = await testDatabase(dialect);
        await business.query("create table items (n integer)");
        return [business, { database: database(business.url) }];
      },
    ],
  ])("commit %s, past a skipped item and a restart", async (_, targetOf) => {
    const batch = await setUp(ownFolder, dialect);
    const [target, given] = await targetOf(batch);
    await target.query("create unique index one_each on items (n)");
    const long = (n) => `${n}é\\`.padEnd(n === 2 ? 2_500_000 : 0, "x");
    const text = linesWriter(batch.at("out.txt"));
    const lines = {
      ...text,
      async open(state, scope) {
        const open = await text.open(state, scope);
        return {
          ...open,
          write: (some, chunk) =>
            open.write(
              some.map(({ n }) => long(n)),
              chunk,
            ),
        };
      },
    };
    const items = rows(10).toSpliced(4, 0, { n: 1 });
    const write = (more) =>
      exporting(compositeWriter([lines, tableWriter("items")]), { ...given, skip: { limit: 1 }, ...more }, items);
    await (given.atomic ? batch.fail(write({}), { stage: down }) : batch.fail(write(interrupted())));
    await batch.run(write({}));
    expect(String(await batch.folder.get("out.txt")) === `${range(1, 10).map(long).join("\n")}\n`).toBe(true);
    expect(await target.column("select n from items order by n")).toEqual(range(1, 10));
    expect(await batch.kept()).toBe(0);
  });
});

// In SQLite nobody can take over during a seal, which holds the write lock.
describeWith(SERVER_URLS.postgres)("a remote writer that has been replaced", () => {
  test("sends no byte to the upload that it has begun", async () => {
    const { fail, at, folder, query } = await setUp(ownFolder, "postgres");
    let received = 0;
    async function* counted(blocks) {
      await query("update batch_checkpoint set epoch = epoch + 1");
      for await (const block of blocks) yield ((received += block.length), block);
    }
    let refusal: unknown;
    async function stage(path, blocks, options) {
      refusal = await folder.store.stage(path, counted(blocks), options).catch(({ code }) => code);
      // With no real successor, the step needs its claim back in order to end.
      await query("update batch_checkpoint set epoch = epoch - 1");
      return down();
    }
    await fail(exporting(csvWriter(at("out.csv"))), { stage });
    expect([refusal, received]).toEqual(["OWNERSHIP_LOST", 0]);
  });
});

describe("a remote writer refuses", () => {
  test("a web address or a folder when it is made, and an unknown scheme before anything is stored", async () => {
    expect(() => csvWriter("https://example.invalid/out.csv?token=hunter2")).toThrow(/^(?!.*hunter2).*only be read/);
    expect(() => csvWriter("own://host/folder/")).toThrow("names no file");
    const { run, column } = await setUp();
    await expect(run(exporting(csvWriter("gopher://host/out.csv")))).rejects.toThrow("No store serves");
    expect(await column("select 1 from BATCH_JOB_INSTANCE")).toEqual([]);
  });

  test("another writer of the same path", async () => {
    const { fail, at } = await setUp();
    const writer = compositeWriter([csvWriter(at("out.csv")), csvWriter(at("out.csv"))]);
    expect((await fail(exporting(writer))).message).toContain("has the same path");
  });

  test("to resume from segments that have changed, or under another name", async () => {
    const { fail, at, query } = await setUp();
    await fail(exporting(csvWriter(at("out.csv")), interrupted()));
    expect((await fail(exporting(csvWriter(at("other.csv"))))).cause).toMatchObject({ code: "STAGING_DAMAGED" });
    await query("update BATCH_OUTPUT_SEGMENT set content = zeroblob(length(content)) where first_byte > 0");
    expect((await fail(exporting(csvWriter(at("out.csv"))))).cause).toMatchObject({ code: "STAGING_DAMAGED" });
  });

  test("to complete if its upload vanishes before it is published", async () => {
    const { fail, at } = await setUp();
    const { cause } = await fail(exporting(csvWriter(at("out.csv"))), { publish: async () => "collected" });
    expect(cause).toMatchObject({ code: "STAGING_DAMAGED" });
  });

  test("to publish under another name than it has sealed", async () => {
    const { fail, at } = await setUp();
    await fail(exporting(csvWriter(at("a/out.csv"))), { publish: down });
    expect((await fail(exporting(csvWriter(at("b/out.csv"))))).cause).toMatchObject({ code: "OUTPUT_RENAMED" });
  });
});
