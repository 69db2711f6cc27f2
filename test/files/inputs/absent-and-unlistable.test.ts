import { randomBytes } from "node:crypto";
import { chmodSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { partitioned, step, tasklet } from "batchwright";
import * as files from "batchwright/files";
import { describe, expect, test } from "vitest";
import { insertItems } from "../../support/batch.ts";
import { directory, fileWith, readAll, readRestarting } from "../drive.ts";
import { testSteps } from "../steps/run-steps.ts";

const { csvReader, eachFile, fileParts, jsonLinesReader, mergedOutput, moveStep } = files;
const mayLack = { allowNoFiles: true };
const load = (name, reader) => step(name).read(reader).write(insertItems);

function failingOnce() {
  let runs = 0;
  return tasklet("report", () => {
    if (runs++ === 0) throw new Error("Not now.");
  });
}

describe("a glob", () => {
  function tree(...names) {
    const root = directory();
    for (const name of names) {
      mkdirSync(dirname(join(root, name)), { recursive: true });
      writeFileSync(join(root, name), JSON.stringify(name));
    }
    return { root, read: (pattern) => readAll(jsonLinesReader(join(root, pattern), mayLack)) };
  }

  test.each([
    ["Out (2026)/a.json", "Out (2026)/*.json"],
    ["Out [12]/a.json", "Out [12]/*.json"],
    ["{x,y}/!a (1).json", "{x,y}/!a (1)*"],
    ["x/Out (old)/a.json", "*/Out (old)/*.{json,txt}"],
  ])("finds %s by %s", async (name, pattern) => {
    expect(await tree(name, "Out 1/b.json", "x/c.json").read(pattern)).toEqual([name]);
  });

  test("fails on a link that leads nowhere, if that could be or hold one of its files", async () => {
    const { root, read } = tree("in/a.json");
    for (const name of ["in/b.txt", "in/.c.json", "mount"]) symlinkSync(join(root, "gone"), join(root, name));
    expect(await read("in/*.json")).toEqual(["in/a.json"]);
    expect(await read("none/*.json")).toEqual([]);
    await expect(read("in/*")).rejects.toThrow(/b\.txt cannot be read \(it is a link/);
    for (const pattern of ["*/a.json", "mount/*.json", "mount/x/*.json"])
      await expect(read(pattern)).rejects.toThrow(/mount cannot be read \(it is a link/);
    await expect(read("mount/a.json")).rejects.toThrow("cannot be opened");
  });

  test("fails on a folder that it may not list, if that could hold one of its files", async () => {
    const { root, read } = tree("a.json", "shut/b.json");
    expect(await read("**/*.json")).toHaveLength(2);
    chmodSync(root, 0o755);
    chmodSync(join(root, "shut"), 0);
    // Permissions do not bind root.
    const user = process.geteuid();
    if (user === 0) process.seteuid(65534);
    try {
      expect(await read("*")).toEqual(["a.json"]);
      for (const pattern of ["**/*.json", "*/*.json", "shut/*"])
        await expect(read(pattern)).rejects.toThrow(/shut cannot be read \(EACCES/);
      await expect(read("shut/b.json")).rejects.toThrow("EACCES");
    } finally {
      process.seteuid(user);
      chmodSync(join(root, "shut"), 0o700);
    }
  });

  test("fails a plan and a move in the same way", async () => {
    const { path, failure } = await testSteps();
    symlinkSync(path("gone"), path("a.csv"));
    const each = partitioned("each", { by: eachFile(path("*.csv"), mayLack), step: () => load("one", csvReader("x")) });
    expect(await failure(each)).toContain("leads nowhere");
    expect(await failure(moveStep("move", { from: path("*.csv"), to: path("done/") }))).toContain("leads nowhere");
  });
});

describe("gzip", () => {
  const zeros = (count) => Buffer.alloc(count);
  const reader = (parts, bufferSize?) => jsonLinesReader(fileWith(Buffer.concat(parts), "in.gz"), { bufferSize });

  test.each([8, 64, undefined])(
    "is read past zeros between and after its members, %s bytes at a time",
    async (size) => {
      const parts = [gzipSync("1\n"), zeros(1), gzipSync("2\n"), gzipSync("3\n"), zeros(20), gzipSync("4\n"), zeros(9)];
      expect(await readAll(reader(parts, size))).toEqual([1, 2, 3, 4]);
      expect(await readRestarting(reader(parts))).toEqual([1, 2, 3, 4]);
    },
  );

  test("gives all of a large member that zeros follow", async () => {
    const lines = Array.from({ length: 3000 }, () => randomBytes(30).toString("hex").repeat(8));
    const member = gzipSync(lines.map((line) => `"${line}"\n`).join(""));
    expect(await readAll(reader([member, zeros(512), member]))).toEqual([...lines, ...lines]);
  });

  test.each([Buffer.from("2\n"), gzipSync("2\n").subarray(0, -3), Buffer.of(0x1f)])(
    "fails on anything after zeros that is not a whole member (%#)",
    async (rest) => {
      await expect(readAll(reader([gzipSync("1\n"), zeros(4), rest]))).rejects.toThrow("cannot be inflated");
    },
  );
});

describe("a file that is absent", () => {
  test("fails the step with the option's name, and with that is an empty input in every format", async () => {
    const path = join(directory(), "none");
    const fields = { n: files.field.text({ width: 1 }) };
    const needs = {
      csv: {},
      json: {},
      jsonLines: {},
      xlsx: {},
      parquet: {},
      xml: { element: "o" },
      fixedWidth: { fields },
    };
    for (const [format, options] of Object.entries(needs)) {
      await expect(readAll(Reflect.get(files, `${format}Reader`)(path, options))).rejects.toThrow(
        "`allowNoFiles: true`",
      );
      expect(await readAll(Reflect.get(files, `${format}Reader`)(path, { ...options, ...mayLack }))).toEqual([]);
    }
    expect(await readAll(jsonLinesReader([path, fileWith("1")], mayLack))).toEqual([1]);
  });

  test("gives a plan no partitions, and a move nothing to do", async () => {
    const { path, run, names } = await testSteps();
    const from = path("in.jsonl");
    const parts = fileParts(jsonLinesReader(from, mayLack));
    await run(
      partitioned("each", { by: eachFile(from, mayLack), step: (one) => load("file", jsonLinesReader(one.path)) }),
      partitioned("parts", { by: parts, step: (part) => load("part", parts.reader(part)) }),
      moveStep("archive", { from, to: path("done/") }),
      moveStep("other", { from: path("other"), to: path("done/"), ...mayLack }),
    );
    expect(names()).toEqual([]);
  });

  test("stays absent for its instance when it arrives before a restart", async () => {
    const { path, run, failure, write, items, names } = await testSteps();
    const reader = jsonLinesReader(path("in.jsonl"), mayLack);
    const archive = moveStep("archive", { from: path("in.jsonl"), to: path("done/") });
    const steps = [load("debit", reader), failingOnce(), load("credit", reader), archive];
    await failure(...steps);
    write("in.jsonl", "1\n");
    await run(...steps);
    expect([await items(), names()]).toEqual([[], ["in.jsonl"]]);
  });

  test("is not absent once a step has read it", async () => {
    const { path, run, failure, write, items } = await testSteps({ "in.jsonl": "1\n" });
    const reader = jsonLinesReader(path("in.jsonl"), mayLack);
    const steps = [load("debit", reader), failingOnce(), load("credit", reader)];
    await failure(...steps);
    rmSync(path("in.jsonl"));
    expect(await failure(...steps)).toContain("cannot be opened");
    write("in.jsonl", "1\n");
    await run(...steps);
    expect(await items()).toEqual([1, 1]);
  });
});

describe("an output with `writeEmpty: false`", () => {
  const options = { writeEmpty: false, overwrite: true };

  test("is a file only if it has items, in every format, and leaves no older one to pass for it", async () => {
    const { path, run, names } = await testSteps({ none: "", one: '{"n":1}', "none.csv": "n\n7\n" });
    const formats = ["csv", "json", "jsonLines", "xml", "xlsx", "parquet"];
    const copy = (from, format) =>
      step(`${from} ${format}`)
        .read(jsonLinesReader(path(from)))
        .write(Reflect.get(files, `${format}Writer`)(path(`${from}.${format}`), options));
    await run(...formats.flatMap((format) => [copy("none", format), copy("one", format)]));
    expect(names()).toEqual(["none", "one", ...formats.map((format) => `one.${format}`)].sort());
  });

  test("is not merged from parts that have none", async () => {
    const { path, run, names } = await testSteps({ none: "" });
    const output = mergedOutput(files.jsonWriter(path("out.json"), options));
    const part = step("part")
      .read(jsonLinesReader(path("none")))
      .write(output.part);
    await run(partitioned("parts", { by: () => ({ a: {}, b: {} }), step: () => part }), output.merge("merge"));
    expect(names()).toEqual(["none"]);
  });
});
