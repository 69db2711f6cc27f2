import { JobOperator } from "batchwright";
import type { Schedule } from "batchwright/operations";
import { expect } from "vitest";
import { range } from "../../support/batch.ts";
import type { Run, Service, Site } from "./site.ts";

/** All of these have a tick every four seconds, so each such tick is owed, whichever of them was in force. */
export const SCHEDULES: readonly Schedule[] = [
  { name: "close", cron: "*/4 * * * * *" },
  { name: "close", cron: "*/2 * * * * *" },
  { name: "close", cron: "*/4 * * * * *", timeZone: "Europe/Berlin" },
  { cron: "*/4 * * * * *" },
];
export const TICK_MS = 4000;
const NO_MORE_TICKS: Schedule = { name: "close", cron: "0 0 29 2 *" };

/** The limit of one wait. It only matters to a test that fails. */
export const PATIENCE = { timeout: 150_000, interval: 50 };

const JOBS = ["plain", "parts", "chunks"];

/**
 * Someone who does to a site what operators do, and notes what was asked for and what was stopped. The seed decides
 * what is done and in which order. Which run it meets is a matter of timing, and is told.
 */
export function operatorAt(site: Site, seed: number) {
  const { project, servers, workers, tell } = site;
  let state = seed;
  const random = (below: number) => (state = (state * 48_271) % 2_147_483_647) % below;
  const oneOf = <T>(choices: readonly T[]) => choices[random(choices.length)]!;

  const releases = [{ schedule: SCHEDULES[0]!, build: 0 }];
  /** The command of each launch that was accepted, by its work. */
  const launches = new Map<string, string>();
  /** The last execution of each work that is stopped. */
  const stopped = new Map<string, number>();

  async function command(words: string, ...refusals: number[]) {
    const { code, stderr } = await project.cli(words);
    tell(`${words}: exit ${code}`);
    expect([0, ...refusals], stderr).toContain(code);
  }

  async function enqueue(options = "") {
    const work = `launch-${launches.size + 1}`;
    const words = `enqueue jobs.js --job ${JOBS[(seed + launches.size) % JOBS.length]} work=${work}${options}`;
    launches.set(work, words);
    await command(words);
  }

  /** To ask for a launch again lifts its stop. One that is complete is refused. */
  async function askAgain() {
    const work = [...stopped.keys()].find((each) => launches.has(each)) ?? "launch-1";
    if (stopped.has(work)) expect(await site.executionsAfter(work, stopped.get(work)!), work).toEqual([]);
    stopped.delete(work);
    await command(launches.get(work)!, 3);
  }

  /** Waits for a run that is halfway. Ticks come by themselves, and launches are asked for until one is caught. */
  async function catchRun(kind: "tick" | "launch") {
    const isOfKind = ({ work }: Run) => launches.has(work) === (kind === "launch") && !stopped.has(work);
    let caught: Run | undefined;
    const look = async () => {
      if (kind === "launch" && (await site.isIdle())) await enqueue();
      return (caught = (await site.runs()).find((run) => isOfKind(run) && run.written > 0 && send(0, run.pid)));
    };
    await expect.poll(look, PATIENCE).toBeDefined();
    return caught!;
  }

  async function replace(signal: NodeJS.Signals, services: readonly Service[]) {
    tell(`${signal} to ${services.map(({ name }) => name).join(", ")}`);
    for (const { code, stderr } of await Promise.all(services.map((each) => each.replace(signal)))) {
      expect(code, stderr).toBe(signal === "SIGTERM" ? 0 : null);
    }
  }

  /** Signals the worker that manages a launch, or one of the others, which may have its partitions or chunks. */
  async function signalWorker(signal: NodeJS.Signals, offset: number) {
    const { pid } = await catchRun("launch");
    await replace(signal, [workers.at(workers.findIndex((each) => each.pid() === pid) - offset)!]);
  }

  async function signalTick(signal: NodeJS.Signals) {
    const { id, pid, work } = await catchRun("tick");
    tell(`${signal} to execution ${id} of ${work}`);
    send(signal, pid);
  }

  /** From this process, since the run might be over before the command has loaded. */
  async function stop(kind: "tick" | "launch") {
    const { id, work } = await catchRun(kind);
    const last = await new JobOperator(site.repository).stop(id);
    tell(`stops execution ${id} of ${work}: ${last.id} is ${last.status}`);
    stopped.set(work, last.id);
  }

  /** Only one server and one worker get the release at once. The others go on with the old one. */
  async function deploy(release: (typeof releases)[number]) {
    tell(`deploys ${JSON.stringify(release)}`);
    releases.push(release);
    site.install(release.schedule, release.build);
    await enqueue();
    await replace("SIGTERM", [oneOf(servers), oneOf(workers)]);
  }

  function deployNew() {
    const schedule = oneOf(SCHEDULES.filter((each) => each !== releases.at(-1)!.schedule));
    return deploy({ schedule, build: releases.length });
  }

  const outdated = () => [...servers, ...workers].filter((each) => each.isOutdated());

  const acts = [
    () => deployNew().then(() => deploy(releases.at(-2)!)),
    () =>
      deployNew()
        .then(() => catchRun("launch"))
        .then(() => replace("SIGTERM", outdated())),
    () => enqueue(" --pool unserved"),
    askAgain,
    () => signalWorker("SIGKILL", 0),
    () => signalWorker("SIGKILL", 1),
    () => signalWorker("SIGTERM", random(2)),
    () => signalTick("SIGKILL"),
    () => signalTick("SIGTERM"),
    () => replace("SIGKILL", [oneOf(servers)]),
    () => stop("tick"),
    () => stop("launch"),
    () => stop("launch").then(() => replace("SIGKILL", workers)),
    () => command("purge --older-than 0s"),
  ];

  return {
    launches,
    stopped,
    /** In each round it does everything once. */
    async play(rounds: number) {
      await enqueue();
      for (const _ of range(1, rounds)) {
        for (const left = [...acts]; left.length > 0;) await left.splice(random(left.length), 1)[0]!();
      }
    },
    async endTicks() {
      tell("deploys a schedule without ticks");
      site.install(NO_MORE_TICKS, releases.length);
      await replace("SIGTERM", outdated());
    },
  };
}

/** False if the process has ended. */
function send(signal: NodeJS.Signals | 0, pid: number) {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}
