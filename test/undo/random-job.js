// Random writes to three tables, over several steps, partitions, databases and a nested job. SEED chooses them.
import { subscribe } from "node:diagnostics_channel";
import { compositeWriter, iterableReader, job, jobStep, partitioned, split, step } from "batchwright";
import { database, tableWriter } from "batchwright/sql";

const { SEED, ITEMS, KEYS, BUSINESS_DB, KILL_AT } = process.env;

let points = 0;
subscribe("batchwright.protocol", () => {
  if (++points === Number(KILL_AT)) process.kill(process.pid, "SIGKILL");
});

/** Each call gives a whole number below its argument. */
function random(seed) {
  let bits = Math.imul(seed, 2654435761) | 1;
  return (bound) => {
    bits ^= bits << 13;
    bits ^= bits >>> 17;
    bits ^= bits << 5;
    return (bits >>> 0) % bound;
  };
}

const KEY_OF = {
  accounts: (n) => ({ id: n }),
  pairs: (n) => ({ code: `k'${n % 7}`, n: Math.floor(n / 7) }),
};

function writing(name, seed, mode, table, options) {
  const draw = random(seed);
  // Few values, so that a row often gets one that it has had before.
  const values = () => ({ cents: draw(4), ...(draw(4) > 0 && { note: [null, "", "é\\", "x"][draw(4)] }) });
  const items = Array.from({ length: Number(ITEMS) }, () => ({
    ...KEY_OF[table](1 + draw(Number(KEYS))),
    ...values(),
  }));
  const writer = tableWriter(table, { mode, ...(mode === "update" && { ifMissing: "ignore" }) });
  // The journal's keys come from the database.
  const journal = tableWriter("journal", { columns: ["cents"] });
  return step(name, { ...options, chunkSize: 2 + draw(Number(ITEMS) / 2), skip: { limit: Infinity } })
    .read(iterableReader(() => items))
    .write(draw(3) === 0 ? compositeWriter([writer, journal]) : writer);
}

const draw = random(Number(SEED));
const MODES = ["insert", "upsert", "update", "delete"];
const first = draw(4);
const steps = Array.from({ length: 10 }, (_, at) => {
  const [name, seed, mode] = [`step ${at}`, 1 + draw(1e6), at < 4 ? MODES[(first + at) % 4] : MODES[draw(4)]];
  const table = draw(3) === 0 ? "pairs" : "accounts";
  const options = draw(4) === 0 ? { database: database(BUSINESS_DB) } : {};
  if (at % 3 !== 1) return writing(name, seed, mode, table, options);
  return partitioned(name, {
    by: () => ({ a: 0, b: 1, c: 2 }),
    workers: 2,
    step: (n) => writing("part", seed + n, MODES[(MODES.indexOf(mode) + n) % 4], table, options),
  });
});

const inner = job("inner", { undoable: "1d", steps: steps.slice(3, 5) });

export default job("random", {
  undoable: "1d",
  steps: [...steps.slice(0, 3), jobStep("nested", inner), split("both", [[steps[5]], [steps[6]]]), ...steps.slice(7)],
});
