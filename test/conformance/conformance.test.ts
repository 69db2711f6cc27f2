import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { onEachDatabase, scratchDirectory, SERVER_URLS } from "../support/databases.ts";
import { differenceFor, expectationOf, mismatches } from "./compare.ts";
import { DIFFERENCES } from "./differences.ts";
import { observe } from "./observe.ts";
import type { GivenJob, GivenParameter, Launch, Observation, Scenario } from "./scenario.ts";

const scenarios: Scenario[] = JSON.parse(readFileSync(new URL("scenarios.json", import.meta.url), "utf8"));

/** What the runner does not compare, as far as `recorded` has it. Item and chunk hooks have tests of their own. */
function detailsOf(observation: Observation, recorded: Observation) {
  const details = {
    instancesInRepository: observation.instancesInRepository,
    instance: observation.instance,
    nestedJobs: observation.nestedJobs,
    jobContext: observation.jobContext,
    processorCalls: observation.processorCalls,
    storedParams: observation.storedParams?.map(({ name, value }) => `${name}=${value}`),
    listenerCalls: observation.listenerCalls?.filter((call) => /(Job|Step|TASKLET) /.test(call)),
  };
  return Object.entries(details).filter(([key]) => key in recorded);
}

onEachDatabase("what Spring Batch does", (dialect) => {
  const server = SERVER_URLS[dialect];
  for (const scenario of scenarios) {
    test(scenario.name, async () => {
      const observed = await observe(scenario.given, server);

      expect(mismatches(scenario, observed)).toEqual([]);
      expectationOf(scenario).forEach((expected, index) => {
        expect(detailsOf(observed[index] ?? {}, expected)).toEqual(detailsOf(expected, expected));
      });
    });
  }
});

test("each deliberate difference belongs to the scenario that it names", () => {
  const excused = scenarios.filter(differenceFor);

  expect(excused.map((each) => differenceFor(each)?.scenario)).toEqual(excused.map(({ name }) => name));
  expect(excused).toHaveLength(DIFFERENCES.length);
});

describe("the conformance command", () => {
  const named = (name: string) => structuredClone(scenarios.find((each) => each.name === name)) as Scenario;
  const run = (chosen: readonly Scenario[]) => {
    const file = join(scratchDirectory(), "scenarios.json");
    writeFileSync(file, JSON.stringify(chosen));
    // Not through npm, whose script might rebuild the package under the other tests' processes.
    const command = ["node_modules/jiti/lib/jiti-cli.mjs", "test/conformance/main.ts", file];
    const { status, stdout } = spawnSync(process.execPath, command, { encoding: "utf8" });
    return { status, lines: stdout.trimEnd().split("\n") };
  };

  test("ends with the tally", () => {
    const { status, lines } = run([named("partition"), named("filter"), named("flow-tie")]);

    expect(lines.at(-1)).toBe("3 passed, 0 failed");
    expect(status).toBe(0);
  });

  test("fails on a doctored scenario, also on one that has a deliberate difference", () => {
    const doctored = (name: string, from: string, to: string): Scenario =>
      JSON.parse(JSON.stringify(named(name)).replace(from, to));

    const { status, lines } = run([
      named("chunk-empty"),
      doctored("filter", '"committed":[1,3,5,7]', '"committed":[1,3,5]'),
      doctored("skip-in-read", '"readSkip":1', '"readSkip":2'),
      doctored("already-complete", "JobInstanceAlreadyCompleteException", "JobRestartException"),
      doctored("retry-in-write-after-partial-insert", '"times":2', '"times":1'),
      doctored("flow-stop", '"exitCode":"NOOP"', '"exitCode":"OTHER"'),
      doctored("tasklet-repeats", '"type":"tasklet"', '"type":"unheard of"'),
    ]);

    expect(lines.map((line) => line.trim())).toContain("launch 1, committed: expected [1,3,5], got [1,3,5,7]");
    expect(lines.at(-1)).toBe("1 passed, 6 failed");
    expect(status).toBe(1);
  });
});

describe("the runner, on words and mixtures that scenarios.json lacks", () => {
  const tasklet = (name: string, rest = {}) => ({ name, type: "tasklet" as const, ...rest });
  const outcomes = async (job: GivenJob, ...launches: Launch[]) =>
    (await observe({ job, launches }, undefined)).map(
      ({ launchError, exitCode, stepsRun }) => launchError ?? `${exitCode}: ${stepsRun?.join(" ")}`,
    );

  test("tells parameters apart by type, and not by time zone", async () => {
    const launch = (type: string, value: GivenParameter["value"], timeZone?: string) => ({
      params: [{ name: "p", type, value }],
      timeZone,
    });

    const observed = await outcomes(
      { steps: [tasklet("a")] },
      ...["string", "long", "double"].map((type) => launch(type, "1")),
      launch("date", "2024-03-01T00:00:00Z", "Asia/Tokyo"),
      launch("date", Date.UTC(2024, 2, 1), "America/Lima"),
    );

    expect(observed).toEqual([...Array(4).fill("COMPLETED: a"), "JobInstanceAlreadyCompleteException"]);
  });

  test("follows a graph whose paths meet and loop, in a nested job", async () => {
    const job: GivenJob = {
      steps: [
        tasklet("a", { failOnLaunches: [1] }),
        tasklet("mend"),
        tasklet("join", { failOnLaunches: [1] }),
        { name: "d", type: "decider", returns: ["AGAIN", "PAUSE"] },
        tasklet("last", { exitCode: "ODD" }),
      ],
      transitions: [
        { from: "a", on: "FAILED", to: "mend" },
        { from: "a", on: "*", to: "join" },
        { from: "mend", on: "*", to: "join" },
        { from: "join", on: "*", to: "d" },
        { from: "d", on: "AGAIN", to: "a" },
        { from: "d", on: "PAUSE", stopAndRestart: "last" },
      ],
    };

    expect(await outcomes({ steps: [{ name: "outer", type: "job", job }] }, {}, { via: "restart" }, {})).toEqual([
      "FAILED: outer a mend join",
      "STOPPED: outer join a join",
      "ODD: outer last",
    ]);
  });

  test("stops a running job inside a split, and throws from any hook", async () => {
    const chunks = { type: "chunk", items: 9, chunkSize: 2 } as const;
    const stopping = { ...chunks, name: "x", stop: { whileProcessing: 3, how: "running" } };
    const skipping = {
      ...chunks,
      name: "z",
      faults: [{ in: "write", item: 1, error: "Sql" }],
      skip: { on: ["Sql"], limit: 1 },
      listenerThrowsIn: "onSkipInWrite",
    } as const;
    const both = { name: "both", type: "split", branches: [[tasklet("w")], [stopping]], staggerMs: 50 } as const;

    expect(await outcomes({ steps: [both, skipping] }, {}, {})).toEqual(["STOPPED: w x", "FAILED: x z"]);
  });
});
