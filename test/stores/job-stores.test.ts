import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { job, step } from "batchwright";
import { csvReader, type FileSource } from "batchwright/files";
import { expect, test } from "vitest";
import { localStore } from "../../src/stores/local-store.ts";
import { testBatch } from "../support/batch.ts";
import { scratchDirectory } from "../support/databases.ts";
import { describeS3, testBucket, testSftp } from "../support/file-servers.ts";
import { startCli, testProject } from "../support/processes.ts";

/** Has one file under every name, whose one value is `name`. */
function storeWith(name: string): FileSource {
  const path = join(scratchDirectory(), "file");
  writeFileSync(path, `store\n${name}\n`);
  return {
    stat: (url) => localStore.stat(path).then((entry) => entry && { ...entry, path: url }),
    list: async () => [],
    open: async (url) => Object.assign(await localStore.open(path), { path: url }),
  };
}

test(
  "a URL goes to the store with the longest prefix, which ends at a whole name and need not name the user",
  { tags: "slow" },
  async () => {
    const { launcher } = await testBatch("sqlite");
    const stores = Object.fromEntries(
      ["x1://", "x1://a", "x1://a/in/", "x1://me@b"].map((url) => [url, storeWith(url)]),
    );
    const expected = {
      "x1://ab/f": "x1://",
      "X1://a/inner": "x1://a",
      "x1://you@a/in/f": "x1://a/in/",
      "x1://me:secret@b/f": "x1://me@b",
      "x1://you@b/f": "x1://",
    };
    const found: unknown[] = [];
    const steps = Object.keys(expected).map((url, index) =>
      step(`read-${index}`)
        .read(csvReader(url))
        .write((rows) => void found.push(rows[0]?.store)),
    );
    await launcher.run(job("j", { stores, steps }));

    expect(found).toEqual(Object.values(expected));
  },
);

test("an unknown scheme, and a store under a key that is no URL, are errors", async () => {
  const { launcher } = await testBatch("sqlite");
  const steps = [
    step("read")
      .read(csvReader("ftp://127.0.0.1/a.csv"))
      .write(() => undefined),
  ];

  await expect(launcher.run(job("a", { steps }))).rejects.toThrow("No store serves ftp://127.0.0.1/a.csv");
  await expect(launcher.run(job("b", { steps, stores: { s3: localStore } }))).rejects.toThrow("the start of a URL");
});

describeS3("the command", () => {
  test("has the job's own store in threads, finds S3 in the environment, and ends with its connections open", async () => {
    const [bucket, server] = [await testBucket(), await testSftp()];
    for (const name of ["a", "b"]) writeFileSync(join(server.directory, `${name}.csv`), `name\n${name}\n`);
    const { directory } = testProject({
      "job.js": `
        import { job, partitioned, step } from "batchwright";
        import { csvReader, csvWriter, eachFile, sftpStore } from "batchwright/files";
        export default job("copy", {
          stores: { "sftp://": sftpStore(${JSON.stringify(server.options)}) },
          steps: [partitioned("each", {
            by: eachFile("${server.url}/*.csv"),
            workers: { threads: 2 },
            step: ({ path }) => step("copy").read(csvReader(path)).write(csvWriter("${bucket.url}/" + path.slice(-5))),
          })],
        });`,
    });
    const env = { ...bucket.env(), HOME: directory };
    const { code, stderr } = await startCli(["run", "job.js", "--db", "sqlite:batch.db"], { cwd: directory, env })
      .ended;

    expect(code, stderr).toBe(0);
    expect(await bucket.keys()).toEqual(["a.csv", "b.csv"]);
    expect(String(await bucket.get("b.csv")).replaceAll("\r", "")).toBe(
      readFileSync(join(server.directory, "b.csv"), "utf8"),
    );
  });
});
