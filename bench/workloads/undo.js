import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { intoPostgres, loadPostgres, MEMORY } from "./core.js";
import { halfStocked, STOCK_DIGEST } from "./tables.js";

const undoable = (bench, job) =>
  bench.batchwright("undoable.ts", "--job", job, "--db", bench.postgres, `from=${bench.orders()}`, "--next");

function loads(bench) {
  const plain = loadPostgres(bench, "load", bench.orders());
  return intoPostgres(bench, { ...plain, command: undoable(bench, "undoable-load") }, plain);
}

function upserts(bench) {
  let expected;
  const check = () => {
    const digest = bench.run(bench.psql(STOCK_DIGEST));
    assert.equal(digest, (expected ??= digest));
  };
  const side = (command) => ({ command, before: halfStocked(bench), check });
  const plain = bench.batchwright("upsert.ts", "--db", bench.postgres, `from=${bench.orders()}`, "--next");
  return { job: side(undoable(bench, "undoable-upsert")), floor: side(plain) };
}

/** The undo of a run, with its preview, beside that run. `digest` must be as it was before the run. */
function undoing(bench, run, digest) {
  let expected;
  const before = () => {
    run.before();
    expected = bench.run(bench.psql(digest));
    const { executionId } = JSON.parse(bench.run([...run.command, "--json"]));
    writeFileSync(bench.path("execution"), String(executionId));
    bench.run(bench.psql(bench.checkpoint));
  };
  const command = bench.shell('exec "$@" "$(cat execution)"', ...bench.cli("undo", "--yes", "--db", bench.postgres));
  return { job: { command, before, check: () => assert.equal(bench.run(bench.psql(digest)), expected) }, floor: run };
}

/** @type {import("../run.js").Workload[]} */
export default [
  { name: "undoable-load", target: 1.15, memory: MEMORY, setUp: async (bench) => loads(bench) },
  { name: "undoable-upsert", target: 1.6, memory: 160, rounds: 3, setUp: async (bench) => upserts(bench) },
  {
    name: "undo-load",
    target: 2,
    memory: 200,
    rounds: 3,
    setUp: async (bench) => undoing(bench, loads(bench).job, "select count(*) from orders"),
  },
  {
    name: "undo-upsert",
    target: 2,
    memory: 200,
    rounds: 3,
    setUp: async (bench) => undoing(bench, upserts(bench).job, STOCK_DIGEST),
  },
];
