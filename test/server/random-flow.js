// A flow that follows from SEED, and an attempt at it that fails and dies where ATTEMPT has it. Each step stores who wrote what.
import { createHash } from "node:crypto";
import { subscribe } from "node:diagnostics_channel";
import * as batch from "batchwright";
import { database } from "batchwright/sql";

function random(seed) {
  let count = 0;
  return (below) => createHash("sha256").update(`${seed} ${count++}`).digest().readUInt32LE() % below;
}

const [seed, attempt] = [Number(process.env.SEED), Number(process.env.ATTEMPT)];
const shape = random(seed);
const luck = random(`${seed} attempt ${attempt}`);
const isCalm = process.env.CALM === "yes";
const isKilled = !isCalm && luck(2) === 0;

let points = 3 + luck(40);
subscribe("batchwright.protocol", () => isKilled && --points === 0 && process.kill(process.pid, "SIGKILL"));

let calls = isKilled ? 10 + luck(20) : luck(10);
function mayFail() {
  if (isCalm || calls-- > 0) return;
  calls = luck(6);
  throw new Error("Bad luck.");
}

let names = 0;
const name = (kind) => `${kind} ${++names}`;

const business = database(process.env.BUSINESS_DB);

function load(own, options = {}) {
  const isElsewhere = random(`${seed} ${own}`)(2) === 0;
  return batch
    .step(own, {
      ...options,
      ...(isElsewhere && { database: business }),
      chunkSize: 3,
      skip: { limit: 10_000, on: RangeError },
    })
    .read(batch.iterableReader(() => [1, 2, 3, 4, 5, 6, 7]))
    .process((n) => {
      if (n === 5) throw new RangeError("Five.");
      return n === 2 ? null : n;
    })
    .write(async (items, { tx, step }) => {
      for (const n of items) await tx.sql`insert into written values (${step.executionId}, ${n})`;
      mayFail();
    });
}

const task = () => batch.tasklet(name("task"), mayFail);

function branches() {
  const on = [[task(), batch.fail()], [task()], [task(), batch.proceed()], [batch.stop()]][shape(7)];
  return on ? { on: { FAILED: on } } : {};
}

const parts = (own = name("parts")) =>
  batch.partitioned(own, {
    ...branches(),
    workers: 1 + shape(2),
    by: () => ({ a: 1, b: 2, c: 3 }),
    step: () => load(`part of ${own}`),
  });

function loop() {
  const body = shape(2) ? parts() : load(name("load"));
  const again = () => (!isCalm && luck(3) === 0 ? "YES" : "NO");
  return [body, batch.decider(name("again"), again, { on: { YES: [batch.goTo(body.name)], NO: [] } })];
}

const LEAVES = [
  () => load(name("load"), branches()),
  () => parts(),
  loop,
  () => batch.decider(name("hold"), () => "WAIT", { on: { WAIT: [batch.stop()] } }),
];
const CONTAINERS = [
  (depth) => batch.flow(name("flow"), list(2, depth), branches()),
  (depth) => batch.split(name("split"), [list(1, depth), list(1, depth)], branches()),
  (depth) => batch.jobStep(name("nest"), batch.job(name("inner"), { steps: list(2, depth) }), branches()),
];

function list(length, depth) {
  const kinds = depth < 2 ? [...LEAVES, ...CONTAINERS] : LEAVES;
  return Array.from({ length }, () => kinds[shape(kinds.length)](depth + 1)).flat();
}

export default batch.job("random", { steps: [parts(), ...list(3, 0)] });
