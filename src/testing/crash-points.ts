import { protocolChannel, type PointReached } from "../runtime/protocol-points.ts";

/** The `nth` time that a job passes a point of the commit protocol. */
export interface CrashPoint extends PointReached {
  readonly nth: number;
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
