// The brokers' readers and writers, on a tenth of the benchmark's rows, with the inbox and outbox in PostgreSQL.
import assert from "node:assert/strict";

const workload = (broker, action) => ({
  name: `queue-${broker}-${action}`,
  rounds: 3,
  async setUp(bench) {
    process.env.BROKER = bench[broker];
    const rows = String(Math.ceil(bench.rows / 10));
    const queue = `bench-${process.pid}`;
    const bare = (what) => bench.script("broker.js", what, queue, rows);
    function before() {
      bench.run(bare("create"));
      if (action === "receive") bench.run(bare("send"));
    }
    // Redis keeps what has been read.
    const check = () =>
      assert.equal(bench.run(bare("remove")), action === "receive" && broker === "rabbit" ? "0" : rows);
    const params = [`queue=${queue}`, `rows=${rows}`, "--next"];
    const command = bench.batchwright("queues.ts", "--job", action, "--db", bench.postgres, ...params);
    return { job: { command, before, check }, floor: { command: bare(action), before, check } };
  },
});

/** @type {import("../run.js").Workload[]} */
export default ["redis", "rabbit"].flatMap((broker) => [workload(broker, "send"), workload(broker, "receive")]);
