import { appendFileSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { gzipSync, inflateSync } from "node:zlib";
import { compositeWriter, iterableReader, job, partitioned, step, tasklet } from "batchwright";
import * as files from "batchwright/files";
import { checkFile, csvReader, eachFile, fileParts, httpsStore, moveStep } from "batchwright/files";
import { checkReader } from "batchwright/testing";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { failureOf, insertItems, range, testBatch } from "../../support/batch.ts";
import { scratchDirectory } from "../../support/databases.ts";
import { describeS3, testHttps } from "../../support/file-servers.ts";
import { csv, fields, onEachServer, refusing, remoteSteps } from "./remote.ts";

const MIB = 1024 * 1024;

/** A hundred records in 10 MiB. */
const large = (change = (n): string | number => n) =>
  `n,filler\n${range(1, 100)
    .map((n) => `${change(n)},${"x".repeat(MIB / 10)}\n`)
    .join("")}`;

function failingOnce() {
  let hasFailed = false;
  return tasklet("report", () => {
    if (!hasFailed) throw ((hasFailed = true), new Error("Not now."));
  });
}

const pathOf = (url: string) => new URL(url).pathname;

onEachServer("a remote input", (kind) => {
  test("passes the readers' conformance suite, as one file and as a glob with gzip", async () => {
    const { at, stores } = await remoteSteps(kind, { "a-2.csv": "n\n1\n2", "a-10.csv": gzipSync("n\n3\n") });
    const check = (name, ...numbers) =>
      checkReader({
        stores,
        expected: numbers.map((n) => ({ n })),
        reader: (options) => csvReader(at(name), { fields, ...options }),
      });
    await expect(check("a-2.csv", 1, 2)).resolves.toBeUndefined();
    await expect(check("a-*.csv", 1, 2, 3)).resolves.toBeUndefined();
  });

  test("resumes in every format, and as the input of a sort and a merge", async () => {
    const { at, put, run, failure, load, items, reader } = await remoteSteps(kind, { "in.csv": csv(1, 2, 3) });
    const directory = scratchDirectory();
    const formats = {
      json: [files.jsonWriter, files.jsonReader],
      jsonl: [files.jsonLinesWriter, files.jsonLinesReader],
      xlsx: [files.xlsxWriter, (path) => files.xlsxReader(path, { fields })],
      parquet: [files.parquetWriter, files.parquetReader],
    } satisfies Record<string, [unknown, unknown]>;
    const source = () => iterableReader(() => range(1, 3).map((n) => ({ n })));
    const steps = Object.entries(formats).flatMap(([name, [writer, readerOf]]) => {
      let calls = 0;
      return [
        step(`write ${name}`)
          .read(source())
          .write(writer(join(directory, name))),
        tasklet(`send ${name}`, async () => {
          await put(name, readFileSync(join(directory, name)));
        }),
        load(name, readerOf(at(name)), () => refusing(3)(++calls)),
      ];
    });
    for (const _ in formats) expect(await failure(...steps)).toContain("Not this one.");
    const by = [{ number: "n" }] as const;
    await run(
      ...steps,
      files.sortStep("sort", {
        from: reader("in.csv"),
        by: [{ number: "n", descending: true }],
        to: files.verbatim(join(directory, "sorted")),
      }),
      load("merge", files.mergeReader([reader("in.csv"), reader("in.csv")], { by })),
    );
    expect((await items()).map(Number)).toEqual(range(1, 3).flatMap((n) => Array(6).fill(n)));
    expect(readFileSync(join(directory, "sorted"), "utf8")).toBe(csv(3, 2, 1));
  });

  test("is downloaded once by each step, in a format that reads at random and after another step", async () => {
    const { at, put, run, load, downloaded, items } = await remoteSteps(kind, { "in.csv": csv(1, 2) });
    const local = join(scratchDirectory(), "in");
    const writers = [files.xlsxWriter(`${local}.xlsx`), files.parquetWriter(`${local}.parquet`)];
    const making = step("make").read(iterableReader(() => [{ n: 3 }]));
    await (await testBatch("sqlite")).launcher.run(job("make", { steps: [making.write(compositeWriter(writers))] }));
    const contents = ["xlsx", "parquet"].map((ending) => [`in.${ending}`, readFileSync(`${local}.${ending}`)] as const);
    for (const [name, content] of contents) await put(name, content);
    await run(
      load("xlsx", files.xlsxReader(at("in.xlsx"), { fields })),
      load("parquet", files.parquetReader(at("in.parquet"))),
      load("first", "in.csv"),
      load("second", "in.csv"),
    );
    expect((await items()).map(Number)).toEqual([1, 1, 2, 2, 3, 3]);
    expect(downloaded()).toBe(contents.reduce((sum, [, { length }]) => sum + length, 2 * csv(1, 2).length));
  });

  test("is read from its server where there is no room for a copy", async () => {
    const { run, load, items } = await remoteSteps(kind, { "in.csv": csv(1) });
    vi.stubEnv("TMPDIR", join(scratchDirectory(), "missing"));
    onTestFinished(() => void vi.unstubAllEnvs());
    await run(load("first", "in.csv"), load("second", "in.csv"));
    expect(await items()).toEqual([1, 1]);
  });

  test("goes on when it has been mended, and is refused when its committed part has changed", async () => {
    const { run, failure, load, put, items, reader } = await remoteSteps(kind, {
      "in.csv": large((n) => (n === 61 ? "?" : n)),
    });
    const steps = () => [load("load", reader("in.csv"), undefined, 20), load("again", "in.csv", undefined, 100)];
    await failure(...steps());
    await put(
      "in.csv",
      large((n) => (n === 2 ? 7 : n)),
    );
    expect(await failure(...steps())).toMatch(/in\.csv has changed within its first/);
    await put("in.csv", large());
    await run(...steps());
    expect(await items()).toEqual(range(1, 100).flatMap((n) => [n, n]));
  });

  test("binds later steps, and is checked again once it has changed, even to the same size", async () => {
    const { run, failure, load, put, items, reader } = await remoteSteps(kind, { "in.csv": csv(1, 2) });
    const steps = (bad?) => [
      checkFile("check", reader("in.csv")),
      load("debit", "in.csv", refusing(bad)),
      report,
      load("credit", "in.csv"),
    ];
    const report = failingOnce();
    await failure(...steps(1));
    await put("in.csv", csv(3, "?"));
    expect(await failure(...steps())).toMatch(/"check".*in\.csv:3/);
    await put("in.csv", csv(3, 4));
    expect(await failure(...steps())).toContain("Not now.");
    await put("in.csv", csv(5, 6));
    expect(await failure(...steps())).toMatch(/in\.csv has changed since step "debit" read it/);
    await put("in.csv", csv(3, 4));
    await run(...steps());
    expect(await items()).toEqual([3, 3, 4, 4]);
  });

  test("commits nothing of content that arrives while it is read", async () => {
    const { failure, load, put, items } = await remoteSteps(kind, { "in.csv": large() });
    const replace = (n) =>
      n === 1 &&
      put(
        "in.csv",
        large((each) => each + 1000),
      );
    expect(await failure(load("load", "in.csv", replace))).toContain("changed or removed while it was in use");
    expect(Math.max(0, ...(await items()))).toBeLessThan(100);
  });

  test("may be absent, and a name that looks like a glob is a name", async () => {
    const { run, failure, load, reader, items, at } = await remoteSteps(kind, { "a [1].csv": csv(1) });
    expect(await failure(load("one", "none.csv"))).toContain("allowNoFiles");
    await run(
      load("one", reader("none.csv", { allowNoFiles: true })),
      load("many", reader("none/*.csv", { allowNoFiles: true })),
      load("named", "a [1].csv"),
      moveStep("archive", { from: at("none.csv"), to: at("archive/") }),
    );
    expect(await items()).toEqual([1]);
  });

  test("is partitioned by parts and by files, and a mended part resumes", async () => {
    const { run, failure, load, put, reader, items, at } = await remoteSteps(kind, {
      "in.csv": csv(...range(1, 10), "?", 12),
      "each/a.csv": csv(13),
      "each/b.csv": csv(14),
    });
    const parts = fileParts(reader("in.csv"), { parts: 3 });
    const steps = [
      partitioned("parts", { by: parts, step: (part) => load("part", parts.reader(part)) }),
      partitioned("files", {
        by: eachFile(at("each/*")),
        step: ({ path }) => load("file", csvReader(path, { fields })),
      }),
    ];
    await failure(...steps);
    await put("in.csv", csv(...range(1, 12)));
    await run(...steps);
    expect(await items()).toEqual(range(1, 14));
  });
});

describeS3("an input whose ETag is unchanged", () => {
  test("is resumed, moved and reported complete without a second download", async () => {
    const { run, failure, load, items, downloaded, at, get, names } = await remoteSteps("s3", { "in.csv": large() });
    const [report, archive] = [failingOnce(), moveStep("archive", { from: at("in.csv"), to: at("archive/") })];
    const steps = (bad?) => [load("load", "in.csv", refusing(bad), 10), report, archive];
    await failure(...steps(91));
    downloaded();
    expect(await failure(...steps())).toContain("Not now.");
    expect(downloaded()).toBeLessThan(2.1 * MIB);
    await run(...steps());
    expect([downloaded(), await names(), await items()]).toEqual([0, ["archive/in.csv"], range(1, 100)]);
    expect((await get("archive/in.csv")).equals(Buffer.from(large()))).toBe(true);
  });

  test("has the digest of an uninterrupted read after a resume, and a second launch does not download it", async () => {
    const { run, failure, load, downloaded, column, put, reader } = await remoteSteps("s3", { "in.csv": large() });
    const steps = (bad?) => [checkFile("check", reader("in.csv")), load("load", "in.csv", refusing(bad), 10)];
    for (const bad of [31, 91]) await failure(...steps(bad));
    await run(...steps());
    const digests = await column("select content_digest from BATCH_INPUT");
    expect(digests).toEqual([expect.any(String), digests[0]]);
    downloaded();
    await expect(run(...steps())).rejects.toMatchObject({ changedInputs: [] });
    expect(downloaded()).toBe(0);
    await put("in.csv", csv(1));
    await expect(run(...steps())).rejects.toMatchObject({ changedInputs: [expect.stringContaining("in.csv")] });
  });

  test("resumes at the very end of a segment of its digest", async () => {
    const content = ["n", ...range(1, 7)].map((n) => `${n},`.padEnd(MIB / 4 - 1, "x") + "\n").join("");
    const { run, failure, load, items } = await remoteSteps("s3", { "in.csv": content });
    const steps = (bad?) => [load("load", "in.csv", refusing(bad), 1), load("again", "in.csv")];
    for (const bad of [4, 5]) await failure(...steps(bad));
    await run(...steps());
    expect(await items()).toEqual(range(1, 7).flatMap((n) => [n, n]));
  });

  test("is not downloaded again as a finished file of a glob, nor as a finished part", async () => {
    const { run, failure, load, items, downloaded, reader } = await remoteSteps("s3", {
      "a.csv": large(),
      "b.csv": csv(101, 102, 103),
    });
    const parts = fileParts(reader("a.csv"), { parts: 2 });
    const steps = (bad?, badPart?) => [
      load("glob", "*.csv", refusing(bad)),
      partitioned("parts", { by: parts, step: (part) => load("part", parts.reader(part), refusing(badPart), 10) }),
    ];
    await failure(...steps(103));
    downloaded();
    await run(steps()[0], failingOnce()).catch(() => undefined);
    expect(downloaded()).toBeLessThan(100);
    await failure(...steps(undefined, 95));
    downloaded();
    await run(...steps());
    expect(downloaded()).toBeLessThan(3 * MIB);
    expect(await items()).toEqual([...range(1, 100).flatMap((n) => [n, n]), 101, 102, 103]);
  });
});

describeS3("an input on SFTP", () => {
  test("is not taken for unchanged because its size and time are", async () => {
    const { run, failure, load, put, at, names } = await remoteSteps("sftp", { "in.csv": csv(1, 2, 3) });
    const replace = async (content) => {
      const { mtime } = statSync(pathOf(at("in.csv")));
      await put("in.csv", content);
      utimesSync(pathOf(at("in.csv")), mtime, mtime);
    };
    const [report, archive] = [failingOnce(), moveStep("archive", { from: at("in.csv"), to: at("archive/") })];
    await failure(load("load", "in.csv", refusing(3)));
    await replace(csv(7, 2, 3));
    expect(await failure(load("load", "in.csv"))).toContain("has changed within");
    await replace(csv(1, 2, 3));
    await failure(load("load", "in.csv"), report);
    await replace(csv(7, 8, 9));
    await run(load("load", "in.csv"), report, archive);
    expect(await names()).toEqual(["in.csv"]);
  });

  test("does not commit a last line that was cut short", async () => {
    const { run, failure, load, at, items } = await remoteSteps("sftp", { "in.csv": "n\n1\n2" });
    await failure(load("load", "in.csv", (n) => n === 2 && appendFileSync(pathOf(at("in.csv")), "3\n")));
    await run(load("load", "in.csv"));
    expect(await items()).toEqual([1, 23]);
  });

  test("is the same work however its URL is spelt, and its password is stored nowhere", async () => {
    const { launcher, url, stores, load, items, column, query, names } = await remoteSteps("sftp", {
      "a.csv": csv(1, 2, 3),
      "b.csv": csv(4),
    });
    let bad: number | undefined = 3;
    const sorted = files.verbatim(join(scratchDirectory(), "sorted"));
    const importing = job("import", {
      stores,
      params: z.object({ glob: z.string() }),
      steps: ({ glob }) => [
        checkFile("check", csvReader(glob)),
        load("load", csvReader(glob, { fields }), refusing(bad)),
        files.sortStep("sort", { from: csvReader(glob), by: [{ number: "n" }], to: sorted }),
        moveStep("archive", { from: glob, to: glob.replace("*.csv", "done/") }),
      ],
    });
    const glob = `${url.replace("@", ":hunter2hunter2@")}/*.csv`;
    await failureOf(launcher.run(importing, { glob }));
    bad = undefined;
    await launcher.run(importing, { glob });
    for (const other of [`${url}/*.csv`, `${url.replace("sftp", "SFTP")}/.//*.csv`])
      await expect(launcher.run(importing, { glob: other })).rejects.toThrow(/already complete/);
    expect([await items(), await names()]).toEqual([range(1, 4), ["done/a.csv", "done/b.csv"]]);
    const tables = await column("select name from sqlite_master where type = 'table'");
    const stored = JSON.stringify(await Promise.all(tables.map((table) => query(`select * from ${String(table)}`))));
    const lists = [...stored.matchAll(/"(eJ[\w+/=]+)/g)].map(([, list]) =>
      inflateSync(Buffer.from(list, "base64")).toString(),
    );
    expect(lists.join()).toContain("a.csv");
    expect(stored + lists.join()).not.toContain("hunter2");
  });
});

describeS3("an input at a signed address", () => {
  test("is resumed under a new signature, as the same work", async () => {
    const { url, ca } = await testHttps(new Map([["/in.csv", Buffer.from(csv(1, 2, 3))]]));
    const { launcher, items } = await testBatch("sqlite");
    const launch = (day, bad?) => {
      const importing = job("import", {
        stores: { "https://": httpsStore({ ca }) },
        params: z.object({ file: z.string() }),
        steps: ({ file }) => [
          checkFile("check", csvReader(file)),
          step("load", { chunkSize: 2 })
            .read(csvReader(file, { fields }))
            .process(({ n }) => (refusing(bad)(n), n))
            .write(insertItems),
        ],
      });
      return launcher.run(importing, {
        file: `${url}/in.csv?X-Amz-Date=${day}&X-Amz-Signature=0123456789abcdef${day}`,
      });
    };
    await failureOf(launch(1, 3));
    await launch(2);
    await expect(launch(3)).rejects.toThrow(/already complete/);
    expect(await items()).toEqual([1, 2, 3]);
  });
});
