import { createCipheriv, hash, randomUUID } from "node:crypto";
import { codeOf, messageOf } from "../errors/errors.ts";
import { closeAfter } from "../runtime/awaitable.ts";
import type { FileEntry, FileSource, FileStore, Seal } from "../stores/file-store.ts";
import { canWrite } from "../stores/store-of.ts";
import { expectSame, scenario } from "./suite.ts";

export interface StoreCheck {
  /** Makes the store anew, as a new process would. */
  readonly store: () => FileSource | FileStore;
  /** The URL of an empty folder, without a final slash. Files that the check has published are removed if it passes. */
  readonly folder: string;
  /** Puts a file there by other means. A store that can only be read needs it, and is not asked for a glob. */
  readonly put?: ((path: string, content: Buffer) => unknown) | undefined;
  /** The size of the largest file, which should take the store more than one request. Default 1 MiB and a bit. */
  readonly size?: number | undefined;
}

/** Checks that a store keeps the contract of `FileStore`, or of `FileSource` if it only reads. It throws a ConformanceError if not. */
export async function checkStore(check: StoreCheck): Promise<void> {
  const [store, restarted] = [check.store(), check.store()];
  const large = noise(check.size ?? 1024 * 1024 + 17);
  const put =
    check.put ??
    ((path: string, content: Buffer) => {
      if (!canWrite(store)) throw new Error("a store that can only be read needs `put`.");
      return write(store, path, content);
    });
  await checkReading(store, check.folder, large, put);
  if (!canWrite(store) || !canWrite(restarted)) return;
  await checkListing(store, `${check.folder}/list`);
  await checkPublishing(store, restarted, `${check.folder}/out`, large);
  await checkMoving(store, restarted, `${check.folder}/move`);
  await scenario("Files are removed", async () => {
    const paths = (await store.list(`${check.folder}/**`)).map(({ path }) => path);
    await store.remove([...paths, `${check.folder}/never-there`, `${check.folder}/list/.hidden.csv`]);
    expectSame(await store.list(`${check.folder}/**`), [], "some are still there.");
  });
}

async function checkReading(
  store: FileSource,
  folder: string,
  large: Buffer,
  put: StoreCheck["put"] & {},
): Promise<void> {
  await scenario("A file is missing", async () => {
    expectSame(await store.stat(`${folder}/missing`), undefined, "stat must resolve to undefined.");
    await expectCode(store.open(`${folder}/missing`), "FILE_UNREADABLE");
  });
  for (const content of [Buffer.alloc(0), Buffer.from("x"), large]) {
    await scenario(`A file of ${content.length} bytes is read`, async () => {
      const path = `${folder}/read ${content.length} é+&.bin`;
      await put(path, content);
      await expectContent(store, path, content);
      const entry = await entryAt(store, path);
      await closeAfter(await store.open(path), async (file) => {
        expectSame([file.size, file.version], [entry.size, entry.version], "open and stat disagree.");
        const starts = [0.9, 0, 0.5, 0.5, 0.1, 1].map((share) => Math.floor(share * content.length));
        const reads = [...starts, Math.max(0, content.length - 3), content.length + 5].map(async (start) => {
          const buffer = Buffer.alloc(1000);
          const found = buffer.subarray(0, await file.read(buffer, start));
          expectSame(found, content.subarray(start, start + 1000), `the bytes at ${start} are wrong.`);
        });
        await Promise.all(reads);
        expectSame(await file.currentVersion(), file.version, "the version changed though the file did not.");
      });
    });
  }
  await scenario("A file is replaced while it is open", async () => {
    const [path, other] = [`${folder}/replaced`, Buffer.concat([Buffer.from("other"), large])];
    await put(path, large);
    await closeAfter(await store.open(path), async (file) => {
      await put(path, other);
      if ((await entryAt(store, path)).version === file.version) throw new Error("its version is the same.");
      const buffer = Buffer.alloc(large.length);
      const isNoticed = await file.read(buffer, 0).then(
        async () => (await file.currentVersion()) !== file.version,
        (error: unknown) => codeOf(error) === "INPUT_CHANGED" || Promise.reject(error),
      );
      if (!isNoticed && !buffer.equals(large)) throw new Error("the new bytes passed for the old version's.");
    });
  });
}

const NAMES = ["a.csv", "b (1).csv", "b.txt", ".hidden.csv", "sub/c.csv", "sub/deep/d.csv", "subway/e.csv"];
const GLOBS = {
  "*.csv": ["a.csv", "b (1).csv"],
  "b (1).*": ["b (1).csv"],
  "{a,b}.???": ["a.csv", "b.txt"],
  "s*": [],
  "*/*.csv": ["sub/c.csv", "subway/e.csv"],
  "sub/**/*.csv": ["sub/c.csv", "sub/deep/d.csv"],
  "**/[de].csv": ["sub/deep/d.csv", "subway/e.csv"],
  "nowhere/*": [],
};

async function checkListing(store: FileStore, folder: string): Promise<void> {
  await scenario("Files are written to be listed", async () => {
    for (const name of NAMES) await write(store, `${folder}/${name}`, Buffer.from(name));
    expectSame(await store.stat(`${folder}/sub`), undefined, "a folder must not pass for a file.");
  });
  const facts = ({ path, size, version, modified }: FileEntry): string => `${path} ${size} ${version} ${modified}`;
  for (const [glob, names] of Object.entries(GLOBS)) {
    await scenario(`${glob} is listed`, async () => {
      const expected = await Promise.all(names.map((name) => entryAt(store, `${folder}/${name}`)));
      const found = await store.list(`${folder}/${glob}`);
      expectSame(found.map(facts).sort(), expected.map(facts), "the list is not what stat gives for the matches.");
    });
  }
}

async function checkPublishing(store: FileStore, restarted: FileStore, folder: string, large: Buffer): Promise<void> {
  const [path, owner, small] = [`${folder}/report.csv`, randomUUID(), Buffer.from("small")];
  const stage = async (content: Buffer, epoch: number, by = owner): Promise<Seal> =>
    JSON.parse(JSON.stringify(await store.stage(path, blocksOf(content), { owner: by, epoch }))) as Seal;
  const expectNothing = async (why: string): Promise<void> => expectSame(await store.list(`${folder}/**`), [], why);

  const [dead, seal, strangers] = await scenario("A file is staged", async () => {
    const seals = [await stage(small, 1), await stage(large, 2), await stage(small, 1, `${owner}2`)] as const;
    expectSame(seals[1].size, large.length, "the seal's size is wrong.");
    await expectNothing("it can be seen already.");
    return seals;
  });
  await scenario("What an earlier epoch staged is discarded", async () => {
    await restarted.discard(path, { owner, epoch: 2 });
    expectSame(await restarted.publish(path, dead), "lost", "publish must not take it for collected.");
    await expectNothing("it could still be published.");
  });
  await scenario("Two processes publish one seal", async () => {
    const outcomes = await Promise.all([restarted.publish(path, seal), store.publish(path, seal)]);
    expectSame([...outcomes, await restarted.publish(path, seal)], Array(3).fill("published"), "each must succeed.");
    await expectContent(store, path, large);
  });
  await scenario("Another file has the name", async () => {
    await expectCode(store.publish(path, strangers), "OUTPUT_EXISTS");
    await restarted.discard(path, { owner, epoch: Infinity });
    await expectContent(store, path, large);
    await store.publish(path, strangers, { overwrite: true });
    await restarted.publish(path, seal, { overwrite: true });
    await expectContent(store, path, small);
  });
  await scenario("A consumer has collected the file", async () => {
    await store.remove([path]);
    expectSame(await restarted.publish(path, strangers), "collected", "publish must say so.");
    await expectNothing("it appeared a second time.");
    await store.discard(path, { owner: `${owner}2`, epoch: Infinity });
  });
  await scenario("The bytes of a staged file break off", async () => {
    async function* broken(): AsyncGenerator<Uint8Array> {
      yield small;
      throw Object.assign(new Error("The source has failed."), { code: "BROKEN" });
    }
    await expectCode(store.stage(path, broken(), { owner, epoch: 3 }), "BROKEN");
    await store.discard(path, { owner, epoch: Infinity });
    await expectNothing("a part of it can be seen.");
  });
}

async function checkMoving(store: FileStore, restarted: FileStore, folder: string): Promise<void> {
  const [from, to, content] = [`${folder}/in é#&.csv`, `${folder}/done/in.csv`, Buffer.from("first")];
  if (store.move) {
    await scenario("A file is moved", async () => {
      await write(store, from, content);
      const entry = await entryAt(store, from);
      await expectCode(store.move?.({ path: from, version: "another" }, to), "INPUT_CHANGED");
      await store.move?.(entry, to);
      await restarted.move?.(entry, to);
      expectSame(await store.stat(from), undefined, "the original is still there.");
      expectSame((await entryAt(store, to)).modified, entry.modified, "it has not kept its time.");
      await expectContent(store, to, content);
    });
    await scenario("A file is moved to a name that is taken", async () => {
      await write(store, from, Buffer.from("second"));
      await expectCode(store.move?.(await entryAt(store, from), to), "OUTPUT_EXISTS");
      await expectContent(store, from, Buffer.from("second"));
      await expectContent(store, to, content);
    });
  }
  if (store.holdingFolder) {
    await scenario("A file leaves through a holding folder", async () => {
      await write(store, from, content);
      const stager = { owner: randomUUID(), epoch: 1 };
      const [own, successors] = [
        await store.holdingFolder?.(from, stager),
        await restarted.holdingFolder?.(from, stager),
      ];
      if (!own || !successors || !(await own.make())) return;
      await successors.remove();
      await own.take();
      expectSame((await store.stat(from))?.size, content.length, "it was taken though the folder had been removed.");
      expectSame([await own.make(), await own.take(), await own.remove()], [true, true, false], "it is not held.");
      await expectContent(restarted, successors.path, content);
      await restarted.remove([successors.path]);
      expectSame(await successors.remove(), true, "the empty folder must go.");
    });
  }
  for (const copied of store.stageCopy ? [content, Buffer.alloc(0)] : []) {
    await scenario(`A copy of ${copied.length} bytes is staged`, async () => {
      const [copy, owner] = [`${folder}/copy ${copied.length}`, randomUUID()];
      await write(store, from, copied);
      const seal = await store.stageCopy?.(await entryAt(store, from), copy, { owner, epoch: 1 });
      expectSame(await store.stat(copy), undefined, "it can be seen already.");
      if (seal) await restarted.publish(copy, seal);
      await restarted.discard(copy, { owner, epoch: 2 });
      await expectContent(store, copy, copied);
    });
  }
  if (!store.removeVersion) return;
  await scenario("One version of a file is removed", async () => {
    await write(store, from, content);
    expectSame(await store.removeVersion?.({ path: from, version: "another" }), false, "it must resolve to false.");
    const entry = await entryAt(store, from);
    const results = [await store.removeVersion?.(entry), await restarted.removeVersion?.(entry)];
    expectSame([...results, await store.stat(from)], [true, true, undefined], "it must go, also on a repeat.");
  });
}

/** Bytes in which no stretch is like another, and the same on each run. */
function noise(size: number): Buffer {
  return createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(size));
}

const BLOCK_SIZE = 100_003;

/** Each block overwrites the one before, as a writer's do. */
async function* blocksOf(content: Buffer): AsyncGenerator<Uint8Array> {
  const block = Buffer.alloc(BLOCK_SIZE);
  for (let at = 0; at < content.length; at += BLOCK_SIZE) yield block.subarray(0, content.copy(block, 0, at));
}

async function write(store: FileStore, path: string, content: Buffer): Promise<void> {
  const owner = randomUUID();
  await store.publish(path, await store.stage(path, blocksOf(content), { owner, epoch: 1 }), { overwrite: true });
  await store.discard(path, { owner, epoch: 2 });
}

async function entryAt(store: FileSource, path: string): Promise<FileEntry> {
  const entry = await store.stat(path);
  if (!entry) throw new Error(`stat does not find ${path}.`);
  return entry;
}

async function expectContent(store: FileSource, path: string, content: Buffer): Promise<void> {
  const found = Buffer.alloc(content.length + BLOCK_SIZE);
  const size = await closeAfter(await store.open(path), async (file) => {
    let at = 0;
    for (let count; (count = await file.read(found.subarray(at, at + BLOCK_SIZE), at)) > 0;) at += count;
    return at;
  });
  const describe = (bytes: Buffer): string => `${bytes.length} bytes with the SHA-256 ${hash("sha256", bytes)}`;
  expectSame(describe(found.subarray(0, size)), describe(content), `${path} does not hold what was written.`);
}

async function expectCode(call: Promise<unknown> | undefined, code: string): Promise<void> {
  const found = await call?.then(
    () => "no error",
    (error: unknown) => (codeOf(error) === code ? code : `${codeOf(error)}: ${messageOf(error)}`),
  );
  expectSame(found, code, "the call must reject with an error of this code.");
}
