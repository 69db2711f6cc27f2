// Starts job.ts on a made-up file, kills it part of the way through, runs the same command again, and counts the rows.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { JobExplorer, openRepository } from "batchwright";

const ORDERS = 500_000;

const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const directory = mkdtempSync(join(tmpdir(), "batchwright-demo-"));
const db = `sqlite:${join(directory, "demo.db")}`;

function run() {
  console.log("\n$ batchwright run examples/import-orders/job.ts file=orders.csv\n");
  const args = [here("../../dist/cli/main.js"), "run", here("job.ts"), "file=orders.csv", "--db", db];
  const child = spawn(process.execPath, args, { cwd: directory, stdio: "inherit" });
  return { child, ended: once(child, "exit") };
}

const lines = Array.from({ length: ORDERS }, (_, n) => `${n + 1},${1 + (n % 900)}.50,2026-01-15,order ${n + 1}\n`);
writeFileSync(join(directory, "orders.csv"), `id,amount,day,note\n${lines.join("")}`);
const repository = await openRepository(db);
try {
  const written = async () => (await new JobExplorer(repository).execution(1))?.steps[1]?.written ?? 0;
  const first = run();
  while (first.child.exitCode === null && (await written()) < ORDERS * 0.4) await sleep(10);
  first.child.kill("SIGKILL");
  await first.ended;
  // A killed process cannot show the cursor that its progress bar has hidden.
  if (process.stdout.isTTY) process.stdout.write("\x1b[?25h");
  console.log(`\nKilled with SIGKILL after ${await written()} rows.`);

  await run().ended;
  const [{ total, ids }] = await repository.database
    .sql`select count(*) as total, count(distinct id) as ids from orders`;
  console.log(
    `\nThe file has ${ORDERS} orders. The table has ${Number(total)} rows, with ${Number(ids)} different ids.`,
  );
  if (total !== ORDERS || ids !== ORDERS) process.exitCode = 1;
} finally {
  await repository.close();
  rmSync(directory, { recursive: true });
}
