// Makes the README's recording: runs its job, kills it, runs it again, and draws the output as an animated SVG.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { JobExplorer, openRepository } from "batchwright";

const ORDERS = 2_000_000;
const RUN = "batchwright run job.ts file=orders.csv";
const COLUMNS = 104;
const [CHARACTER_WIDTH, LINE_HEIGHT, MARGIN] = [8, 19, 16];

const project = mkdtempSync(join(tmpdir(), "batchwright-"));
const env = { PATH: `${join(project, "node_modules/.bin")}:${process.env.PATH}` };
const lines = [];

function prepare() {
  mkdirSync(join(project, "node_modules/.bin"), { recursive: true });
  symlinkSync(resolve("."), join(project, "node_modules/batchwright"));
  symlinkSync(resolve("node_modules/zod"), join(project, "node_modules/zod"));
  symlinkSync(resolve("dist/cli/main.js"), join(project, "node_modules/.bin/batchwright"));
  writeFileSync(join(project, "package.json"), "{}");
  writeFileSync(join(project, "job.ts"), /```ts\n([^]*?)```/.exec(readFileSync("README.md", "utf8"))[1]);
  const orders = `(echo id,amount,day,note; seq -f %.0f,9.50,2026-01-15,gift ${ORDERS}) > orders.csv`;
  execFileSync("sh", ["-c", orders], { cwd: project });
}

/** Starts a command, and adds it and all that it prints to the recording. */
function record(command) {
  lines.push({ text: `$ ${command}`, isCommand: true });
  const child = spawn("sh", ["-c", `exec ${command} 2>&1`], { cwd: project, env });
  createInterface(child.stdout).on("line", (text) => lines.push({ text }));
  return { child, ended: once(child, "close") };
}

async function killAndResume() {
  const repository = await openRepository(`sqlite:${join(project, "batchwright.db")}`);
  const written = async () => (await new JobExplorer(repository).execution(1))?.steps[1]?.written ?? 0;
  const { child, ended } = record(RUN);
  while (child.exitCode === null && (await written()) < ORDERS * 0.4) await sleep(20);
  await repository.close();
  await record(`kill -9 ${child.pid}`).ended;
  assert.deepEqual(await ended, [null, "SIGKILL"]);

  await record('sqlite3 batchwright.db "select count(*) from orders"').ended;
  assert.deepEqual(await record(RUN).ended, [0, null]);
  await record('sqlite3 batchwright.db "select count(*), count(distinct id) from orders"').ended;
  assert.equal(lines.at(-1).text, `${ORDERS}|${ORDERS}`);
}

/** The lines appear at a reader's pace, and stay. Without animation, all are there from the start. */
function draw() {
  const rows = lines.flatMap((line) =>
    (line.text.match(new RegExp(`.{1,${COLUMNS}}( |$)`, "g")) ?? [""]).map((text) => ({ ...line, text })),
  );
  let delay = -1;
  const texts = rows.map(({ text, isCommand }, row) => {
    delay += isCommand ? 1 : 0.15;
    const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
    const place = `x="${MARGIN}" y="${MARGIN + (row + 0.75) * LINE_HEIGHT}"`;
    return `<text ${place} fill="${isCommand ? "#7ee787" : "#e6edf3"}" style="animation-delay:${delay.toFixed(2)}s">${escaped}</text>`;
  });
  const [width, height] = [COLUMNS * CHARACTER_WIDTH + 2 * MARGIN, rows.length * LINE_HEIGHT + 2 * MARGIN];
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}">
<style>
text { font: 13px ui-monospace, Menlo, Consolas, monospace; white-space: pre; animation: appear 0.1s backwards }
@keyframes appear { from { opacity: 0 } }
@media (prefers-reduced-motion) { text { animation: none } }
</style>
<rect width="100%" height="100%" rx="8" fill="#0d1117"/>
${texts.join("\n")}
</svg>
`;
}

try {
  prepare();
  await killAndResume();
  writeFileSync("docs/images/kill-and-resume.svg", draw());
} finally {
  rmSync(project, { recursive: true });
}
