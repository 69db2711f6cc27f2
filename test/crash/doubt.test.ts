import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { compositeWriter, job, JobLauncher, openRepository, step } from "batchwright";
import { csvWriter } from "batchwright/files";
import { database, tableWriter } from "batchwright/sql";
import { expect, test } from "vitest";
import { numbers, range, testBatch } from "../support/batch.ts";
import { onEachServer, scratchDirectory } from "../support/databases.ts";
import { faultyProxy, textOf, type Mishap } from "../support/faulty-proxy.ts";

const CASES = ["the repository", "a business database"].flatMap((place) =>
  (["dropped", "unanswered", "late"] satisfies Mishap[]).map((mishap) => ({ place, mishap })),
);

onEachServer("a file and a table still agree", (dialect) => {
  test.each(CASES)("when a chunk's commit and the seal are $mishap in $place", async ({ place, mishap }) => {
    const { url, items } = await testBatch(dialect);
    const directory = scratchDirectory();
    // The checkpoint travels with its COMMIT.
    const victims = [/"read":4,.*"commits":2,/s, /\bsealed\b/];
    const proxy = await faultyProxy(url, (sent) =>
      victims[0]?.test(textOf(sent)) ? (victims.shift(), mishap) : undefined,
    );
    const isHome = place === "the repository";
    await using repository = await openRepository(isHome ? proxy.url : (await testBatch("sqlite")).url);
    const table = tableWriter<{ n: number }>("items", isHome ? {} : { database: database(proxy.url) });
    const load = step("load", { chunkSize: 2 })
      .read(numbers(6))
      .process((n) => ({ n }))
      .write(compositeWriter([table, csvWriter(join(directory, "out.csv"))]));
    const courier = setInterval(() => void proxy.deliverLate(), 150);

    await new JobLauncher(repository, { log() {} })
      .run(job("j", { steps: [load] }))
      .finally(() => clearInterval(courier));
    await proxy.deliverLate();

    expect(victims).toEqual([]);
    expect(await items()).toEqual(range(1, 6));
    expect(readdirSync(directory)).toEqual(["out.csv"]);
    expect(readFileSync(join(directory, "out.csv"), "utf8")).toBe("n\n1\n2\n3\n4\n5\n6\n");
  });
});
