import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ownPackage } from "../runtime/own-package.ts";
import { protocolChannel, type PointReached, type ProtocolPoint } from "../runtime/protocol-points.ts";

/** The `nth` time that a job passes a point of the commit protocol. */
export interface CrashPoint extends PointReached {
  readonly nth: number;
}

/** What a process outlives. A connection is lost before its commit, and a reply after it. */
export const DATABASE_FAULTS = ["deadlock", "lost connection", "lost reply"] as const;

/** Each of the other points is followed by the same transaction as the next of these, or by none. */
export const BEFORE_A_COMMIT: readonly ProtocolPoint[] = [
  "job started",
  "before commit",
  "before seal",
  "before step ends",
  "step ended",
  "before job ends",
];

/** Whether the commit after it is that of a chunk or tasklet, and not one of the repository's own. */
export function precedesWork({ point }: PointReached): boolean {
  return point === "before commit" || point === "before seal";
}

/** The commit that follows each of `points` is to meet `fault`. Those points are appended to the file `trace` as it does. */
export interface FaultPlan {
  readonly fault: (typeof DATABASE_FAULTS)[number];
  readonly points: readonly CrashPoint[];
  readonly trace: string;
}

/** The environment variable that holds the plan, as JSON. */
export const FAULT_PLAN = "BATCHWRIGHT_FAULT_PLAN";

/** Node's arguments that have a process carry out the plan in its environment. */
export function injectingFaults(): string[] {
  return ["--import", pathToFileURL(join(ownPackage().chunks, "fault-preload.js")).href];
}

export function describePoint({ point, step, nth }: CrashPoint): string {
  return `"${point}"${nth > 1 || point.endsWith("commit") ? ` number ${nth}` : ""}${step === undefined ? "" : ` of step "${step}"`}`;
}

/** Node's arguments that have a process, in all its threads, append the points that it passes to a file. */
export function tracingTo(path: string): string[] {
  return preloading(
    `process.getBuiltinModule("fs").appendFileSync(${JSON.stringify(path)}, JSON.stringify(reached) + "\\n");`,
  );
}

/** Node's arguments that have a process kill itself at a point. */
export function dyingAt({ point, step, nth }: CrashPoint): string[] {
  const isThere = `reached.point === ${JSON.stringify(point)} && reached.step === ${JSON.stringify(step)}`;
  return preloading(`if (${isThere} && ++passed === ${nth}) process.kill(process.pid, "SIGKILL");`);
}

/** Node's arguments that run the code `reaction` at each point, which it knows as `reached`. */
export function preloading(reaction: string): string[] {
  const code = `
    import { subscribe } from "node:diagnostics_channel";
    let passed = 0;
    subscribe(${JSON.stringify(protocolChannel.name)}, (reached) => { ${reaction} });`;
  return ["--import", `data:text/javascript,${encodeURIComponent(code)}`];
}

/** The points of a trace, in order. Of one that was passed many times, the first, the middle and the last time are kept, or `every` one. */
export function pointsOf(trace: string, every: boolean): CrashPoint[] {
  const counts = new Map<string, number>();
  const all = trace
    .trimEnd()
    .split("\n")
    .map((line) => {
      counts.set(line, (counts.get(line) ?? 0) + 1);
      return { line, nth: counts.get(line) ?? 0 };
    });
  return all
    .filter(({ line, nth }) => every || [1, Math.ceil((counts.get(line) ?? 0) / 2), counts.get(line)].includes(nth))
    .map(({ line, nth }) => ({ ...(JSON.parse(line) as PointReached), nth }));
}
