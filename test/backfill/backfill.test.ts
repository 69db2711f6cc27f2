import { job, tasklet, type Job } from "batchwright";
import { JobHost } from "batchwright/server";
import { abandonBackfills, listOwed, purge } from "batchwright/operations";
import { describe, expect, it, onTestFinished } from "vitest";
import { z } from "zod";
import { testBatch } from "../support/batch.ts";
import { onEachDatabase } from "../support/databases.ts";

/** Posts the day of the month, on weekdays by its schedule. `before` may fail it or hold it up. */
function daily(before: (day: string) => unknown = () => {}) {
  return job("daily", {
    params: z.object({ day: z.iso.date(), file: z.string() }),
    schedules: [{ cron: "0 6 * * 1-5", params: ({ day }) => ({ day, file: `in/${day}.csv` }) }],
    steps: ({ day }) => [
      tasklet("wait", () => before(day)),
      tasklet("post", ({ tx }) => tx.sql`insert into items values (${Number(day.slice(8))})`),
    ],
  });
}

const onDay = (day: string) => ({ day, file: `in/${day}.csv` });
const days = (values: string) => ({ parameter: "day", values, parameters: { file: "in/{day}.csv" } });
const failOn = (bad: string) => (day: string) => day === bad && Promise.reject(new Error("No rates."));

onEachDatabase("a backfill", (dialect) => {
  it("skips the days that a schedule or a person has run, goes on after a failure, and runs several at once", async () => {
    const { launcher, operator, items } = await testBatch(dialect);
    const tick = { ...onDay("2024-02-28"), "schedule.time": new Date("2024-02-28T06:00Z") };
    await launcher.run(daily(), tick);
    await launcher.run(daily(), { day: "2024-03-01", file: "./in/2024-03-01.csv" });

    let release!: () => void;
    const overlap = new Promise<void>((resolve) => (release = resolve));
    // The first day ends only once the last has begun.
    const before = (day: string) =>
      day === "2024-02-27" ? overlap : day === "2024-03-02" ? release() : failOn("2024-02-29")(day);
    const first = await operator.backfill(daily(before), { ...days("2024-02-27..2024-03-02"), parallel: 2 });
    expect(first.status).toBe("FAILED");
    expect(first.runs.map(({ outcome }) => outcome)).toEqual([
      "completed",
      "already complete",
      "failed",
      "already complete",
      "completed",
    ]);
    expect(first.runs[2]).toMatchObject({ value: "2024-02-29", reason: expect.stringContaining("No rates.") });

    expect(await operator.backfill(daily(), days("2024-02-27..2024-03-02"))).toMatchObject({ status: "COMPLETED" });
    expect(await items()).toEqual([1, 2, 27, 28, 29]);
  });

  it("is taken further by another server, and shown with the gaps that the schedule leaves", async () => {
    const { launcher, repository, items, column } = await testBatch(dialect);
    const host = async (definition: Job) => {
      const started = new JobHost(repository, { jobs: [definition], schedules: false, log() {} });
      await started.start();
      onTestFinished(() => started.stop());
      const handler = started.dashboard({ token: false });
      const call = async (path: string, body?: object) => {
        const init = body && {
          method: "POST",
          headers: { "content-type": "application/json" },
          body: JSON.stringify(body),
        };
        return (await handler(new Request(`http://localhost/api/${path}`, init))).json() as Promise<
          Record<string, never>
        >;
      };
      const states = async () =>
        ((await call("days?job=daily&from=2024-02-29&to=2024-03-07")).days as { state: string }[] | undefined)
          ?.map(({ state }) => state)
          .join(" ");
      return { started, call, states };
    };
    await launcher.run(daily(), onDay("2024-03-01"));
    let release!: () => void;
    const held = new Promise<void>((resolve) => (release = resolve));
    const first = await host(daily(() => held));
    expect(await first.states()).toBe("none complete none none missing missing missing missing");
    expect(await first.call("backfills", { job: "daily", ...days("2024-03-04..2024-02-30") })).toMatchObject({
      error: { code: "INVALID_JOB_PARAMETERS" },
    });
    expect(await first.call("backfills", { job: "daily", ...days("2024-03-01,2024-03-04..2024-03-06") })).toEqual({
      values: 4,
    });
    await expect.poll(first.states).toBe("none complete none none running queued queued missing");
    const closing = first.started.stop();
    release();
    await closing;
    expect(await abandonBackfills(repository, "other")).toEqual([]);
    expect(await listOwed(repository)).toContainEqual(
      expect.objectContaining({
        kind: "backfill",
        job: "daily",
        what: expect.stringContaining("of its 4 values left"),
      }),
    );

    const second = await host(daily(failOn("2024-03-05")));
    await expect.poll(() => column("select job_name from BATCH_BACKFILL")).toEqual([]);
    expect(await items()).toEqual([1, 4, 6]);
    await purge(repository, { olderThan: "0s" });
    expect(await second.states()).toBe("none complete none none complete failed complete missing");

    await second.started.stop();
    await second.call("backfills", { job: "daily", ...days("2024-03-07..2024-03-08") });
    expect(await abandonBackfills(repository, "daily")).toMatchObject([{ kind: "backfill" }]);
    expect(await column("select job_name from BATCH_BACKFILL")).toEqual([]);
  });
});

describe("a backfill", () => {
  const any = job("any", { nonIdentifying: ["note"], steps: [tasklet("work", () => {})] });

  it.each([
    ["2023-11..2024-02", "2023-11 2023-12 2024-01 2024-02"],
    ["9..11,north,10", "9 10 11 north"],
  ])("runs %s as %s", async (values, expected) => {
    const { runs } = await (await testBatch("sqlite")).operator.backfill(any, { parameter: "part", values });
    expect(runs.map(({ value }) => value).join(" ")).toBe(expected);
  });

  it("refuses a range that it cannot run whole, before it runs any of it", async () => {
    const { operator, explorer } = await testBatch("sqlite");
    for (const values of [
      "2024-03-02..2024-03-01",
      "2023-02-27..2023-02-30",
      "20240130..20240202",
      "2024-03-01..",
      "1..99999",
      "a,,b",
    ]) {
      await expect(operator.backfill(any, { parameter: "part", values })).rejects.toMatchObject({
        code: "INVALID_JOB_PARAMETERS",
      });
    }
    await expect(operator.backfill(any, { parameter: "note", values: "a,b" })).rejects.toThrow("does not identify");
    await expect(operator.backfill(daily(), days("2024-03-01,tomorrow"))).rejects.toThrow("tomorrow");
    expect((await explorer.instances()).items).toEqual([]);
  });

  it("starts no more once it is cancelled, and leaves a day alone that somebody has stopped", async () => {
    const { operator, items } = await testBatch("sqlite");
    const cancel = new AbortController();
    const before = (day: string) => (day === "2024-03-01" ? operator.stop(1).then(() => {}) : cancel.abort());
    const first = await operator.backfill(daily(before), { ...days("2024-03-01..2024-03-03"), signal: cancel.signal });
    expect([first.status, ...first.runs.map(({ outcome }) => outcome)]).toEqual([
      "STOPPED",
      "stopped",
      "stopped",
      "not started",
    ]);
    const second = await operator.backfill(daily(), days("2024-03-01..2024-03-03"));
    expect([second.status, second.runs[0]?.reason, await items()]).toEqual([
      "STOPPED",
      expect.stringContaining("restart execution 1"),
      [2, 3],
    ]);
  });
});
