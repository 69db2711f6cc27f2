import { createCipheriv } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { job, partitioned, step } from "batchwright";
import * as files from "batchwright/files";
import { beforeAll, describe, expect, it } from "vitest";
import { stagedOutputsOf } from "../../../src/domain/staged-outputs.ts";
import { failureOf, insertItems, numbers, range, testBatch } from "../../support/batch.ts";
import { describeS3 } from "../../support/file-servers.ts";
import { s3Folder, sftpFolder } from "../../support/output-stores.ts";
import {
  commitChunk,
  directory,
  fileWith,
  readAll,
  readRestarting,
  readSome,
  scopeOf,
  seal,
  writeAll,
} from "../drive.ts";
import { describeWithPeers, keyring, PASSPHRASE, unzip, zipOf } from "./peers.ts";

const { csvReader, csvWriter, field } = files;
const fields = { n: field.integer() };
const csv = (first: number, last: number) => `n\n${range(first, last).join("\n")}\n`;
const rows = (first: number, last: number) => range(first, last).map((n) => ({ n }));
const zipped = (...args: Parameters<typeof zipOf>) => readFileSync(zipOf(...args));
const read = (content: Buffer | string, options: object) =>
  readAll(csvReader(fileWith(content), { fields, ...options }));

function flipped(bytes: Buffer, at: number, bits = 1) {
  const copy = Buffer.from(bytes);
  copy[at] ^= bits;
  return copy;
}

function loadJob(path: string, options: object, skip?: { limit: number }) {
  const load = step("load", { chunkSize: 10, skip })
    .read(csvReader(path, { fields, ...options }))
    .process(({ n }) => n)
    .write(insertItems);
  return job("load", { steps: () => [load] });
}

/** Why a load of `content` has failed, having committed nothing. */
async function refusalOf(content: Buffer | string, options: object) {
  const { launcher, items } = await testBatch("sqlite");
  const { message } = await failureOf(launcher.run(loadJob(fileWith(content, "in.dat"), options, { limit: 1000 }), {}));
  expect(await items()).toEqual([]);
  return message;
}

describeWithPeers("a zip", () => {
  const member = "*.csv";

  it("gives the members that match in the order of their names, each with its own header", async () => {
    const members = {
      "b10.csv": csv(4, 5),
      "b2.csv": csv(1, 3),
      "b3.csv": "n\n",
      "read.me": "x",
      "old/a.csv": csv(9, 9),
    };
    for (const flags of [[], ["-0"], ["-fz"], ["-fd"]]) {
      expect(await readRestarting(csvReader(zipOf(members, ...flags), { fields, member }))).toEqual(rows(1, 5));
    }
    expect(await read(zipped(members), { member: "old/a.csv" })).toEqual(rows(9, 9));
    expect(await read(zipped({ "a.csv.gz": gzipSync(csv(1, 3)) }), { member: "*.gz" })).toEqual(rows(1, 3));
  });

  it("resumes far into a member, in one of a glob's files", async () => {
    const path = directory();
    writeFileSync(join(path, "1.zip"), zipped({ "a.csv": csv(1, 5) }));
    writeFileSync(join(path, "2.zip"), zipped({ "a.csv": csv(6, 9), "b.csv": csv(10, 150_000) }));
    const reader = () => csvReader(join(path, "*.zip"), { fields, member });
    const { position } = await readSome(reader(), undefined, 149_990);
    expect(await readAll(reader(), position)).toEqual(rows(149_991, 150_000));
  });

  it("may be mended in what is unread, and in nothing else", async () => {
    const reader = (members: Record<string, string>) => csvReader(zipOf(members), { fields, member });
    const [a, c] = [csv(1, 2), csv(3, 6)];
    const { position } = await readSome(reader({ "a.csv": a, "c.csv": c }), undefined, 3);
    expect(await readAll(reader({ "a.csv": a, "c.csv": csv(3, 4), "d.csv": csv(5, 5) }), position)).toEqual(rows(4, 5));
    for (const changed of [
      { "a.csv": csv(0, 1), "c.csv": c },
      { "a.csv": a, "b.csv": c, "c.csv": c },
      { "a.csv": a, "c.csv": csv(4, 6) },
      { "a.csv": a },
    ]) {
      await expect(readAll(reader(changed), position)).rejects.toThrow("has changed");
    }
    const withoutMember = csvReader(zipOf({ "a.csv": a, "c.csv": c }));
    await expect(readAll(withoutMember, position)).rejects.toThrow("part of it was read with `member`");
  });

  it("names the member in a reject", async () => {
    const { launcher, explorer } = await testBatch("sqlite");
    const path = zipOf({ "a.csv": csv(1, 2), "b.csv": "n\n3\nfour\n" });
    const { id } = await launcher.run(loadJob(path, { member }, { limit: 1 }), {});
    expect((await explorer.rejects(id)).items).toMatchObject([{ source: `${path}!/b.csv`, line: 3, raw: "four" }]);
  });

  it("commits nothing if a later member has a bad CRC", async () => {
    const zip = zipped({ "a.csv": csv(1, 99), "b.csv": csv(100, 999) }, "-0");
    const message = await refusalOf(flipped(zip, zip.indexOf("998\n999")), { member });
    expect(message).toMatch(/in\.dat!\/b\.csv: it is damaged \(its checksum is wrong/);
  });

  it("commits nothing if it expands past the limit, whatever size it declares", async () => {
    const zip = zipped({ "a.csv": `n\n${"1\n".repeat(9_000_000)}` });
    expect(await refusalOf(zip, { member })).toMatch(/past the limit of 200 times.*maxExpansion/);
    const allowed = csvReader(fileWith(zip), { fields, member, maxExpansion: 2000 });
    expect((await readSome(allowed, undefined, 1)).records).toEqual(rows(1, 1));
    zip.writeUInt32LE(1000, zip.lastIndexOf("PK\x01\x02") + 24);
    expect(await refusalOf(zip, { member })).toContain("too many bytes");
  });

  it("says what keeps it from being read", async () => {
    const one = { "a.csv": csv(1, 500) };
    const twins = zipped({ ...one, "b.csv": "n\n" })
      .toString("latin1")
      .replaceAll("b.csv", "a.csv");
    const lastPiece = zipped({ "a.csv": csv(1, 30_000) }, "-0", "-s", "64k");
    for (const [content, options, reason] of [
      [zipped(one), {}, "as in `member: "],
      [zipped(one), { member: "*.txt" }, /nothing in it matches.*a\.csv/],
      [Buffer.from(twins, "latin1"), { member }, "two members named a.csv"],
      [zipped(one, "-P", "secret"), { member }, "zip password"],
      [zipped(one, "-Z", "bzip2"), { member }, "method 12"],
      [lastPiece, { member }, "split archive"],
      [zipped(one).subarray(0, 200), { member }, "cut short"],
      [csv(1, 2), { member }, "not a zip file"],
    ] as const) {
      await expect(read(content, options)).rejects.toThrow(reason);
    }
    expect(() => files.fileParts(csvReader("in.zip", { member }))).toThrow("cannot be read from the middle");
  });

  it("is no workbook if it has two versions of one part", async () => {
    const path = zipOf({ "xl/workbook.xml": "<a/>", "xl/Workbook.xml": "<b/>" });
    await expect(readAll(files.xlsxReader(path))).rejects.toThrow("two parts named xl/Workbook.xml");
  });

  it("is written so that unzip reads it, with a member named after it", async () => {
    const path = directory();
    await writeAll(csvWriter(join(path, "part-{n}.zip"), { itemsPerFile: 2, lineEnd: "\n" }), [rows(1, 3)]);
    await writeAll(csvWriter(join(path, "named.zip"), { member: "in/x.dat" }), [rows(1, 1)]);
    expect(unzip("-p", join(path, "part-2.zip"), "part-2.csv")).toBe(csv(3, 3));
    expect(unzip("-Z1", join(path, "named.zip"))).toBe("in/x.dat\n");
  });
});

describeWithPeers("a PGP message", () => {
  const { run, gpg, key } = keyring();
  let us, bank, other, decrypt, encrypt;
  const fromBank = (content: string | Buffer, flags = "") => gpg(`${flags} -u =bank -r =us -se`.trim(), content);
  const opened = (path: string) => run("--decrypt", readFileSync(path), PASSPHRASE);
  beforeAll(() => {
    [us, bank, other] = [key("us", undefined, PASSPHRASE), key("bank", ["rsa2048", "rsa2048"]), key("other")];
    decrypt = { key: us.private, passphrase: PASSPHRASE, signedBy: bank.public };
    encrypt = { to: bank.public, signWith: us.private, passphrase: PASSPHRASE };
  }, 120_000);

  it.each([
    "",
    "--armor",
    "-z0",
    "--compress-algo zip",
    "--compress-algo bzip2",
    "--cipher-algo 3des",
    "--throw-keyids",
  ])("is read as gpg makes it with '%s', and not without `decrypt`", async (flags) => {
    const message = fromBank(csv(1, 5000), flags);
    expect(await read(message, { decrypt })).toEqual(rows(1, 5000));
    await expect(read(message, {})).rejects.toThrow("it is a PGP message. Give the reader `decrypt");
  });

  it.each(["-s", "-sa", "-s -z0"])("is verified if it is only signed, with %s", async (flags) => {
    const message = gpg(`-u =bank ${flags}`, csv(1, 3));
    expect(await read(message, { decrypt: { signedBy: other.public + bank.public } })).toEqual(rows(1, 3));
    await expect(read(message, { decrypt })).rejects.toThrow("it is not encrypted");
    await expect(read(message, {})).rejects.toThrow("`decrypt");
    const twice = Buffer.concat([message, message]);
    await expect(read(twice, { decrypt: { signedBy: bank.public } })).rejects.toThrow("a second message");
  });

  it("has the line ends that gpg gives, in text mode and out of it", async () => {
    const noteOf = async (text: string, flags?: string) => read(fromBank(text, flags), { decrypt, fields: undefined });
    expect(await noteOf('a\n"x\ny"\n', "--textmode")).toEqual([{ a: "x\ny" }]);
    expect(await noteOf('a\r\n"x\r\ny"\r\n')).toEqual([{ a: "x\r\ny" }]);
  });

  it("commits nothing if it is tampered with, cut short, doubled, unsigned or another's", async () => {
    const content = csv(1, 5000);
    const [message, armored] = [fromBank(content, "-z0"), fromBank(content, "--armor")];
    const signed = gpg("-u =bank -s -z0", content);
    for (const [bad, reason, keys = decrypt] of [
      [flipped(message, message.length - 1000), "integrity check (Modification detected"],
      [message.subarray(0, -1), "integrity check"],
      [Buffer.concat([message, message]), "a second message"],
      [Buffer.concat([armored, armored]), "a second message"],
      [gpg("-r =us -e", content), "it is not signed"],
      [gpg("-u =other -r =us -se", content), "it is signed by the key"],
      [gpg("-u =bank -r =other -se", content), "it is encrypted to the key"],
      [flipped(signed, signed.indexOf("4998")), "its signature is not valid", { signedBy: bank.public }],
      [content, "it is not a PGP message"],
    ]) {
      expect(await refusalOf(bad, { decrypt: keys })).toContain(reason);
    }
  });

  it("is refused, and never waited for, wherever a byte is changed", async () => {
    const noise = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(60_000));
    const path = fileWith("");
    const reader = csvReader(path, { decrypt });
    for (const flags of ["", "-z0"]) {
      const message = fromBank(`a\n${noise.toString("hex")}\n`, flags);
      // The headers of the encrypted packets are among the first of these.
      for (const at of [...range(114, 140), 200, 1000, 30_000]) {
        writeFileSync(path, flipped(message, at, 0x1a));
        await expect(readAll(reader)).rejects.toThrow(/^Cannot (read|trust)/);
      }
    }
  });

  it("is held to the limit on expansion", async () => {
    expect(await refusalOf(fromBank("1\n".repeat(9_000_000)), { decrypt })).toContain("maxExpansion");
  });

  it("may use what is no longer safe only where that is named", async () => {
    const [dsa, short] = [key("dsa", ["dsa1024", "elg1024"]), key("short", ["rsa1024", "rsa1024"])];
    for (const [name, flags, signer] of [
      ["sha-1", "-u =bank --digest-algo sha1", bank],
      ["no-mdc", "-u =bank --rfc2440 --cipher-algo cast5 --digest-algo sha256", bank],
      ["dsa", "-u =dsa --digest-algo sha256", dsa],
      ["rsa-1024", "-u =short", short],
    ]) {
      const [message, keys] = [gpg(`${flags} -r =us -se`, csv(1, 3)), { ...decrypt, signedBy: signer.public }];
      await expect(read(message, { decrypt: keys })).rejects.toThrow(`legacy: ["${name}"]`);
      expect(await read(message, { decrypt: { ...keys, legacy: [name] } })).toEqual(rows(1, 3));
    }
    const path = join(directory(), "out.pgp");
    await expect(csvWriter(path, { encrypt: { to: dsa.public } }).open(undefined, scopeOf())).rejects.toThrow(
      '["dsa"]',
    );
    await writeAll(csvWriter(path, { lineEnd: "\n", encrypt: { to: dsa.public, legacy: ["dsa"] } }), [rows(1, 3)]);
    expect(opened(path).output.toString()).toBe(csv(1, 3));
  });

  it("holds a zip, or is held by one, and resumes though it was encrypted anew", async () => {
    const members = { "a.csv": csv(1, 3), "b.csv": csv(4, 6) };
    const inZip = () => zipped({ "a.csv": fromBank(csv(1, 3)), "b.csv": fromBank(gzipSync(csv(4, 6))) });
    for (const make of [() => fromBank(zipped(members)), inZip]) {
      const reader = () => csvReader(fileWith(make()), { fields, decrypt, member: "*.csv" });
      expect(await readAll(reader(), (await readSome(reader(), undefined, 4)).position)).toEqual(rows(5, 6));
    }
    await expect(read(fromBank(zipped(members)), { decrypt })).rejects.toThrow("as in `member: ");
    const halfSigned = zipped({ "a.csv": fromBank(csv(1, 99)), "b.csv": gpg("-r =us -e", csv(4, 6)) });
    expect(await refusalOf(halfSigned, { decrypt, member: "*.csv" })).toContain("b.csv: it is not signed");
  });

  it("gives only what was verified, though the file changes afterwards", async () => {
    const message = fromBank(csv(1, 50_000), "-z0");
    const path = fileWith(message);
    const open = await csvReader(path, { fields, decrypt, bufferSize: 1024 }).open(undefined, scopeOf());
    writeFileSync(path, flipped(message, message.length - 1000));
    const records = [];
    const readOn = async () => {
      for (let batch; (batch = await open.read(5000));) records.push(...batch.records);
    };
    await expect(readOn().finally(() => open.close())).rejects.toThrow("has changed");
    expect(records).toEqual(rows(1, records.length));
  });

  it.each([
    ["out.csv.pgp", {}, "DECRYPTION_OKAY"],
    ["out.csv.asc", {}, "DECRYPTION_OKAY"],
    ["out.csv.gz.gpg", {}, "DECRYPTION_OKAY"],
    ["ack.asc", { to: null }, "PLAINTEXT"],
  ])("is written as %s so that gpg reads and verifies it", async (name, { to }: { to?: null }, status) => {
    const path = join(directory(), name);
    const keys = to === null ? { signWith: us.private, passphrase: PASSPHRASE } : encrypt;
    await writeAll(csvWriter(path, { lineEnd: "\n", encrypt: keys }), [rows(1, 2000), rows(2001, 3000)]);
    const result = opened(path);
    expect((name.includes(".gz") ? gunzipSync(result.output) : result.output).toString()).toBe(csv(1, 3000));
    expect(result.status).toContain(status);
    expect(result.status).toMatch(/GOODSIG \w+ us/);
    expect(readFileSync(path, "latin1").startsWith("-----BEGIN PGP MESSAGE")).toBe(name.endsWith(".asc"));
    expect(readdirSync(join(path, ".."))).toEqual([name]);
  });

  it.each(["out.pgp", "out.asc", "out.zip.pgp"])(
    "is not published as %s if its staged bytes are damaged",
    async (name) => {
      const [path, scope] = [directory(), scopeOf()];
      const open = await csvWriter(join(path, name), { encrypt }).open(undefined, scope);
      await commitChunk(open, scope, rows(1, 100_000));
      const outputs = stagedOutputsOf(scope);
      const readKept = outputs.read.bind(outputs);
      outputs.read = async function* (...range) {
        for await (const block of readKept(...range)) yield flipped(block, 400_000);
      };
      await expect(seal(open, scope).finally(() => open.close())).rejects.toMatchObject({ name: "BatchError" });
      expect(readdirSync(path)).not.toContain(name);
    },
  );

  it("puts nothing in its output's directory until it is encrypted, and resumes from the repository", async () => {
    const [{ launcher, column }, path] = [await testBatch("sqlite"), directory()];
    let isDown = true;
    const write = step("write", { chunkSize: 10 })
      .read(numbers(30))
      .process((n) => (n === 25 && isDown ? Promise.reject(new Error("Down")) : { n }))
      .write(csvWriter(join(path, "out.pgp"), { encrypt, lineEnd: "\n" }));
    const run = () => launcher.run(job("write", { steps: [write] }), {});
    await expect(run()).rejects.toThrow("Down");
    expect(readdirSync(path)).toEqual([]);
    isDown = false;
    await run();
    expect([readdirSync(path), opened(join(path, "out.pgp")).output.toString()]).toEqual([["out.pgp"], csv(1, 30)]);
    expect(await column("select count(*) from batch_output_segment")).toEqual([0]);
  });

  it.each<[string, typeof files.jsonWriter, (path: string, options: object) => object]>([
    ["JSON", files.jsonWriter, files.jsonReader],
    ["JSON Lines", files.jsonLinesWriter, files.jsonLinesReader],
    ["xlsx", files.xlsxWriter, files.xlsxReader],
    ["Parquet", files.parquetWriter, files.parquetReader],
  ])("carries %s, alone and in a zip", async (_, writerOf, readerOf) => {
    for (const [name, member] of [["out.pgp"], ["out.zip.pgp", "out.*"]]) {
      const path = join(directory(), name);
      await writeAll(writerOf(path, { encrypt: { to: other.public } }), [[{ a: "x" }, { a: "y" }]]);
      const reader = readerOf(path, { member, decrypt: { key: other.private } });
      expect(await readRestarting(reader)).toEqual([{ a: "x" }, { a: "y" }]);
    }
  });

  it("is checked, sorted as it stood, and partitioned into a merged one, and no key is stored", async () => {
    const { launcher, logged, url } = await testBatch("sqlite");
    const path = directory();
    writeFileSync(join(path, "1.in"), fromBank(zipped({ "a.csv": "n\r\n3\r\n1\r\n" })));
    writeFileSync(join(path, "2.in"), fromBank(zipped({ "a.csv": "n\r\n2\r\n" })));
    const reader = (file = join(path, "*.in")) => csvReader(file, { fields, decrypt, member: "*.csv" });
    const beforeMerge: string[] = [];
    const merged = files.mergedOutput(csvWriter(join(path, "merged.zip.pgp"), { encrypt, lineEnd: "\n" }));
    const listeners = [{ beforeStep: () => void beforeMerge.push(...readdirSync(path)) }];
    const steps = () => [
      files.checkFile("check", reader()),
      files.sortStep("sort", {
        from: reader(),
        by: [{ number: "n" }],
        to: files.verbatim(join(path, "sorted.pgp"), { encrypt }),
      }),
      partitioned("copy", {
        by: files.eachFile(join(path, "*.in")),
        step: (share) => step("part").read(reader(share.path)).write(merged.part),
      }),
      merged.merge("merge", { listeners }),
    ];
    await launcher.run(job("all", { steps }), {});
    expect(beforeMerge).toEqual(["1.in", "2.in", "sorted.pgp"]);
    expect(opened(join(path, "sorted.pgp")).output.toString()).toBe("n\r\n1\r\n2\r\n3\r\n");
    expect(unzip("-p", fileWith(opened(join(path, "merged.zip.pgp")).output), "merged.csv")).toBe("n\n3\n1\n2\n");
    const database = url.replace("sqlite:", "");
    const kept = readdirSync(join(database, "..")).filter((name) => name.startsWith(basename(database)));
    const stored = kept.map((name) => readFileSync(join(database, "..", name), "latin1")) + JSON.stringify(logged);
    expect(stored).toContain("sorted.pgp");
    for (const secret of [PASSPHRASE, us.private.split("\n")[3]]) expect(stored).not.toContain(secret);
  });

  it("refuses a key that it cannot use, without quoting it", async () => {
    const message = fromBank(csv(1, 1));
    for (const [keys, reason] of [
      [{ key: us.private }, "it is locked"],
      [{ key: us.private, passphrase: "wrong" }, "does not unlock"],
      [{ key: us.public }, "it is a public key"],
      [{ key: "keys/ours.asc" }, "not an armored key"],
      [{ key: us.private.replaceAll("\n", " ") }, /^[^-]*lost its line ends/],
    ] as const) {
      await expect(read(message, { decrypt: keys })).rejects.toThrow(reason);
    }
  });

  describeS3("in a store", () => {
    it.each([
      ["S3", s3Folder],
      ["SFTP", sftpFolder],
    ])("is written to %s and read, by steps that fail midway and resume", async (_, folderOf) => {
      const [{ launcher, items }, folder] = [await testBatch("sqlite"), await folderOf()];
      const { url, store } = folder;
      const path = `${url}/out.zip.pgp`;
      const failing = new Set(["write", "read"]);
      const failOnce = (when: string, n: number) => {
        if (n === 25 && failing.delete(when)) throw new Error("Failed midway");
        return n;
      };
      const steps = () => [
        step("write", { chunkSize: 10 })
          .read(numbers(50))
          .process((n) => ({ n: failOnce("write", n) }))
          .write(csvWriter(path, { encrypt })),
        step("read", { chunkSize: 10 })
          .read(csvReader(path, { fields, member: "out.csv", decrypt: { key: bank.private, signedBy: us.public } }))
          .process(({ n }) => failOnce("read", n))
          .write(insertItems),
      ];
      const both = job("both", { stores: { [url]: store }, steps });
      await failureOf(launcher.run(both, {}));
      await failureOf(launcher.run(both, {}));
      expect(await items()).toEqual(range(1, 20));
      await launcher.run(both, {});
      expect(await items()).toEqual(range(1, 50));
      expect(await folder.names()).toEqual(["out.zip.pgp"]);
    });
  });
});

describe("the options for zip and PGP", () => {
  it("never let an unset variable turn encryption or a signature's check off", () => {
    expect(() => csvReader("a", { decrypt: { key: "k", signedBy: undefined } })).toThrow("`decrypt.signedBy` must be");
    expect(() => csvWriter("a", { encrypt: { to: undefined, signWith: "k" } })).toThrow("`encrypt.to` must be");
    expect(() => csvWriter("a.csv.pgp")).toThrow("Give its writer `encrypt`");
    expect(() => csvWriter("a.csv", { decrypt: { key: "k" } } as object)).toThrow("it would write plaintext");
    expect(() => csvReader("a", { decrypt: { key: "k", signedby: "k" } } as object)).toThrow('no option "signedby"');
  });

  it("leave alone a file that only starts as a packet would", async () => {
    const reader = csvReader(fileWith(Buffer.from("£\x02;Ä\n1;2\n", "latin1")), { encoding: "latin1", separator: ";" });
    expect(await readAll(reader)).toHaveLength(1);
  });
});
