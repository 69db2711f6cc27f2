// Ready-made steps beside the start of Node and the Unix tool for the same work, and combinators beside a plain step.
import { MEMORY, sameRows } from "./core.js";

const MERGE = "sort -m -t, -k1,1n odd.csv even.csv > out/all.csv";
const MATCH = "join -t, --nocheck-order all.csv paid.csv > out/all.csv";
const SPLIT = `awk -F, 'NR > 1 { print > ("out/" $4 ".csv") }' all.csv`;

const TOOLS = {
  merge: MERGE,
  "merge-items": MERGE,
  match: MATCH,
  "match-items": MATCH,
  split: SPLIT,
  "split-items": SPLIT,
  move: "mv moved.csv out/",
  "check-file": "awk -F, 'NF < 8 { exit 1 }' all.csv",
  command: "cp all.csv out/",
};

const TARGETS = { merge: 5, match: 2.2, split: 2 };

const COMBINATORS = ["glob", "sequence", "composite", "routing", "group-by", "flat-map", "process-chunk"];
const PLAIN = { ...Object.fromEntries(COMBINATORS.map((name) => [name, "copy"])), paged: "iterable" };

const INPUTS = `ln "$1" all.csv
  awk -F, -v rows="$2" 'NR == 1 { header = $0; print > "odd.csv"; print > "even.csv"; print "id,paid" > "paid.csv"; next }
    { part = sprintf("part-%02d.csv", ($1 - 1) * 20 / rows); if (!seen[part]++) print header > part
      print > part; print > ($1 % 2 ? "odd.csv" : "even.csv"); print $1 "," $5 > "paid.csv" }' all.csv`;

const job = (bench, name) =>
  bench.shell(
    'exec "$@"',
    ...bench.batchwright("steps.ts", "--db", "sqlite:steps.db", `name=${name}`, `rows=${bench.rows}`, "--next"),
  );

const beside = (name, floor) => ({
  name: `step-${name}`,
  ...(name in TARGETS && { target: TARGETS[name], memory: MEMORY }),
  async setUp(bench) {
    bench.once(INPUTS, () => bench.run(bench.shell(INPUTS, bench.orders(), String(bench.rows))));
    const before = () => bench.run(bench.shell("rm -rf out; mkdir out; ln -f all.csv moved.csv"));
    const check = sameRows(bench, bench.shell("grep -ahsv ^id, out/* | md5sum"));
    return { job: { command: job(bench, name), before, check }, floor: { command: floor(bench), before, check } };
  },
});

/** @type {import("../run.js").Workload[]} */
export default [
  ...Object.entries(TOOLS).map(([name, tool]) =>
    beside(name, (bench) => bench.shell(`"$1" -e 0; ${tool}; find out -exec sync {} +`, process.execPath)),
  ),
  ...Object.entries(PLAIN).map(([name, plain]) => beside(name, (bench) => job(bench, plain))),
];
