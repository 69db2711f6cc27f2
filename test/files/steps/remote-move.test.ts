import { readdirSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { S3Client } from "@aws-sdk/client-s3";
import { job, step } from "batchwright";
import { csvReader, moveStep, s3Store, sftpStore, type FileEntry } from "batchwright/files";
import { describe, expect, onTestFinished, test } from "vitest";
import { failureOf, insertItems, testBatch } from "../../support/batch.ts";
import { describeS3, testBucket, testSftp } from "../../support/file-servers.ts";
import { csv, fields, remoteSteps, testPlace, type Kind } from "../inputs/remote.ts";

const ROUTES: [Kind, Kind][] = [
  ["sftp", "s3"],
  ["s3", "s3"],
  ["sftp", "sftp"],
  ["disk", "sftp"],
  ["s3", "disk"],
];
const CHANGES = ["stage", "stageCopy", "publish", "discard", "move", "remove", "removeVersion"];

async function placesOn(from: Kind, to: Kind) {
  const source = await testPlace(from);
  return [source, to === from ? source : await testPlace(to)] as const;
}

/** The stores, with some methods replaced. */
const changed = (stores, changesFor) =>
  Object.fromEntries(
    Object.entries<object>(stores).map(([prefix, store]) => [prefix, { ...store, ...changesFor(store) }]),
  );

const down = () => Promise.reject(new Error("The store is down."));

describeS3("a move", () => {
  describe.each(ROUTES)("from %s to %s", (from, to) => {
    test("delivers once wherever it is interrupted, though each delivery is collected at once", async () => {
      const [[source, target], { launcher }] = await Promise.all([placesOn(from, to), testBatch("sqlite")]);
      let left = 0;
      const interrupt = () => {
        if (left-- === 0) throw new Error("Interrupted.");
      };
      const interrupting = (store) => {
        const calls = CHANGES.filter((name) => store[name]).map((name) => [
          name,
          async (...args) => (interrupt(), store[name](...args).finally(interrupt)),
        ]);
        return { ...store, ...Object.fromEntries(calls) };
      };
      const stores = Object.fromEntries(
        Object.entries({ ...source.stores, ...target.stores }).map(([prefix, store]) => [prefix, interrupting(store)]),
      );
      for (let at = 0, wasInterrupted = true; wasInterrupted; at++) {
        await source.put("in.csv", csv(at));
        const moving = job(`move-${at}`, {
          stores,
          steps: [moveStep("move", { from: `${source.url}/in.csv`, to: `${target.url}/out/` })],
        });
        const collected: string[] = [];
        const collect = async () => {
          if (!(await target.names()).includes("out/in.csv")) return;
          collected.push(String(await target.get("out/in.csv")));
          await target.remove("out/in.csv");
        };
        left = at;
        await launcher.run(moving, {}).catch(async (error) => {
          expect(error.message).toContain("Interrupted.");
          await collect();
          await launcher.run(moving, {});
        });
        wasInterrupted = left < 0;
        await collect();
        expect([collected, await source.names(), await target.names()]).toEqual([[csv(at)], [], []]);
      }
    });

    test("takes the files of a glob that were read, and replaces none", async () => {
      const [[source, target], { launcher }] = await Promise.all([placesOn(from, to), testBatch("sqlite")]);
      for (const name of ["a", "b"]) await source.put(`${name}.csv`, csv(1));
      await target.put("out/b.csv", csv(2));
      const moving = job("move", {
        stores: { ...source.stores, ...target.stores },
        steps: [
          step("load")
            .read(csvReader(`${source.url}/*.csv`, { fields }))
            .process(({ n }) => n)
            .write(insertItems),
          moveStep("move", { from: `${source.url}/*.csv`, to: `${target.url}/out` }),
        ],
      });
      expect((await failureOf(launcher.run(moving, {}))).message).toContain("out/b.csv exists and is a different file");
      await target.remove("out/b.csv");
      await source.put("a.csv", csv(3));
      await source.put("late.csv", csv(4));
      await launcher.run(moving, {});
      const names = new Set([...(await source.names()), ...(await target.names())]);
      expect([...names].sort()).toEqual(["a.csv", "late.csv", "out/b.csv"]);
      expect(String(await target.get("out/b.csv"))).toBe(csv(1));
    });
  });

  test.each(["s3", "sftp"] as const)(
    "keeps the original if its copy in %s is swept away before a restart",
    async (to) => {
      const [[source, target], { launcher }] = await Promise.all([placesOn("disk", to), testBatch("sqlite")]);
      await source.put("in.csv", "only");
      const steps = [moveStep("move", { from: `${source.url}/in.csv`, to: `${target.url}/` })];
      const launch = (stores) => launcher.run(job("move", { stores, steps }), {});
      await failureOf(launch(changed(target.stores, () => ({ publish: down }))));
      await target.sweep();
      expect((await failureOf(launch(target.stores))).message).toContain("a staged copy vanished");
      await launch(target.stores);
      expect([await source.names(), await target.names()]).toEqual([[], ["in.csv"]]);
      expect(String(await target.get("in.csv"))).toBe("only");
    },
  );

  test.each([
    ["s3", "removeVersion"],
    ["sftp", "move"],
  ] as const)(
    "leaves a delivery that comes to %s after its last look, with no holding folder",
    async (from, method) => {
      const [[source, target], { launcher }] = await Promise.all([placesOn(from, "disk"), testBatch("sqlite")]);
      await source.put("in.csv", "first");
      let isDue = true;
      const stores = changed(source.stores, (store) => ({
        holdingFolder: undefined,
        async [method](file, to) {
          if (!isDue) return store[method](file, to);
          isDue = false;
          await source.put("in.csv", "the next");
          // A rename has no condition, so it takes whatever has the name by then.
          return store[method](to ? await store.stat(file.path) : file, to);
        },
      }));
      const steps = [moveStep("move", { from: `${source.url}/in.csv`, to: `${target.url}/` })];
      await launcher.run(job("move", { stores, steps }), {});
      expect(await source.names()).toEqual(["in.csv"]);
      expect([await source.get("in.csv"), await target.get("in.csv")].map(String)).toEqual(["the next", "first"]);
    },
  );

  test("puts back a delivery that it has taken for the original, also after an interruption", async () => {
    const { url, put, get, names, stores: own, launcher } = await remoteSteps("sftp", { "in.csv": "first" });
    const steps = [moveStep("move", { from: `${url}/in.csv`, to: `${url}/done/` })];
    const stores = changed(own, (store) => ({
      async holdingFolder(...args) {
        const folder = await store.holdingFolder(...args);
        return { ...folder, take: () => put("in.csv", "the next").then(folder.take).then(down) };
      },
    }));
    await failureOf(launcher.run(job("move", { stores, steps }), {}));
    expect(await names()).toEqual([expect.stringMatching(/\.holding\/in\.csv$/)]);
    await launcher.run(job("move", { stores: own, steps }), {});
    expect([readdirSync(new URL(url).pathname), String(await get("in.csv"))]).toEqual([["in.csv"], "the next"]);
  });

  test("leaves the next delivery, though SFTP gives it the size and time of the one that was moved", async () => {
    const [[source, target], { launcher }] = await Promise.all([placesOn("sftp", "disk"), testBatch("sqlite")]);
    const from = `${source.url}/in.csv`;
    const deliver = (content) => source.put("in.csv", content).then(() => utimesSync(new URL(from).pathname, 9, 9));
    const launch = (stores) =>
      launcher.run(job("move", { stores, steps: [moveStep("move", { from, to: `${target.url}/` })] }), {});
    await deliver("first");
    await failureOf(launch(changed(source.stores, (store) => ({ remove: (paths) => store.remove(paths).then(down) }))));
    await deliver("other");
    await launch(source.stores);
    expect([await source.get("in.csv"), await target.get("in.csv")].map(String)).toEqual(["other", "first"]);
  });

  test("renames a file on a server that allows no new folder", async () => {
    const [{ url, directory, options }, { launcher }] = await Promise.all([
      testSftp([], "-P mkdir"),
      testBatch("sqlite"),
    ]);
    writeFileSync(join(directory, "in.csv"), "only");
    const steps = [moveStep("move", { from: `${url}/in.csv`, to: `${url}/out.csv` })];
    await launcher.run(job("move", { stores: { "sftp://": sftpStore(options) }, steps }), {});
    expect(readdirSync(directory)).toEqual(["out.csv"]);
  });

  test("cannot delete the next delivery with a request that was held up, on a server that ignores If-Match", async () => {
    const bucket = await testBucket();
    await bucket.put("in.csv", "first");
    const client = new S3Client(bucket.config());
    onTestFinished(() => client.destroy());
    // Between the client and the server, the first look is made a minute old, and the sender delivers behind it.
    const { requestHandler } = client.config;
    const handle = requestHandler.handle.bind(requestHandler);
    let isDue = false;
    const deletes: number[] = [];
    requestHandler.handle = async (request, options) => {
      const reply = await handle(request, options);
      if (request.method === "DELETE") deletes.push(reply.response.statusCode);
      if (!isDue) return reply;
      isDue = false;
      reply.response.headers.date = new Date(Date.parse(reply.response.headers.date) - 60_000).toUTCString();
      await bucket.put("in.csv", "the next");
      return reply;
    };
    const store = s3Store({ client });
    const remove = async (isHeldUp: boolean) => {
      const entry = (await store.stat(`${bucket.url}/in.csv`)) as FileEntry;
      isDue = isHeldUp;
      return [await store.removeVersion?.(entry), await bucket.keys(), deletes.splice(0)];
    };
    expect(await remove(true)).toEqual([false, ["in.csv"], [403]]);
    expect(await remove(false)).toEqual([true, [], [204]]);
  });

  test("leaves an original on a server that allows no rename, and completes once that has gone", async () => {
    const [{ url, directory, options }, target] = [
      await testSftp([], "-P rename,posix-rename"),
      await testPlace("disk"),
    ];
    writeFileSync(join(directory, "in.csv"), "only");
    const steps = [moveStep("move", { from: `${url}/in.csv`, to: `${target.url}/` })];
    const { launcher } = await testBatch("sqlite");
    const run = () => launcher.run(job("move", { stores: { "sftp://": sftpStore(options) }, steps }), {});
    await expect(run()).rejects.toThrow("does not let it be renamed");
    expect(readdirSync(directory)).toEqual(["in.csv"]);
    rmSync(join(directory, "in.csv"));
    await run();
    expect([readdirSync(directory), await target.names()]).toEqual([[], ["in.csv"]]);
  });

  test("copies within S3 the object that has the key, and not one whose key that would decode to", async () => {
    const { run, at, names, get } = await remoteSteps("s3", { "%41?+.csv": "this", A: "other" });
    await run(moveStep("move", { from: at("%41?+.csv"), to: at("done/") }));
    expect([await names(), String(await get("done/%41?+.csv"))]).toEqual([["A", "done/%41?+.csv"], "this"]);
  });

  test("removes an original whose content is at the target already", async () => {
    const { run, at, names } = await remoteSteps("s3", { "in.csv": "same", "out.csv": "same" });
    await run(moveStep("move", { from: at("in.csv"), to: at("out.csv") }));
    expect(await names()).toEqual(["out.csv"]);
  });

  test("does not take another name of the original for a copy of it", async () => {
    const { failure, at, get } = await remoteSteps("sftp", { "in/a.csv": "only" });
    const onDisk = (name) => new URL(at(name)).pathname;
    symlinkSync(onDisk("in"), onDisk("link"));
    for (const to of [at("link/"), onDisk("in/")])
      expect(await failure(moveStep("move", { from: at("in/a.csv"), to }))).toContain("may be the same file");
    expect(String(await get("in/a.csv"))).toBe("only");
  });
});
