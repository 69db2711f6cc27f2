import { createCipheriv } from "node:crypto";
import { appendFileSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { S3Client } from "@aws-sdk/client-s3";
import { httpsStore, s3Store, sftpStore, type FileSource, type FileStore } from "batchwright/files";
import { describe, expect, test } from "vitest";
import { range } from "../support/batch.ts";
import { describeS3, describeSftp, testBucket, testHttps, testSftp, transferProxy } from "../support/file-servers.ts";
import type { Fault, Passing } from "../support/file-servers.ts";

const MIB = 1024 * 1024;
const CONTENT = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(6 * MIB));
const STAGER = { owner: "test", epoch: 1 };
/** A slow machine may pass for a stall, which costs only a try. */
const IMPATIENT = { stallTimeout: "1s", attempts: 100 } as const;

async function readAll(store: FileSource, path: string, from = 0) {
  const file = await store.open(path);
  const content = Buffer.alloc(file.size - from);
  try {
    for (let at = 0; at < content.length;) at += await file.read(content.subarray(at, at + MIB / 4), from + at);
    return content;
  } finally {
    await file.close();
  }
}

async function* inOneBlock(content: Buffer) {
  yield content;
}

const stage = (store: FileStore, path: string, content: Buffer) => store.stage(path, inOneBlock(content), STAGER);

/** Lets each fault befall the bytes that go one way, in turn, once `after` more have passed. */
function faults(isReply: boolean, after: number, ...list: Fault[]) {
  let passed = 0;
  return (passing: Passing) => {
    if (passing.isReply !== isReply || (passed += passing.bytes.length) < after) return undefined;
    passed = 0;
    return list.shift();
  };
}

type Options = Parameters<typeof transferProxy>[1];

/** Each serves CONTENT through a proxy. */
const SERVERS = {
  async S3(options: Options, settings = {}) {
    const bucket = await testBucket();
    await bucket.put("in", CONTENT);
    const { port, counts } = await transferProxy(bucket.port, options);
    return { store: s3Store({ client: bucket.config(port), ...settings }), folder: bucket.url, counts };
  },
  async SFTP(options: Options, settings = {}) {
    const server = await testSftp();
    writeFileSync(join(server.directory, "in"), CONTENT);
    const { port, counts } = await transferProxy(server.port, options);
    return { store: sftpStore({ ...server.options, ...settings }), folder: server.urlAt(port), counts };
  },
  async HTTPS(options: Options, settings = {}) {
    const server = await testHttps(new Map([["/in", CONTENT]]));
    const { port, counts } = await transferProxy(server.port, options);
    return { store: httpsStore({ ca: server.ca, ...settings }), folder: `https://127.0.0.1:${port}`, counts };
  },
};

describeS3("a download", () => {
  describe.each(["S3", "SFTP", "HTTPS"] as const)("from %s", (kind) => {
    test("goes on from where it was cut or has stalled", async () => {
      const judge = faults(true, 1.7 * MIB, "cut", "stall", "cut");
      const { store, folder, counts } = await SERVERS[kind]({ judge }, IMPATIENT);

      expect((await readAll(store, `${folder}/in`)).equals(CONTENT)).toBe(true);
      expect(counts.faults).toBe(3);
      // To start over each time would take 11 MiB.
      expect(counts.received).toBeLessThan(10.5 * MIB);
    });

    test("of the last tenth fetches no more than that", async () => {
      const { store, folder, counts } = await SERVERS[kind]({});
      const from = Math.round(0.9 * CONTENT.length);

      expect((await readAll(store, `${folder}/in`, from)).equals(CONTENT.subarray(from))).toBe(true);
      expect(counts.received).toBeLessThan(0.11 * CONTENT.length);
    });

    test("fails after its attempts if the server stays away", async () => {
      const { store, folder, counts } = await SERVERS[kind]({ judge: () => "cut" }, { attempts: 2 });

      await expect(store.stat(`${folder}/in`)).rejects.toMatchObject({ code: "STORE_UNREACHABLE" });
      expect(counts.connections).toBe(2);
    });
  });
});

describeS3("an upload", () => {
  test.each(["S3", "SFTP"] as const)("to %s survives cuts, stalls and lost replies", async (kind) => {
    const judge = faults(false, 1.4 * MIB, "cut", "stall", "unanswered");
    const { store, folder, counts } = await SERVERS[kind]({ judge }, IMPATIENT);
    await store.publish(`${folder}/out`, await stage(store, `${folder}/out`, CONTENT));

    expect(counts.faults).toBe(3);
    expect((await readAll(store, `${folder}/out`)).equals(CONTENT)).toBe(true);
  });
});

describeS3("S3", () => {
  const requestsOf = (lines: string[]) => (passing: Passing) => {
    lines.push(...(passing.isReply ? [] : (/^[A-Z]{3,6} \/\S*/.exec(passing.bytes.toString("latin1")) ?? [])));
    return undefined;
  };

  test("a file is read in a few long ranges", async () => {
    const requests: string[] = [];
    const { store, folder } = await SERVERS.S3({ judge: requestsOf(requests) });
    await readAll(store, `${folder}/in`);

    expect(requests.length).toBeLessThanOrEqual(4);
  });

  test("a listing follows each page, and asks nothing about a file", async () => {
    const [bucket, requests] = [await testBucket(), [] as string[]];
    await Promise.all([...range(1, 7).map((n) => bucket.put(`in/${n}.csv`, "x")), bucket.put("in/folder.csv/", "")]);
    const { port } = await transferProxy(bucket.port, { judge: requestsOf(requests) });
    const client = new S3Client(bucket.config(port));
    client.middlewareStack.add((next) => (args) => next({ ...args, input: { ...args.input, MaxKeys: 3 } }));

    expect(await s3Store({ client }).list(`${bucket.url}/in/**/*.csv`)).toHaveLength(7);
    expect(requests).toHaveLength(3);
  });

  test("a missing bucket is not taken for a missing file", async () => {
    const bucket = await testBucket();
    const store = s3Store({ client: bucket.config() });

    await expect(store.stat(`${bucket.url}-not/a`)).rejects.toThrow("there is no such bucket");
    await expect(store.list(`${bucket.url}-not/*`)).rejects.toThrow("NoSuchBucket");
  });

  test("a refusal says so at once, and shows no credential", async () => {
    const bucket = await testBucket();
    const credentials = { accessKeyId: "nobody-at-all", secretAccessKey: "wrong-secret", sessionToken: "wrong-token" };
    const store = s3Store({ client: { ...bucket.config(), credentials } });
    const errors = await Promise.all([
      store.list(`${bucket.url}/*`).catch((error: unknown) => error),
      store.stat(`s3://nobody-at-all:wrong-secret@${bucket.name}/a`).catch((error: unknown) => error),
    ]);

    expect(errors).toMatchObject([{ code: "STORE_REFUSED" }, { code: "INVALID_JOB_DEFINITION" }]);
    expect(inspect(errors, { depth: null })).not.toMatch(/nobody-at-all|wrong-/);
  });

  test("an upload whose process died as it began is discarded, and one that a later epoch begins is not", async ({
    onTestFinished,
  }) => {
    const ending = new AbortController();
    const { signal } = ending;
    onTestFinished(() => ending.abort());
    const bucket = await testBucket();
    const path = `${bucket.url}/out`;
    /** Stages in that epoch, and falls silent for good once the service has begun an upload. */
    const die = (epoch: number) =>
      new Promise<void>((died) => {
        const send = async (command) => {
          const reply = await bucket.client.send(command);
          return "UploadId" in reply ? new Promise(() => died()) : reply;
        };
        const store = s3Store({ client: { send }, stallTimeout: "1h" });
        void store.stage(path, inOneBlock(Buffer.from("x")), { ...STAGER, epoch, signal }).catch(() => undefined);
      });
    const store = s3Store({ client: bucket.config() });
    await Promise.all([die(1), die(2)]);

    await store.discard(path, { ...STAGER, epoch: 2 });
    expect(await bucket.uploads()).toHaveLength(2);
    await store.discard(path, { ...STAGER, epoch: 3 });
    expect([await bucket.keys(), await bucket.uploads()]).toEqual([[], []]);
  });
});

describeSftp("SFTP", () => {
  test("a file that grows while it is read is noticed, also after its last byte", async () => {
    const server = await testSftp();
    const [store, local] = [sftpStore(server.options), join(server.directory, "in")];
    writeFileSync(local, "1\n");
    const [unread, read] = [await store.open(`${server.url}/in`), await store.open(`${server.url}/in`)];
    await read.read(Buffer.alloc(9), 0);
    appendFileSync(local, "2\n");

    await expect(unread.read(Buffer.alloc(9), 0)).rejects.toMatchObject({ code: "INPUT_CHANGED" });
    expect(await read.currentVersion()).not.toBe(read.version);
    await Promise.all([unread.close(), read.close()]);
  });

  test("a listing follows links, starts at the home folder after ~, and refuses a link that leads nowhere", async () => {
    const server = await testSftp();
    const [store, home] = [sftpStore(server.options), server.url.replace(server.directory, "/~")];
    mkdirSync(join(server.directory, "real"));
    writeFileSync(join(server.directory, "real/a.csv"), "1");
    symlinkSync("real", join(server.directory, "link"));
    symlinkSync("gone", join(server.directory, "b.csv"));

    expect((await store.list(`${home}/l*/*.csv`)).map(({ path }) => path)).toEqual([`${home}/link/a.csv`]);
    await expect(store.list(`${home}/*.csv`)).rejects.toThrow("a link that leads nowhere");
  });

  test("with a staging folder, the partner's folder never holds another name", async () => {
    const server = await testSftp();
    const store = sftpStore({ ...server.options, staging: join(server.directory, "tmp") });
    const seal = await stage(store, `${server.url}/out/a.csv`, Buffer.from("1"));
    expect(readdirSync(join(server.directory, "out"))).toEqual([]);

    await store.publish(`${server.url}/out/a.csv`, seal);
    expect(readFileSync(join(server.directory, "out/a.csv"), "utf8")).toBe("1");
  });
});

describe("HTTPS", { tags: "slow" }, () => {
  const FILES = new Map([["/in", Buffer.from("1")]]);

  test("a certificate that is not trusted is refused", async () => {
    const server = await testHttps(FILES);

    await expect(httpsStore().stat(`${server.url}/in`)).rejects.toThrow(/self.signed certificate/);
  });

  test("a redirect is followed, but not with the headers to another origin, and not to plain HTTP", async () => {
    const keys: unknown[] = [];
    const other = await testHttps(FILES, ({ headers }) => void keys.push(headers["x-key"]));
    const server = await testHttps(FILES, ({ url, headers }, response) => {
      keys.push(headers["x-key"]);
      const location = `${url === "/plain" ? other.url.replace("https", "http") : other.url}/in`;
      return Boolean(response.writeHead(302, { location }).end());
    });
    const store = httpsStore({ ca: server.ca + other.ca, headers: { "x-key": "mine" } });

    expect(await store.stat(`${server.url}/moved`)).toMatchObject({ size: 1 });
    expect(keys).toEqual(["mine", undefined]);
    await expect(store.stat(`${server.url}/plain`)).rejects.toThrow("not https");
  });

  test("an error shows the address without its password and signature", async () => {
    const server = await testHttps(FILES, (_, response) => Boolean(response.writeHead(403).end()));
    const query = "day=1&X-Amz-Credential=hidden&X-Amz-Date=hidden&X-Amz-Security-Token=hidden&X-Amz-Signature=hidden";
    const address = `${server.url.replace("//", "//me:hidden@")}/in?${query}`;
    const error = await httpsStore({ ca: server.ca })
      .open(address)
      .catch((thrown: unknown) => thrown);

    expect(inspect(error)).toContain(`Cannot read ${server.url}/in?day=1: the server answers HTTP 403`);
    expect(inspect(error, { depth: null })).not.toContain("hidden");
  });
});
