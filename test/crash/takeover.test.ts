import { existsSync, readdirSync } from "node:fs";
import { expect, it } from "vitest";
import { range } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";
import { ALL, numbersJob } from "./numbers-job.ts";

const WHOLE_FILE = ["n", ...ALL, ""].join("\n");
const SHORT_LEASE = ["--lease", "400ms"];

onEachDatabase("a killed job", (dialect) => {
  it("is resumed by the same command, without a wait for its lease", async () => {
    const job = await numbersJob(dialect, ["--lease", "1h"]);
    await (await job.interrupted("hang at commit 30")).end("SIGKILL");
    expect(await job.items()).toEqual(range(1, 30));
    await (await job.interrupted("hang at write 65")).end("SIGKILL");
    expect(await job.items()).toEqual(range(1, 60));

    expect(await job.run()).toMatchObject({ code: 0 });
    expect(await job.items()).toEqual(ALL);
    expect(await job.endings()).toEqual(["FAILED CRASHED", "FAILED CRASHED", "COMPLETED COMPLETED"]);
  });

  it("shows as dead before anything has closed it", async () => {
    const job = await numbersJob(dialect);
    const running = await job.interrupted("hang at commit 30");
    expect((await job.project.json("status 1")).owner).toMatchObject({ pid: running.child.pid, state: "alive" });
    await running.end("SIGKILL");
    expect((await job.project.cli("status")).stdout).toContain("STARTED (process dead)");
  });
});

onEachDatabase("a live owner", (dialect) => {
  it("is never replaced", async () => {
    const job = await numbersJob(dialect);
    const owner = await job.interrupted("wait at commit 30");
    expect(await job.run()).toMatchObject({ code: 4, stderr: expect.stringContaining(`process ${owner.child.pid}`) });
    job.release();
    expect(await owner.ended).toMatchObject({ code: 0 });
    expect(await job.items()).toEqual(ALL);
    expect(await job.endings()).toEqual(["COMPLETED COMPLETED"]);
  });
});

onEachDatabase("a frozen owner", (dialect) => {
  const places = ["commit 30", "process 35", ...(dialect === "sqlite" ? [] : ["write 35"])];

  it.each(places)("is replaced at %s, and commits nothing when it wakes", async (place) => {
    // At "write", the frozen transaction holds the very keys that the successor must insert.
    const job = await numbersJob(dialect, SHORT_LEASE, place === "write 35" ? "n integer unique" : "n integer");
    const frozen = await job.interrupted(`freeze at ${place}`);
    expect(await job.run()).toMatchObject({ code: 0 });

    expect(await frozen.end("SIGCONT")).toMatchObject({ code: 4, stderr: expect.stringContaining("taken over") });
    expect(await job.items()).toEqual(ALL);
    expect(await job.endings()).toEqual(["FAILED CRASHED", "COMPLETED COMPLETED"]);
  });

  it("commits nothing when it wakes while its successor is at work", async () => {
    const job = await numbersJob(dialect, SHORT_LEASE);
    const frozen = await job.interrupted("freeze at commit 30");
    const successor = await job.interrupted("wait at process 31");
    expect(await frozen.end("SIGCONT")).toMatchObject({ code: 4 });
    expect(await job.items()).toEqual(range(1, 30));

    job.release();
    expect(await successor.ended).toMatchObject({ code: 0 });
    expect(await job.items()).toEqual(ALL);
  });

  it("is replaced when it is its event loop that is blocked", async () => {
    const job = await numbersJob(dialect, SHORT_LEASE);
    const blocked = await job.interrupted("block at process 35");
    expect(await job.run()).toMatchObject({ code: 0 });
    job.release();
    expect(await blocked.ended).toMatchObject({ code: 4 });
    expect(await job.items()).toEqual(ALL);
  });

  it.each(places)("adds nothing to its successor's unfinished file after a freeze at %s", async (place) => {
    const job = await numbersJob(dialect, ["file=out.csv", ...SHORT_LEASE]);
    const frozen = await job.interrupted(`freeze at ${place}`);
    const successor = await job.interrupted("wait at commit 60");
    expect(await frozen.end("SIGCONT")).toMatchObject({ code: 4 });
    expect(existsSync(job.project.path("out.csv"))).toBe(false);

    job.release();
    expect(await successor.ended).toMatchObject({ code: 0 });
    expect(job.file()).toBe(WHOLE_FILE);
    expect(readdirSync(job.project.directory).filter((name) => name.startsWith("."))).toEqual([]);
  });

  it.each(["commit 30", "commit 100"])("leaves a published file alone after a freeze at %s", async (place) => {
    const job = await numbersJob(dialect, ["file=out.csv", ...SHORT_LEASE]);
    const frozen = await job.interrupted(`freeze at ${place}`);
    expect(await job.run()).toMatchObject({ code: 0 });
    expect(await frozen.end("SIGCONT")).toMatchObject({ code: 4 });
    expect(job.file()).toBe(WHOLE_FILE);
  });
});

it("names an owner that is frozen with SQLite's write lock, and leaves the job to it", async () => {
  const job = await numbersJob("sqlite", SHORT_LEASE, "n integer unique");
  const frozen = await job.interrupted("freeze at write 35");
  const { code, stderr } = await job.run();
  expect(code).toBe(4);
  expect(stderr).toMatch(new RegExp(`process ${frozen.child.pid} .* write lock`));

  expect(await frozen.end("SIGCONT")).toMatchObject({ code: 0 });
  expect(await job.items()).toEqual(ALL);
});
