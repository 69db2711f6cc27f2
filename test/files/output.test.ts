import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { describe, expect, it } from "vitest";
import { csvWriter } from "batchwright/files";
import { fileWriter } from "../../src/files/output/file-writer.ts";
import { commitChunk, directory, scopeOf, seal, stored, transaction, writeAll } from "./drive.ts";

const ids = (...values) => values.map((id) => ({ id }));
const contents = (dir) =>
  Object.fromEntries(readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), "utf8")]));

function output(name = "out.csv", options = {}) {
  const dir = directory();
  const path = join(dir, name);
  return { dir, path, writer: csvWriter(path, options) };
}

/** Commits one chunk, flushes a second that never commits, and leaves the writer open as a frozen process would. */
async function interrupted(writer) {
  const scope = scopeOf();
  const open = await writer.open(undefined, scope);
  const state = await commitChunk(open, scope, ids("一", "二", "三"));
  const lost = transaction(scope);
  open.write(ids("never committed", "nor this"), lost);
  await open.flush(lost);
  return { open, scope, state };
}

async function sealed(writer) {
  const scope = scopeOf();
  const open = await writer.open(undefined, scope);
  await commitChunk(open, scope, ids(1));
  return seal(open, scope);
}

describe("staged output", () => {
  it("is hidden until it is published, and a woken predecessor cannot reach it", async () => {
    const { dir, writer } = output("out.csv", { bom: true });
    const zombie = await interrupted(writer);
    expect(readdirSync(dir)).toEqual([expect.stringMatching(/^\.(?!.*(out|csv))/)]);
    await writeAll(writer, [ids(4)], scopeOf({ epoch: 2 }), zombie.state);
    await commitChunk(zombie.open, zombie.scope, ids("zombie"));
    await seal(zombie.open, zombie.scope);
    expect(contents(dir)).toEqual({ "out.csv": "\uFEFFid\n一\n二\n三\n4\n" });
  });

  it.each([undefined, 4])("joins the segments of many restarts, with itemsPerFile %s", async (itemsPerFile) => {
    const { dir, writer } = output(itemsPerFile ? "out-{n}.csv" : "out.csv", { itemsPerFile });
    let { open, state } = await interrupted(writer);
    // Some commit nothing, and each leaves bytes behind that were never committed.
    for (const [at, items] of [[], ids(4), [], ids(5, 6), ids(7)].entries()) {
      await open.close();
      const scope = scopeOf({ epoch: at + 2 });
      open = await writer.open(state, scope);
      const chunk = transaction(scope);
      open.write(items, chunk);
      state = stored(await open.flush(chunk));
      await commitChunk(open, scope, ids("lost", "too"));
    }
    await open.close();
    await writeAll(writer, [ids(8)], scopeOf({ epoch: 9 }), state);
    expect(contents(dir)).toEqual(
      itemsPerFile
        ? { "out-1.csv": "id\n一\n二\n三\n4\n", "out-2.csv": "id\n5\n6\n7\n8\n" }
        : { "out.csv": "id\n一\n二\n三\n4\n5\n6\n7\n8\n" },
    );
  });

  it("refuses to seal if a predecessor's segment has been altered since the restart", async () => {
    const { dir, writer } = output();
    const { open, state } = await interrupted(writer);
    await open.close();
    const path = join(dir, readdirSync(dir)[0]);
    const scope = scopeOf({ epoch: 2 });
    const successor = await writer.open(state, scope);
    writeFileSync(path, readFileSync(path, "utf8").replace("二", "四"));
    await expect(seal(successor, scope)).rejects.toMatchObject({ code: "STAGING_DAMAGED" });
    await successor.close();
  });

  it.each([
    ["missing", (path) => rmSync(path)],
    ["short", (path) => writeFileSync(path, "id\n")],
    ["altered", (path) => writeFileSync(path, readFileSync(path, "utf8").replace("二", "四"))],
  ])("refuses a staging file that is %s", async (_, damage) => {
    const { dir, writer } = output();
    const { open, state } = await interrupted(writer);
    await open.close();
    damage(join(dir, readdirSync(dir)[0]));
    await expect(writer.open(state, scopeOf({ epoch: 2 }))).rejects.toMatchObject({ code: "STAGING_DAMAGED" });
  });

  it("drops what is rolled back, before or after its flush and in either order", async () => {
    const { dir, writer } = output("out-{n}.csv", { itemsPerFile: 2 });
    const scope = scopeOf();
    const open = await writer.open(undefined, scope);
    const [first, second, third] = [transaction(scope), transaction(scope), transaction(scope)];
    open.write([{ other: "column" }], first);
    first.rollback();
    await commitChunk(open, scope, ids(1));
    open.write(ids("a long value", "b", "c", "d"), second);
    const flushing = open.flush(second);
    open.write(ids("e"), third);
    await flushing;
    second.rollback();
    third.rollback();
    await commitChunk(open, scope, ids(2, 3));
    await writer.publish(await seal(open, scope), scope);
    expect(contents(dir)).toEqual({ "out-1.csv": "id\n1\n2\n", "out-2.csv": "id\n3\n" });
  });

  it("gives each of two overlapping flushes its own state", async () => {
    const { path, writer } = output();
    const scope = scopeOf();
    const open = await writer.open(undefined, scope);
    const [first] = await Promise.all(
      [1, 2].map((id) => {
        const chunk = transaction(scope);
        open.write(ids(id), chunk);
        return open.flush(chunk);
      }),
    );
    await open.close();
    await writeAll(writer, [], scopeOf({ epoch: 2 }), stored(first));
    expect(readFileSync(path, "utf8")).toBe("id\n1\n");
  });

  it("resumes gzip, and files that roll over", async () => {
    const { dir, writer } = output("out-{nn}.csv.gz", { itemsPerFile: 2 });
    const { open, state } = await interrupted(writer);
    await open.close();
    await writeAll(writer, [ids(4)], scopeOf({ epoch: 2 }), state);
    expect(readdirSync(dir).map((name) => [name, String(gunzipSync(readFileSync(join(dir, name))))])).toEqual([
      ["out-01.csv.gz", "id\n一\n二\n"],
      ["out-02.csv.gz", "id\n三\n4\n"],
    ]);
  });

  it("converts a spool when it is sealed", async () => {
    const dir = directory();
    const writer = fileWriter(join(dir, "{n}.txt"), { itemsPerFile: 2 }, "counted", () => ({
      start: () => 0,
      encode: (items, count) => ({ output: items.map(({ id }) => id).join(""), state: count + items.length }),
      end: () => "",
      async *convert(spool, count) {
        yield Buffer.from(`${count}:`);
        yield* spool;
      },
    }));
    const { open, state } = await interrupted(writer);
    await open.close();
    await writeAll(writer, [], scopeOf({ epoch: 2 }), state);
    expect(contents(dir)).toEqual({ "1.txt": "2:一二", "2.txt": "1:三" });
  });

  it("publishes an empty input, in a directory that it makes", async () => {
    const dir = join(directory(), "a", "b");
    await writeAll(csvWriter(join(dir, "known.csv"), { columns: ["id"] }), []);
    await writeAll(csvWriter(join(dir, "unknown.csv")), []);
    expect(contents(dir)).toEqual({ "known.csv": "id\n", "unknown.csv": "" });
  });

  it("refuses to roll over into more files than its limit", async () => {
    const { writer } = output("{n}.csv", { itemsPerFile: 1 });
    await expect(writeAll(writer, [Array(50_001).fill({ id: 1 })])).rejects.toThrow(/limit of 50000 files/);
  });

  it.each([{ separator: ";" }, { encoding: "shift_jis" }, { columns: ["id", "late"] }])(
    "refuses to go on with %j, unless no item is committed",
    async (options) => {
      const { path, writer } = output();
      const { open, state } = await interrupted(writer);
      await open.close();
      await expect(writeAll(csvWriter(path, options), [ids(4)], scopeOf({ epoch: 2 }), state)).rejects.toThrow(
        /another layout/,
      );

      const fresh = output();
      const unused = await fresh.writer.open(undefined, scopeOf());
      const empty = await unused.flush(transaction(scopeOf()));
      await unused.close();
      await writeAll(csvWriter(fresh.path, options), [ids(4)], scopeOf({ epoch: 2 }), empty);
      expect(contents(fresh.dir)).toEqual({ "out.csv": options.columns ? "id,late\n4,\n" : "id\n4\n" });
    },
  );

  it("refuses two writers of one path in a step", async () => {
    const { path, writer } = output();
    const open = await writer.open(undefined, scopeOf());
    await expect(csvWriter(path).open(undefined, scopeOf())).rejects.toThrow(/same path/);
    await open.close();
  });
});

describe("publishing", () => {
  it("can be repeated, and does not bring back a file that was collected", async () => {
    const { dir, path, writer } = output();
    const state = await sealed(writer);
    await writer.publish(state, scopeOf({ epoch: 2 }));
    await writer.publish(state, scopeOf({ epoch: 3 }));
    expect(contents(dir)).toEqual({ "out.csv": "id\n1\n" });
    rmSync(path);
    const scope = scopeOf({ epoch: 4 });
    await writer.publish(state, scope);
    expect(contents(dir)).toEqual({});
    expect(scope.logged[0].message).toMatch(/collected/);
  });

  it("fails where the staged file never was, and works on a copy of its directory", async () => {
    const { dir, writer } = output();
    const state = await sealed(writer);
    const elsewhere = output();
    await expect(elsewhere.writer.publish(state, scopeOf({ epoch: 2 }))).rejects.toMatchObject({
      code: "STAGING_DAMAGED",
    });
    cpSync(dir, elsewhere.dir, { recursive: true });
    await elsewhere.writer.publish(state, scopeOf({ epoch: 2 }));
    expect(existsSync(elsewhere.path)).toBe(true);
  });

  it("refuses to replace a stranger's file, at the start and again at the end", async () => {
    const { path, writer } = output();
    const state = await sealed(writer);
    writeFileSync(path, "theirs");
    await expect(writer.open(undefined, scopeOf({ key: "other" }))).rejects.toThrow(/overwrite: true/);
    await expect(writer.publish(state, scopeOf())).rejects.toThrow(/overwrite: true/);
    expect(readFileSync(path, "utf8")).toBe("theirs");
  });

  it("replaces what its own instance wrote, unless that has been edited", async () => {
    const { path, writer } = output();
    const { jobContext } = await writeAll(writer, [ids(1)]);
    await writeAll(writer, [ids(2)], scopeOf({ key: "later", jobContext }));
    expect(readFileSync(path, "utf8")).toBe("id\n2\n");
    writeFileSync(path, "id\n3\n");
    await expect(writer.open(undefined, scopeOf({ key: "last", jobContext }))).rejects.toThrow(/did not write it/);
  });

  it("with overwrite, keeps a file's permissions and leaves no part of a longer output", async () => {
    const { dir, writer } = output("{n}.csv", { itemsPerFile: 1, overwrite: true });
    await writeAll(writer, [ids(1, 2, 3)]);
    chmodSync(join(dir, "1.csv"), 0o600);
    await writeAll(writer, [ids(4)], scopeOf({ key: "another instance" }));
    expect(contents(dir)).toEqual({ "1.csv": "id\n4\n" });
    expect(statSync(join(dir, "1.csv")).mode & 0o777).toBe(0o600);
  });
});
