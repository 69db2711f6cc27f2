// The core load and export with their file in S3, against the local disk. Then S3 and SFTP with 20 ms added to each
// round trip, against the same proxy without them.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { here } from "../bench.js";
import { copyOut, finished, intoPostgres, loadPostgres, md5, orders, writeCsv } from "./core.js";

const MEMORY = 160;
const DELAY = 20;

function startStore(bench, kind) {
  if (kind === "s3") assert.ok(bench.s3);
  const server = fork(here("file-servers.js"), [kind], { execArgv: ["--no-warnings"] });
  const exited = once(server, "exit");
  async function ask(...request) {
    server.send(request);
    const [reply] = await Promise.race([once(server, "message"), exited]);
    if (!(reply instanceof Object) || reply.error) throw new Error(`The ${kind} store failed: ${reply?.error}`);
    return reply.result;
  }
  return { ask, tearDown: () => (server.disconnect(), exited) };
}

const within = (env, command) => ["env", ...Object.entries(env).map((pair) => pair.join("=")), ...command];

/** Each prepares its input, and gives the local side, a function that makes a remote one, and one that pairs two. */
const ACTIONS = {
  async load(bench, { ask }) {
    await ask("put", "orders.csv", bench.orders());
    return {
      local: loadPostgres(bench, "load", bench.orders()),
      remote({ url, env }) {
        const side = loadPostgres(bench, "load", `${url}/orders.csv`);
        return { ...side, command: within(env, side.command) };
      },
      paired: (job, floor) => intoPostgres(bench, job, floor),
    };
  },
  async export(bench, { ask }) {
    await copyOut(bench);
    return {
      local: writeCsv(bench, "extract"),
      remote: ({ url, env }) => ({
        command: within(env, orders(bench, "extract", bench.postgres, `to=${url}/out.csv`)),
        check: async () => assert.equal(await ask("take", "out.csv"), md5(bench, finished(bench))),
      }),
      paired: (job, floor) => ({ job, floor }),
    };
  },
};

const workload = (kind, action, target, isDelayed = false) => ({
  name: `store-${kind}-${action}${isDelayed ? "-delayed" : ""}`,
  target,
  memory: MEMORY,
  async setUp(bench) {
    const store = startStore(bench, kind);
    const { local, remote, paired } = await ACTIONS[action](bench, store);
    const reached = async (...delay) => remote(await store.ask("reach", ...delay));
    const sides = isDelayed ? paired(await reached(DELAY), await reached(0)) : paired(await reached(), local);
    return { ...sides, tearDown: store.tearDown };
  },
});

/** @type {import("../run.js").Workload[]} */
export default [
  workload("s3", "load", 1.25),
  workload("s3", "export", 1.5),
  ...["s3", "sftp"].flatMap((kind) => Object.keys(ACTIONS).map((action) => workload(kind, action, 2, true))),
];
