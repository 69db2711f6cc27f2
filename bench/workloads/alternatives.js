// The load into PostgreSQL. Here the floor is what a Node user would otherwise pick, and the job has to take half its time.
import { here } from "../bench.js";
import { intoPostgres, loadPostgres } from "./core.js";

const INSTALL = ["npm", "install", "--no-package-lock", "--ignore-scripts", "--prefer-offline", "--no-audit"];

/** @type {import("../run.js").Workload[]} */
export default ["csv-parse", "dbos", "bullmq"].map((name) => ({
  name: `versus-${name}`,
  target: 0.5,
  rounds: 3,
  async setUp(bench) {
    bench.once("alternatives", () => bench.run([...INSTALL, "--prefix", here("alternatives")]));
    const job = loadPostgres(bench, "load", bench.orders());
    const servers = name === "bullmq" ? [bench.postgres, bench.redis] : [bench.postgres];
    const command = [process.execPath, here(`alternatives/${name}.js`), bench.orders(), ...servers];
    return intoPostgres(bench, job, { ...job, command });
  },
}));
