// Node loads this into each thread of a job under a crash test, where it makes chosen commits fail inside the driver.
// All above the driver then deals with the fault as it would with a real one.
import { appendFileSync } from "node:fs";
import { Database } from "../database/database.ts";
import type { BeginOptions, Connection, Driver } from "../database/driver.ts";
import { DatabaseError } from "../errors/errors.ts";
import { protocolChannel, type PointReached } from "../runtime/protocol-points.ts";
import { FAULT_PLAN, precedesWork, type CrashPoint, type FaultPlan } from "./crash-points.ts";

const { fault, points, trace } = JSON.parse(process.env[FAULT_PLAN] ?? "") as FaultPlan;
const ahead = new Set(points);
const passes = new Map<string, number>();
/** The points that have been reached, and wait for their commit. */
const armed = new Set<CrashPoint>();

const keyOf = ({ point, step }: PointReached): string => JSON.stringify([point, step]);

protocolChannel.subscribe((message) => {
  const key = keyOf(message as PointReached);
  const nth = (passes.get(key) ?? 0) + 1;
  passes.set(key, nth);
  const due = [...ahead].find((each) => keyOf(each) === key && each.nth === nth);
  if (due && ahead.delete(due)) armed.add(due);
});

/** Whether a commit is to fail. Heartbeats and samples commit at any time, and are not what a point stands for. */
function strikes({ brief, urgent, tag }: BeginOptions): boolean {
  if (urgent || (brief && tag === undefined)) return false;
  const point = [...armed].find((each) => precedesWork(each) === !brief);
  if (!point) return false;
  armed.delete(point);
  appendFileSync(trace, `${JSON.stringify(point)}\n`);
  // Work that has rolled back passes its point again, which must not count as the next commit's.
  if (!brief && fault !== "lost reply") passes.set(keyOf(point), point.nth - 1);
  return true;
}

/** It lacks `follow`, so no transaction begins behind a commit whose reply is to be lost. */
function faulty(real: Connection, options: BeginOptions): Connection {
  let state: "open" | "lost" = "open";
  return {
    native: real.native,
    get intact() {
      return state === "open" && real.intact;
    },
    run: (statements) => real.run(statements),
    async commit(statements) {
      if (!strikes(options)) return real.commit(statements);
      await (fault === "lost reply" ? real.commit(statements) : real.rollback(fault === "lost connection"));
      state = "lost";
      throw new DatabaseError(
        fault === "deadlock" ? "conflict" : "connection",
        undefined,
        `The crash test's ${fault}.`,
      );
    },
    discard: () => real.discard(),
    resetSession: () => real.resetSession?.() ?? [],
    rollback: (atOnce) => (state === "open" ? real.rollback(atOnce) : undefined),
  };
}

const wrapped = new WeakSet<Driver>();

function wrap(driver: Driver): void {
  const [begin, beginNow] = [driver.begin.bind(driver), driver.beginNow?.bind(driver)];
  driver.begin = async (options) => faulty(await begin(options), options);
  if (beginNow) driver.beginNow = () => faulty(beginNow(), {});
  wrapped.add(driver);
}

// oxlint-disable-next-line typescript/unbound-method -- It is called with its own `this` below.
const { begin } = Database.prototype;
Database.prototype.begin = function (this: Database, options) {
  if (!wrapped.has(this.driver)) wrap(this.driver);
  return begin.call(this, options);
};
