import { appendFileSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import iconv from "iconv-lite";
import { describe, expect, it } from "vitest";
import { csvReader, field } from "batchwright/files";
import { directory, fileWith, readAll, readRestarting, readSome, scopeOf } from "./drive.ts";

const fields = { id: field.integer(), name: field.text() };
const rows = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => ({ id: from + at, name: `n${from + at}` }));
const csv = (items) => `id,name\n${items.map(({ id, name }) => `${id},${name}\n`).join("")}`;

describe("a file's position", () => {
  const text = 'id,name\r\n1,Chloé\r\n\r\n2,"山田\r\n太郎"\r\n3,𠮷 ਊĀ\r\n4,last';
  const items = ["Chloé", "山田\r\n太郎", "𠮷 ਊĀ", "last"].map((name, at) => ({ id: at + 1, name }));

  it.each(["utf-8", "utf-16le", "utf-16be", "gb18030"])(
    "is right at every record and buffer size in %s",
    { tags: "slow" },
    async (encoding) => {
      const bytes = iconv.encode(`\uFEFF${text}`, encoding);
      for (const path of [fileWith(bytes), fileWith(gzipSync(bytes), "in.csv.gz")]) {
        for (const bufferSize of [1, 2, 3, 4, 5, 6, 7, undefined]) {
          expect(await readRestarting(csvReader(path, { fields, encoding, bufferSize }))).toEqual(items);
        }
      }
    },
  );

  it("is right in a file of many blocks, with full batches throughout", async () => {
    const all = rows(1, 120_000);
    const reader = csvReader(fileWith(csv(all)), { fields });
    const { position } = await readSome(reader, undefined, 70_001);
    const open = await reader.open(position, scopeOf());
    const first = await open.read(40_000);
    expect(open.progress()).toBeCloseTo(0.91, 1);
    const second = await open.read(40_000);
    await open.close();
    expect([first.records.length, second.records.length]).toEqual([40_000, 9999]);
    expect(JSON.stringify([...first.records, ...second.records])).toBe(JSON.stringify(all.slice(70_001)));
    expect(first.origin(5)).toMatchObject({ line: 70_008, raw: "70007,n70007", header: "id,name" });
  });

  it("lets the very next line be mended", async () => {
    const path = fileWith("id,name\n1,a\nx,b\n3,c\n");
    const { position } = await readSome(csvReader(path, { fields }), undefined, 1);
    writeFileSync(path, "id,name\n1,a\n2,mended\n3,c\n");
    expect((await readAll(csvReader(path, { fields }), position)).map(({ id }) => id)).toEqual([2, 3]);
  });

  it.each(["id,name\n1,A\n2,b\n", "id,name\n1,", "ID,name\n1,a\n2,b\n"])(
    "refuses a changed start: %j",
    async (changed) => {
      const path = fileWith("id,name\n1,a\n2,b\n");
      const { position } = await readSome(csvReader(path), undefined, 1);
      writeFileSync(path, changed);
      await expect(readAll(csvReader(path), position)).rejects.toMatchObject({
        code: "INPUT_CHANGED",
        message: expect.stringMatching(/Restore.*identifying parameter/),
      });
    },
  );

  it("tells a last line that grew from lines added after it", async () => {
    const path = fileWith("id,name\n1,Jo");
    const { position } = await readSome(csvReader(path), undefined, 1);
    writeFileSync(path, "id,name\n1,Joanna\n");
    await expect(readAll(csvReader(path), position)).rejects.toThrow(/Line 2 .* has grown/);
    writeFileSync(path, "id,name\n1,Jo\r\n2\n");
    expect(await readAll(csvReader(path), position)).toMatchObject([{ line: 3, raw: "2" }]);
  });

  it.each([(path) => appendFileSync(path, "9,z\n"), (path) => truncateSync(path, 100)])(
    "fails if the file's size changes while it is read",
    async (change) => {
      const path = fileWith(csv(rows(1, 100)));
      const open = await csvReader(path).open(undefined, scopeOf());
      await open.read(100);
      change(path);
      await expect(async () => open.read(100)).rejects.toThrow(/still writing it/);
      await open.close();
    },
  );

  it("says whether a completed input has changed", async () => {
    const path = fileWith(csv(rows(1, 3)));
    const reader = csvReader(path);
    const { position } = await readSome(reader, undefined, Infinity);
    expect(await reader.changedInput(position, scopeOf())).toBeUndefined();
    appendFileSync(path, "4,d\n");
    expect(await reader.changedInput(position, scopeOf())).toBe(path);
    rmSync(path);
    expect(await reader.changedInput(position, scopeOf())).toBeUndefined();
  });
});

describe("a file that cannot be read", () => {
  it("names the option, the file and the line for a wrong encoding", async () => {
    const path = fileWith(Buffer.from("id,name\n1,a\n2,Chlo\xe9 \x80\n", "latin1"));
    await expect(readAll(csvReader(path))).rejects.toThrow(`${path}:3: this is not utf-8 text. Set \`encoding\``);
    expect((await readAll(csvReader(path, { encoding: "windows-1252" })))[1].name).toBe("Chloé €");
  });

  it.each([
    [Buffer.from("id,name\n1,a\n", "utf16le"), undefined],
    [Buffer.from("\uFEFFid,name\n1,a\n", "utf16le"), undefined],
    [Buffer.from("\uFEFFid,name\n1,é\n"), "windows-1252"],
  ])("names the option where the wrong encoding's bytes are valid", async (bytes, encoding) => {
    await expect(readAll(csvReader(fileWith(bytes), { encoding }))).rejects.toThrow(/`encoding`/);
  });

  it("refuses a missing file, a directory and gzip that is cut short", async () => {
    await expect(readAll(csvReader(join(directory(), "none.csv")))).rejects.toThrow(/Cannot read .*none.csv.*ENOENT/);
    await expect(readAll(csvReader(directory()))).rejects.toThrow(/not a regular file/);
    const cut = gzipSync(csv(rows(1, 100))).subarray(0, -4);
    await expect(readAll(csvReader(fileWith(cut, "in.csv.gz")))).rejects.toThrow(/cut short/);
  });
});

describe("many files", () => {
  function three() {
    const dir = directory();
    writeFileSync(join(dir, "part-10.csv"), "name;id\nn5;5\n");
    writeFileSync(join(dir, "part-2.csv"), gzipSync(csv(rows(3, 4))));
    writeFileSync(join(dir, "part-3.csv"), "");
    writeFileSync(join(dir, "part-1.csv"), csv(rows(1, 2)));
    return { dir, reader: csvReader(join(dir, "part-*.csv"), { fields }) };
  }

  it("reads a glob in the order of its numbers, each file in its own layout", async () => {
    expect(await readRestarting(three().reader)).toEqual(rows(1, 5));
  });

  it("keeps the list of the first start, and reports a newcomer afterwards", async () => {
    const { dir, reader } = three();
    const { position } = await readSome(reader, undefined, 3);
    const end = await readSome(reader, position, Infinity);
    expect(await reader.changedInput(end.position, scopeOf())).toBeUndefined();
    writeFileSync(join(dir, "part-0.csv"), csv(rows(9, 9)));
    expect(await readAll(reader, position)).toEqual(rows(4, 5));
    expect(await reader.changedInput(end.position, scopeOf())).toBe(join(dir, "part-0.csv"));
  });

  it("refuses a change to a file that is already read", async () => {
    const { dir, reader } = three();
    const { position } = await readSome(reader, undefined, 3);
    const first = join(dir, "part-1.csv");
    writeFileSync(first, readFileSync(first, "utf8").replace("n1", "N1"));
    await expect(readAll(reader, position)).rejects.toMatchObject({ code: "INPUT_CHANGED" });
  });

  it("fails on no match unless that is allowed", async () => {
    const pattern = join(directory(), "*.csv");
    await expect(readAll(csvReader(pattern))).rejects.toThrow(/allowNoFiles/);
    expect(await readAll(csvReader(pattern, { allowNoFiles: true }))).toEqual([]);
  });

  it("takes a list, and a name that only looks like a glob", async () => {
    const [a, b] = [fileWith(csv(rows(1, 1)), "report [final].csv"), fileWith(csv(rows(2, 2)))];
    expect(await readAll(csvReader(a, { fields }))).toEqual(rows(1, 1));
    expect(await readRestarting(csvReader([a, b], { fields }))).toEqual(rows(1, 2));
  });
});
