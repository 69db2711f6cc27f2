import { join } from "node:path";
import { job } from "batchwright";
import { crashTest, CrashTestError, type Crash, type CrashTestOptions, type Sandbox } from "batchwright/testing";
import { describe, expect, onTestFinished, test } from "vitest";
import { PROTOCOL_POINTS } from "../../src/runtime/protocol-points.ts";
import { describePostgres, onEachServer, scratchDirectory, SERVER_URLS } from "../support/databases.ts";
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

const DATABASE_FAULTS = ["deadlock", "lost connection", "lost reply"] as const;

const placesOf = (crashes: readonly Crash[], fault: Crash["fault"]) =>
  crashes.filter((crash) => crash.fault === fault).map(({ step = "", point, nth }) => `${step} ${point} ${nth}`);

function collectWarnings() {
  const warnings: string[] = [];
  const collect = ({ name, message }: Error) => {
    if (name === "CrashTestWarning") warnings.push(message);
  };
  process.on("warning", collect);
  onTestFinished(() => void process.off("warning", collect));
  return warnings;
}

describe("a crash test", SLOW, () => {
  test("passes a sound job, having killed it at every point of the protocol and failed each kind of commit", async () => {
    const warnings = collectWarnings();

    const crashes = await crashTest(jobs.sound, given);

    expect(warnings).toEqual([]);
    expect(new Set(crashes.map(({ point }) => point))).toEqual(new Set(PROTOCOL_POINTS));
    expect(
      crashes.filter(({ step, point }) => step === "load" && point === "after commit").map(({ nth }) => nth),
    ).toEqual([1, 2, 3]);
    for (const fault of DATABASE_FAULTS) {
      expect(placesOf(crashes, fault), fault).toEqual(
        placesOf(crashes, "kill").filter((place) => !/claimed|after|job ended/.test(place)),
      );
    }
  });

  test("kills inside the threads of partitions, and warns where no step has a second chunk", async () => {
    const warnings = collectWarnings();

    const crashes = await crashTest(jobs.inThreads, given);

    for (const fault of ["kill", ...DATABASE_FAULTS]) {
      expect(crashes).toContainEqual({ fault, step: "part:only", point: "before commit", nth: 1, differences: [] });
    }
    expect(warnings).toEqual([expect.stringContaining("No step has more than one chunk")]);
  });

  test("catches a file that is written by hand", async () => {
    const { message, crashes } = await failureOf(jobs.ownFile);

    expect(crashes).toMatchObject(
      ["kill", "deadlock", "lost connection"].map((fault) => ({ fault, step: "load", point: "before commit" })),
    );
    expect(message).toContain(
      'After a crash at "before commit" number 1 of step "load":\n  file log.txt:\n    extra   "№ 1"',
    );
  });

  test("catches a total that is kept in a closure", async () => {
    const { message } = await failureOf(jobs.closure);

    expect(message).toContain("table orders:\n    missing { cents: 425, id: 0 }\n    extra   { cents: 0, id: 0 }");
  });

  test("catches a writer whose total outlives a rollback, and names the fault and the point", async () => {
    const { message, crashes } = await failureOf(jobs.cachedTotal);

    const commits = ["load before commit 1", "load before commit 2", "load before commit 3"];
    expect(["kill", ...DATABASE_FAULTS].map((fault) => placesOf(crashes, fault as Crash["fault"]))).toEqual([
      [],
      commits,
      commits,
      [],
    ]);
    for (const fault of ["deadlock", "lost connection"]) {
      expect(message).toContain(
        `After a ${fault} at "before commit" number 1 of step "load":\n  table orders:\n    missing { cents: 350, id: 1 }`,
      );
    }
    expect(message).toContain("extra   { cents: 700, id: 1 }");
  });

  test("passes an atomic step, which a fault may leave to a new process", async () => {
    const crashes = await crashTest(jobs.atomic, given);

    for (const fault of DATABASE_FAULTS) expect(placesOf(crashes, fault)).toContain("load before seal 1");
  });

  test("catches a counter that is lost between chunks, in a table whose name begins like the repository's", async () => {
    const { message } = await failureOf(jobs.numbered, {
      setUp: ({ sql }) => sql`create table batch_numbers (number integer)`,
    });

    expect(message).toContain("table batch_numbers:\n    missing { number: 3 }");
  });

  test("compares a SQLite file in its directory by its rows", async () => {
    const options = { params: (box: Sandbox) => ({ url: `sqlite:${box.path("app.db")}` }) };

    expect((await failureOf(jobs.ownDatabase, options)).message).toContain(
      "table runs of app.db:\n  missing { name: 'fill', pid: ",
    );
    expect(await crashTest(jobs.ownDatabase, { ...options, ignore: ["runs.pid"] })).not.toEqual([]);
  });

  test("does not pass a job of which it sees nothing", async () => {
    const { message } = await failureOf(jobs.ownFile, { env: { LOG: join(scratchDirectory(), "log.txt") } });

    expect(message).toContain("The job changes no table or file of the sandbox");
  });

  test("leaves out a directory, however its name is written", async () => {
    const { message } = await failureOf(jobs.sound, { ignore: ["orders", "./out/"] });

    expect(message).toContain("The job changes no table or file of the sandbox");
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

onEachServer("a crash test on a server", (dialect) => {
  test("passes a sound tasklet, having failed its commit in each way", SLOW, async () => {
    const options = { ...given, server: SERVER_URLS[dialect], params: { id: 7 }, ignore: ["orders.cents"] };

    const crashes = await crashTest(jobs.stamped, options);

    for (const fault of DATABASE_FAULTS) expect(placesOf(crashes, fault)).toContain("stamp before seal 1");
  });
});

describePostgres("a crash test on PostgreSQL", () => {
  test("catches rows that are written outside tx", SLOW, async () => {
    const { message, crashes } = await failureOf(jobs.ownConnection, {
      server: SERVER_URLS.postgres,
      env: ({ url }) => ({ DATABASE_URL: url }),
    });

    expect(new Set(crashes.map(({ point }) => point))).toEqual(new Set(["before commit"]));
    expect(new Set(crashes.map(({ fault }) => fault))).toEqual(new Set(["kill", "deadlock", "lost connection"]));
    expect(message).toContain("table orders:\n    extra   { cents: 100, id: 1 }");
  });
});
