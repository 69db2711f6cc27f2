import { job } from "batchwright";
import { crashTest, CrashTestError, type CrashTestOptions, type Sandbox } from "batchwright/testing";
import { describe, expect, test } from "vitest";
import { PROTOCOL_POINTS } from "../../src/domain/protocol-points.ts";
import { describePostgres, SERVER_URLS } from "../support/databases.ts";
import * as jobs from "./jobs/invoices.js";

const SLOW = { timeout: 300_000 };

const given = {
  files: { "orders.csv": "id,cents\n1,100\n2,250\nx,bad\n3,5\n4,70\n" },
  setUp: ({ sql }: Sandbox) => sql`create table orders (id integer not null, cents integer)`,
};

async function failureOf(subject: Parameters<typeof crashTest>[0], options?: CrashTestOptions) {
  const error = await crashTest(subject, { ...given, ...options }).catch((thrown: unknown) => thrown);
  if (error instanceof CrashTestError) return error;
  throw new Error("The crash test was expected to fail.", { cause: error });
}

describe("a crash test", SLOW, () => {
  test("passes a sound job, having killed it at every point of the protocol", async () => {
    const crashes = await crashTest(jobs.sound, given);

    expect(new Set(crashes.map(({ point }) => point))).toEqual(new Set(PROTOCOL_POINTS));
    expect(
      crashes.filter(({ step, point }) => step === "load" && point === "after commit").map(({ nth }) => nth),
    ).toEqual([1, 2, 3]);
  });

  test("kills inside the threads of partitions", async () => {
    const crashes = await crashTest(jobs.inThreads, given);

    expect(crashes).toContainEqual({ step: "part:only", point: "before commit", nth: 1, differences: [] });
  });

  test("catches a file that is written by hand", async () => {
    const { message, crashes } = await failureOf(jobs.ownFile);

    expect(crashes).toMatchObject([{ step: "load", point: "before commit" }]);
    expect(message).toContain(
      'After a crash at "before commit" number 1 of step "load":\n  file log.txt:\n    extra   "1"',
    );
  });

  test("catches a total that is kept in a closure", async () => {
    const { message } = await failureOf(jobs.closure);

    expect(message).toContain("table orders:\n    missing { cents: 425, id: 0 }\n    extra   { cents: 0, id: 0 }");
  });

  test("asks what to ignore of a job that differs from itself, and takes a file and parameters", async () => {
    const file = new URL("jobs/invoices.js", import.meta.url);
    const options = { ...given, job: "stamped", params: { id: 7 } };

    expect((await failureOf(file, options)).message).toMatch(/Two runs without a crash differ[^]*id: 7/);
    expect(await crashTest(file, { ...options, ignore: ["orders.cents"] })).not.toEqual([]);
  });

  test("compares what observe gives", async () => {
    let runs = 0;

    const { message } = await failureOf(jobs.ownFile, { observe: () => runs++ });

    expect(message).toContain("what observe() gives:\n  missing 0\n  extra   1");
  });

  test("shows why a job fails without any crash, and refuses one that no process could load", async () => {
    expect((await failureOf(jobs.sound, { files: {} })).message).toMatch(
      /does not complete even without a crash[^]*orders\.csv/,
    );
    await expect(crashTest(job("inline", { steps: [] }))).rejects.toThrow(/module: import.meta.url/);
  });
});

describePostgres("a crash test on PostgreSQL", SLOW, () => {
  test("catches rows that are written outside tx", async () => {
    const { message, crashes } = await failureOf(jobs.ownConnection, { server: SERVER_URLS.postgres });

    expect(new Set(crashes.map(({ point }) => point))).toEqual(new Set(["before commit"]));
    expect(message).toContain("table orders:\n    extra   { cents: 100, id: 1 }");
  });
});
