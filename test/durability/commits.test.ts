import { realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { onEachFileSystem } from "../files/steps/file-systems.ts";
import { testDatabase } from "../support/databases.ts";
import type { History } from "./history.ts";
import { describeTraced } from "./strace.ts";
import { tracedJob } from "./traced-job.ts";

/** Each commit has written to the log, and has synced it and its name by the time that the job goes on. */
function expectSyncedCommits(history: History, log: string) {
  const commits = history.passed("step claimed", "after commit", "after seal");
  expect(commits.length).toBeGreaterThanOrEqual(14);
  for (const [index, time] of commits.entries()) {
    expect(history.syncedUpTo(log, time), `commit ${index}`).toBeGreaterThan(commits[index - 1] ?? 0);
    expect([history.isClean(log, time), history.isNamed(log, time)], `commit ${index}`).toEqual([true, true]);
  }
}

describeTraced("against a power cut", () => {
  test.each(["the repository", "a business database"])("SQLite syncs its log in each commit to %s", async (which) => {
    const { url, query } = await testDatabase("sqlite");
    await query("create table items (id integer, note text)");
    const [options, env] =
      which === "the repository" ? ["{}", { BATCHWRIGHT_DB: url }] : [`{ database: database("${url}") }`, {}];

    const history = await tracedJob(`copyTo(tableWriter("items", ${options}))`, env).trace();

    expectSyncedCommits(history, `${realpathSync(url.slice("sqlite:".length))}-wal`);
  });

  test("SQLite syncs its log in each commit of a long load, which moves to a thread", async () => {
    const { url, query, column } = await testDatabase("sqlite");
    // The thread's connection has a page cache of another size.
    await query("create table items (a integer, b integer)");
    await query("create table writers (cache integer)");
    await query(`create trigger note after insert on items when new.a = 0
      begin insert into writers select cache_size from pragma_cache_size; end`);
    const rows = `iterableReader(async function* ({ database }) {
      while ((await database.sql\`select count(*) as n from writers where cache = -8000\`)[0].n < 3)
        yield* Array.from({ length: 1000 }, (_, a) => ({ a, b: 0 }));
    })`;

    const history = await tracedJob(`step("load").read(${rows}).write(tableWriter("items"))`, {
      BATCHWRIGHT_DB: url,
    }).trace();

    expect(await column("select count(distinct cache) from writers")).toEqual([2]);
    expectSyncedCommits(history, `${realpathSync(url.slice("sqlite:".length))}-wal`);
  });

  onEachFileSystem("a move", (makeDirectory: () => string) => {
    test("makes the new file last, commits, and only then removes the original", async () => {
      const to = join(realpathSync(makeDirectory()), "2027/01/in.csv");
      const job = tracedJob(`files.moveStep("move", { from: "in.csv", to: "${to}" })`);

      const history = await job.trace();

      const [placed = 0, committed = Infinity, ending = 0] = history.passed(
        "before commit",
        "after commit",
        "before seal",
      );
      const [link] = history.find("link", to);
      expect(history.isClean(link?.from ?? "", link?.began ?? 0)).toBe(true);
      expect([job.path("in.csv"), ...history.find("copy").map(({ path }) => path)]).toContain(link?.from);
      expect(history.syncedUpTo(to, placed)).toBeGreaterThan(link?.returned ?? Infinity);
      expect(history.isNamed(to, placed)).toBe(true);
      const [aside] = history.find("rename", /-removed$/);
      const [removal] = history.find("remove", /-removed$/);
      expect(aside?.from).toBe(job.path("in.csv"));
      expect(aside?.began).toBeGreaterThan(committed);
      expect(history.syncedUpTo(job.path(""), ending)).toBeGreaterThan(removal?.returned ?? Infinity);
    });
  });

  test("a purge deletes nothing before its archive would last", async () => {
    const job = tracedJob(`copyTo(() => {})`);
    await job.run();

    const history = await job.trace(["purge", "--older-than", "0s", "--archive", "out/old"]);

    const [[path = "", content] = []] = job.output();
    const [rename] = history.find("rename", path);
    const [deletion] = history.find("write", /-wal$/);
    expect(basename(path)).toMatch(/^instances-1-1-/);
    expect(history.lasting(rename?.from ?? "", rename?.began ?? 0)).toEqual(content);
    expect(history.isNamed(path, deletion?.began ?? 0)).toBe(true);
  });
});
